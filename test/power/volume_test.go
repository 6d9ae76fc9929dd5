//go:build root

package power

import (
	"errors"
	"syscall"
	"testing"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

var must, await = brokertest.Must, brokertest.Eventually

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
