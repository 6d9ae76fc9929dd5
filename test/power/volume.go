//go:build root

package power

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/leveretmq/leveret/test/brokertest"
)

// Run returns the output of a program, which must succeed.
func Run(t testing.TB, program string, args ...string) string {
	t.Helper()
	output, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// fileSystems is the supported ones, with the options of their mkfs. On ext3 and ext4 no blocks
// are kept for root, and no inode tables are written in the background.
var fileSystems = map[string][]string{
	"ext4":  {"-b", "4096", "-m", "0", "-E", "lazy_itable_init=0"},
	"ext3":  {"-b", "4096", "-m", "0", "-E", "lazy_itable_init=0"},
	"xfs":   nil,
	"btrfs": {"--metadata", "single"},
}

// MakeImage returns the path of a file that holds an empty file system.
func MakeImage(t testing.TB, fileSystem string, mebibytes int64) string {
	image := filepath.Join(t.TempDir(), "image")
	brokertest.Must(t, os.WriteFile(image, nil, 0o600), os.Truncate(image, mebibytes<<20))
	Run(t, "mkfs."+fileSystem, slices.Concat([]string{"-q"}, fileSystems[fileSystem], []string{image})...)
	return image
}

// A Volume is a mounted image. The end of the test unmounts it, which frees its loop device.
type Volume struct {
	t          testing.TB
	image, dir string
	device     string
}

// Mount puts an image on a loop device.
func Mount(t testing.TB, image string) *Volume {
	v := &Volume{t: t, image: image, dir: t.TempDir()}
	Run(t, "mount", "-o", "loop", image, v.dir)
	t.Cleanup(func() { brokertest.Must(t, unix.Unmount(v.dir, unix.MNT_DETACH)) })
	v.device = filepath.Base(Run(t, "findmnt", "--noheadings", "--output", "SOURCE", v.dir))
	return v
}

// Path returns where a file of the volume is.
func (v *Volume) Path(name string) string { return filepath.Join(v.dir, name) }

// CutPower copies what the device holds at one instant, which leaves out the page cache above it.
// The file system's own threads may still write, so the copy counts only if none did meanwhile.
func (v *Volume) CutPower(to string) {
	brokertest.Eventually(v.t, "a still device", func() bool {
		before, idle := v.writes()
		if !idle {
			return false
		}
		Run(v.t, "cp", "--sparse=always", v.image, to)
		after, idle := v.writes()
		return idle && after == before
	})
}

// writes returns the device's counts of writes and discards, and whether none is in flight.
func (v *Volume) writes() (counts string, idle bool) {
	stat, err := os.ReadFile(filepath.Join("/sys/block", v.device, "stat"))
	brokertest.Must(v.t, err)
	const writes, inFlight, discards = 4, 8, 11
	fields := strings.Fields(string(stat))
	return fields[writes] + " " + fields[discards], fields[inFlight] == "0"
}
