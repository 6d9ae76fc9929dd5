//go:build root

package power

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

var must = brokertest.Must

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(brokertest.Patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func makeImage(t *testing.T, size string) string {
	image := filepath.Join(t.TempDir(), "image")
	// No blocks are kept for root, and no inode tables are written in the background.
	run(t, "mkfs.ext4", "-q", "-b", "4096", "-m", "0", "-E", "lazy_itable_init=0", image, size)
	return image
}

// A volume is a mounted image. The end of the test unmounts it, which frees its loop device.
type volume struct {
	t          *testing.T
	image, dir string
}

func mount(t *testing.T, image string) *volume {
	v := &volume{t, image, t.TempDir()}
	run(t, "mount", "-o", "loop", image, v.dir)
	t.Cleanup(func() { must(t, unix.Unmount(v.dir, unix.MNT_DETACH)) })
	return v
}

func (v *volume) path(name string) string { return filepath.Join(v.dir, name) }

// cutPower copies what the device holds at one instant, which leaves out the page cache above it.
// The file system's own threads may still write, so the copy counts only if none did meanwhile.
func (v *volume) cutPower(to string) {
	await(v.t, "a still device", func() bool {
		before, idle := v.writes()
		if !idle {
			return false
		}
		run(v.t, "cp", "--sparse=always", v.image, to)
		after, idle := v.writes()
		return idle && after == before
	})
}

// writes returns the device's counts of writes and discards, and whether none is in flight.
func (v *volume) writes() (counts string, idle bool) {
	var info unix.Stat_t
	must(v.t, unix.Stat(v.dir, &info))
	stat, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(info.Dev), unix.Minor(info.Dev)))
	must(v.t, err)
	const writes, inFlight, discards = 4, 8, 11
	fields := strings.Fields(string(stat))
	return fields[writes] + " " + fields[discards], fields[inFlight] == "0"
}

// takeEveryByte grows a file of someone else's until the disk has nothing left.
func (v *volume) takeEveryByte() {
	file, err := os.OpenFile(v.path("filler"), os.O_WRONLY|os.O_CREATE, 0o600)
	must(v.t, err)
	defer file.Close()
	for step := int64(1 << 30); step >= 4096; {
		info, err := file.Stat()
		must(v.t, err)
		if err := unix.Fallocate(int(file.Fd()), 0, info.Size(), step); errors.Is(err, syscall.ENOSPC) {
			step /= 2
		} else {
			must(v.t, err)
		}
	}
}

// freeze returns when every thread of a process has stopped.
func freeze(t *testing.T, pid int) {
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	var info unix.Siginfo
	must(t, unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WNOWAIT, nil))
}
