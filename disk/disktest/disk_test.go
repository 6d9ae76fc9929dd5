package disktest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/leveretmq/leveret/disk"
)

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// fill writes whole sectors, one for each letter.
func fill(f disk.File, first int, letters string) error {
	var data []byte
	for _, letter := range []byte(letters) {
		data = append(data, bytes.Repeat([]byte{letter}, sectorBytes)...)
	}
	_, err := f.WriteAt(data, int64(first*sectorBytes))
	return err
}

// withFile returns a disk that durably holds f=aa.
func withFile(t testing.TB) (*Disk, disk.File) {
	d := New(1)
	f, err := d.Open("f")
	check(t, err)
	check(t, fill(f, 0, "aa"), f.Sync(), d.Sync())
	return d, f
}

func describe(d *Disk) (text string) {
	names, _ := d.List()
	for _, name := range names {
		text += name + "="
		for sector := range slices.Chunk(d.Contents(name), sectorBytes) {
			text += fmt.Sprintf("%c", max(sector[0], '0'))
		}
	}
	return text
}

func expectOutcomes(t *testing.T, image func() *Disk, want string) {
	t.Helper()
	seen := map[string]bool{}
	for range 1000 {
		seen[describe(image())] = true
	}
	if got := strings.Join(slices.Sorted(maps.Keys(seen)), " "); got != want {
		t.Fatalf("outcomes %q, want %q", got, want)
	}
}

func TestPowerCutDropsTearsAndReordersUnsyncedWrites(t *testing.T) {
	d, f := withFile(t)
	check(t, fill(f, 0, "bb"), fill(f, 1, "c"))
	expectOutcomes(t, d.PowerCut, "f=aa f=ab f=ac f=ba f=bb f=bc")
	check(t, f.Sync(), fill(f, 2, "d"))
	expectOutcomes(t, d.PowerCut, "f=bc f=bc0 f=bcd")
}

func TestUnsyncedNamesAreKeptOrLost(t *testing.T) {
	d, _ := withFile(t)
	_, err := d.Open("new")
	check(t, err, d.Rename("f", "g"), d.Remove("g"))
	expectOutcomes(t, d.PowerCut, " f=aa f=aanew= g=aa g=aanew= new=")
	check(t, d.Sync())
	expectOutcomes(t, d.PowerCut, "new=")
}

func TestKillKeepsTheCacheButDoesNotSyncIt(t *testing.T) {
	d, f := withFile(t)
	check(t, fill(f, 0, "b"), d.Rename("f", "g"))
	expectOutcomes(t, d.Kill, "g=ba")
	expectOutcomes(t, d.Kill().PowerCut, "f=aa f=ba g=aa g=ba")
}

func TestStoresAreUnsyncedWritesAndClosedMappingsArePoisoned(t *testing.T) {
	d, f := withFile(t)
	m, err := f.Map(4096, true)
	check(t, err)
	data := m.Bytes()
	data[0] = 'b'
	expectOutcomes(t, d.PowerCut, "f=aa f=ba")
	check(t, f.Sync(), m.Close())
	expectOutcomes(t, d.PowerCut, "f=ba")
	if data[0] != Poison {
		t.Fatalf("a closed mapping holds %q", data[0])
	}
}

func TestStopFixesTheImages(t *testing.T) {
	d, f := withFile(t)
	d.StopAt(AnyOp, 3)
	check(t, fill(f, 0, "b"), f.Sync())
	if err := fill(f, 0, "cc"); !errors.Is(err, ErrStopped) || !d.Stopped() || f.Sync() == nil {
		t.Fatal(err)
	}
	expectOutcomes(t, d.Kill, "f=ba")
}

func TestFailedSyncDropsTheDirtyPages(t *testing.T) {
	d, f := withFile(t)
	d.FailAt(Sync, 1)
	if err := errors.Join(fill(f, 0, "b"), f.Sync()); !errors.Is(err, syscall.EIO) {
		t.Fatal(err)
	}
	check(t, f.Sync())
	expectOutcomes(t, d.PowerCut, "f=aa")
	expectOutcomes(t, d.Kill, "f=aa f=ba")
}

func TestCapacityCountsWhatIsAllocated(t *testing.T) {
	d, f := withFile(t)
	d.SetCapacity(2 * sectorBytes)
	if err := fill(f, 2, "b"); !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	check(t, fill(f, 1, "b"), f.Punch(0, sectorBytes), fill(f, 2, "c"))
	expectOutcomes(t, d.Kill, "f=0bc")
}

func TestHeldSyncCoversOnlyEarlierWrites(t *testing.T) {
	d, f := withFile(t)
	check(t, fill(f, 0, "b"))
	reached, release := d.HoldSyncs()
	done := make(chan error)
	go func() { done <- f.Sync() }()
	<-reached
	expectOutcomes(t, d.PowerCut, "f=aa f=ba")
	check(t, fill(f, 1, "c"))
	release()
	check(t, <-done)
	expectOutcomes(t, d.PowerCut, "f=ba f=bc")
}

func TestSkippedSyncDoesNothing(t *testing.T) {
	d, f := withFile(t)
	commit := func(letters string) { check(t, fill(f, 0, letters), f.Sync()) }
	commit("b")
	d.SkipSyncs(d.SyncSites()[0])
	commit("c")
	expectOutcomes(t, d.PowerCut, "f=ba f=ca")
}

func BenchmarkPowerCut(b *testing.B) {
	d, f := withFile(b)
	check(b, f.Allocate(0, 256<<10), f.Sync(), fill(f, 0, "unsynced"))
	for b.Loop() {
		d.PowerCut()
	}
}
