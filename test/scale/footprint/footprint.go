// Package footprint measures what a running broker takes from its machine.
package footprint

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

// MiB is the unit that figures are printed in.
const MiB = 1 << 20

// Footprint is a broker at one moment.
type Footprint struct {
	AnonBytes   int64 // resident, and backed by no file
	DiskBytes   int64 // allocated to the files of the data directory
	Descriptors int64
	Mappings    int64
}

func (f Footprint) String() string {
	return fmt.Sprintf("RssAnon %.1f MiB, disk %.0f MiB, %d descriptors, %d mappings",
		float64(f.AnonBytes)/MiB, float64(f.DiskBytes)/MiB, f.Descriptors, f.Mappings)
}

// Of measures a running broker.
func Of(t testing.TB, b *brokertest.Broker) Footprint {
	t.Helper()
	process := fmt.Sprintf("/proc/%d/", b.Pid)
	status, statusErr := os.ReadFile(process + "status")
	mappings, mappingsErr := os.ReadFile(process + "maps")
	descriptors, descriptorsErr := os.ReadDir(process + "fd")
	diskBytes, diskErr := allocatedBytes(b.Dir)
	var anonKiB int64
	_, figure, _ := bytes.Cut(status, []byte("\nRssAnon:"))
	_, scanErr := fmt.Sscan(string(figure), &anonKiB)
	if err := errors.Join(statusErr, mappingsErr, descriptorsErr, diskErr, scanErr); err != nil {
		t.Fatalf("measuring the broker: %v", err)
	}
	return Footprint{anonKiB << 10, diskBytes, int64(len(descriptors)), int64(bytes.Count(mappings, []byte("\n")))}
}

func allocatedBytes(dir string) (total int64, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		switch info, err := entry.Info(); {
		case err == nil:
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		case !errors.Is(err, fs.ErrNotExist): // a segment may be retired meanwhile
			return 0, err
		}
	}
	return total, err
}
