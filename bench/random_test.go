package bench

import (
	"reflect"
	"testing"
)

func TestRandomWorkloadsAreValidAndRepeatable(t *testing.T) {
	workloads := RandomWorkloads(7, 2000)
	for _, w := range workloads {
		if err := w.validate(); err != nil {
			t.Fatalf("%+v: %v", w, err)
		}
	}
	if !reflect.DeepEqual(workloads[:30], RandomWorkloads(7, 30)) {
		t.Error("the same seed gave other workloads")
	}
	if reflect.DeepEqual(workloads[:30], RandomWorkloads(8, 30)) {
		t.Error("another seed gave the same workloads")
	}
}
