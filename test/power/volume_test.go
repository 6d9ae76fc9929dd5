//go:build root

package power

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

var must = brokertest.Must

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(brokertest.Patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func onEachFileSystem(t *testing.T, test func(t *testing.T, fileSystem string)) {
	t.Parallel()
	for name := range fileSystems {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name)
		})
	}
}

// takeEveryByte grows a file of someone else's until the disk has nothing left.
func (v *Volume) takeEveryByte() {
	file, err := disk.OS(v.dir).Open("filler")
	must(v.t, err)
	defer file.Close()
	for step := int64(1 << 30); step >= 4096; {
		size, err := file.Size()
		must(v.t, err)
		if err := file.Allocate(size, step); errors.Is(err, syscall.ENOSPC) {
			step /= 2
		} else {
			must(v.t, err)
		}
	}
}
