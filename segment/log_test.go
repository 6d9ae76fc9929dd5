package segment

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/disk/disktest"
)

var small = Options{Extension: "log", SegmentBytes: 4096}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is a recovered log, and what its recovery found.
type fixture struct {
	*Log
	t       testing.TB
	marked  []string
	records []string
	damage  []Position
}

func open(t testing.TB, dir disk.Dir, options Options) *fixture {
	t.Helper()
	l, err := Open(dir, options)
	check(t, err)
	f := &fixture{Log: l, t: t}
	t.Cleanup(func() {
		select {
		case <-l.stop:
		default:
			_ = l.Close()
		}
	})
	if options.Volatile {
		return f
	}
	for record := range l.Marked() {
		f.marked = append(f.marked, string(record))
	}
	check(t, l.Recover(0, 0, Visitor{
		Record: func(_ Position, payload []byte) error { f.records = append(f.records, string(payload)); return nil },
		Damage: func(d Damage) { f.damage = append(f.damage, d.At) },
	}))
	return f
}

func (f *fixture) try(urgency Urgency, payloads ...string) (start, end Position, err error) {
	b := f.NewBatch()
	for _, payload := range payloads {
		if b.Add([]byte(payload)); strings.HasPrefix(payload, "marked") {
			b.Mark()
		}
	}
	return f.Append(&b, urgency)
}

// add appends a batch and returns the position of its first record.
func (f *fixture) add(payloads ...string) Position {
	f.t.Helper()
	start, _, err := f.try(Normal, payloads...)
	check(f.t, err)
	return start + batchHeaderBytes
}

func (f *fixture) commit(payloads ...string) Position {
	f.t.Helper()
	at := f.add(payloads...)
	check(f.t, f.Await(f.End()))
	return at
}

func (f *fixture) expect(damage int, want ...string) {
	f.t.Helper()
	if !slices.Equal(f.records, want) || len(f.damage) != damage {
		f.t.Fatalf("recovered %.12q with damage at %x; want %.12q and %d", f.records, f.damage, want, damage)
	}
}

func payload(i, size int) string { return fmt.Sprintf("%-*d", size, i) }

func TestRecordsInTwoPartsAreReadBackWhole(t *testing.T) {
	dir := disk.OS(t.TempDir())
	f := open(t, dir, small)
	b, offsets := f.NewBatch(), []int{}
	var want []string
	for i, size := range []int{minLoanBytes, 5, minLoanBytes - 1, 3 * minLoanBytes, minLoanBytes + 1} {
		rest := payload(i, size)
		want, offsets = append(want, "head"+rest), append(offsets, b.EndWith(append(b.Begin(), "head"...), []byte(rest)))
	}
	start, _, err := f.Append(&b, Normal)
	check(t, err)
	reader := f.NewReader()
	for i, offset := range offsets {
		if got, ok := reader.Read(start + Position(offset)); !ok || string(got) != want[i] {
			t.Fatalf("record %d: %.12q, %v", i, got, ok)
		}
	}
	f.add("after")
	check(t, f.Close())
	open(t, dir, small).expect(0, append(want, "after")...)
}

func TestRecordsAreReadBackAcrossSegments(t *testing.T) {
	for name, dir := range map[string]disk.Dir{"real": disk.OS(t.TempDir()), "simulated": disktest.New(1)} {
		t.Run(name, func(t *testing.T) {
			f := open(t, dir, small)
			var want []string
			var positions []Position
			for i, size := range slices.Repeat([]int{1, 100, 999, 3000, 7, 20000, 2500}, 5) {
				want = append(want, payload(i, size))
				positions = append(positions, f.add(want[i]))
			}
			reader := f.NewReader()
			for i, at := range positions {
				if got, ok := reader.Read(at); !ok || string(got) != want[i] {
					t.Fatalf("record %d: %.12q, %v", i, got, ok)
				}
			}
			check(t, f.Close())
			open(t, dir, small).expect(0, want...)
		})
	}
}

// A checkpoint reads End without the lock, and recovery starts from there.
func TestEndIsAlwaysWhereABatchStarts(t *testing.T) {
	f := open(t, disktest.New(1), small)
	f.add(payload(0, 2000))
	// Holding the list's lock stops a roll between ending one segment and starting the next.
	f.listMu.Lock()
	written, done := f.Written(), make(chan error)
	go func() {
		_, _, err := f.try(Normal, payload(1, 2000))
		done <- err
	}()
	ended := func() bool {
		for _, header := range f.headers(&segment{number: 1, data: f.dir.(*disktest.Disk).Contents(f.name(1))}, firstBatchAt) {
			if header.flags&flagEnd != 0 {
				return f.Written() > written
			}
		}
		return false
	}
	for !ended() {
		time.Sleep(time.Millisecond)
	}
	end := f.End()
	f.listMu.Unlock()
	check(t, <-done)
	if _, ok := parseBatchHeader(f.find(1).data[end.Offset():], end, f.salt); !ok {
		t.Fatalf("no batch starts at %x", end)
	}
}

func TestLimitsAreRefusedByName(t *testing.T) {
	if _, err := Open(disktest.New(1), Options{SegmentBytes: 512}); err == nil || !strings.Contains(err.Error(), "segment size") {
		t.Errorf("tiny segments: %v", err)
	}
	f := open(t, disktest.New(1), small)
	huge := Batch{buf: make([]byte, batchHeaderBytes+MaxBatchBytes+1)}
	if _, _, err := f.Append(&huge, Vital); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("a huge batch: %v", err)
	}
	f.commit("still usable")
}

func TestVolatileLogNeverSyncsAndStartsEmpty(t *testing.T) {
	d, options := disktest.New(1), Options{Extension: "transient", SegmentBytes: 4096, Volatile: true}
	f := open(t, d, options)
	for i := range 10 {
		f.add(payload(i, 1000))
	}
	d = d.Kill()
	open(t, d, options)
	if names, _ := d.List(); len(names) > 0 || len(d.SyncSites()) > 0 {
		t.Fatalf("files %v, syncs from %v", names, d.SyncSites())
	}
}

func TestDroppedBatchStaysDroppedWhenTheGapIsFilled(t *testing.T) {
	for seed := range uint64(50) {
		d := disktest.New(seed)
		f := open(t, d, small)
		f.commit(payload(0, 480)) // each batch is one sector
		_, release := d.HoldSyncs()
		torn := f.add(payload(1, 480))
		f.add(payload(2, 480))
		d = d.Kill()
		release()
		d.FlipBit(f.name(1), torn.Offset(), 0)
		file, err := d.Open(f.name(1))
		check(t, errors.Join(err, file.Sync()))

		open(t, d, small).add(payload(3, 480))
		if got := open(t, d.PowerCut(), small).records; slices.Contains(got, payload(2, 480)) {
			t.Fatalf("seed %d: recovered %.4q", seed, got)
		}
	}
}

// Each life recovers what the last left, so a batch that was dropped once must stay dropped.
func TestTornTailIsDroppedQuietlyAndForGood(t *testing.T) {
	dropped := 0
	for seed := range uint64(200) {
		d, serial := disktest.New(seed), 0
		var written []string
		var synced int
		for life := range 4 {
			f := open(t, d, small)
			if len(f.records) < synced || len(f.records)%2 != 0 || len(f.records) > len(written) {
				t.Fatalf("seed %d: %d records of %d, %d synced", seed, len(f.records), len(written), synced)
			}
			dropped += len(written) - len(f.records)
			written = written[:len(f.records)]
			f.expect(0, written...)
			if len(f.marked) != len(f.records) {
				t.Fatalf("seed %d: %d marked records of %d", seed, len(f.marked), len(f.records))
			}
			synced = len(written)
			for range 1 + (seed+uint64(life))%6 {
				serial++
				written = append(written, "marked"+payload(serial, 230), payload(serial, 236))
				f.add(written[len(written)-2:]...)
			}
			d.Stop()
			_ = f.Close()
			if (seed>>life)%4 == 0 {
				d = d.Kill()
			} else {
				d = d.PowerCut()
			}
		}
	}
	if dropped == 0 {
		t.Fatal("no tail was torn")
	}
}

func TestRecoveryVisitsOnlyWhatIsOnDisk(t *testing.T) {
	for seed := range uint64(40) {
		d := disktest.New(seed)
		f := open(t, d, small)
		f.commit("synced")
		f.add("cached")
		if seed%2 == 0 {
			d.FailAt(disktest.Sync, 1)
			_ = f.Await(f.End())
		}
		d = d.Kill()
		l, err := Open(d, small)
		check(t, err)
		check(t, l.Recover(0, 0, Visitor{Record: func(_ Position, payload []byte) error {
			if !slices.Contains(open(t, d.PowerCut(), small).records, string(payload)) {
				t.Errorf("seed %d: %q was visited, and then lost", seed, payload)
			}
			return nil
		}}))
		check(t, l.Close())
	}
}

func TestRecycledFileShowsNothingOfItsEarlierLife(t *testing.T) {
	d := disktest.New(1)
	f := open(t, d, small)
	for f.End().Segment() < 2 {
		f.commit("old record" + payload(0, 290))
	}
	if f.Retire(2) == nil {
		t.Fatal("the tail was retired")
	}
	check(t, f.Retire(1))
	for f.End().Segment() < 3 || !bytes.Contains(d.Contents(f.name(f.End().Segment())), []byte("old record")) {
		if f.End().Segment() >= 4 { // the third may have been prepared already
			t.Fatal("the file was not reused")
		}
		f.commit("new record" + payload(0, 290))
	}
	for number := uint64(2); number < f.End().Segment(); number++ {
		check(t, f.Retire(number))
	}
	check(t, f.Close())
	open(t, d.Kill(), small).expect(0, "new record"+payload(0, 290))
}

func TestBodyThatLooksLikeABatchNeverParses(t *testing.T) {
	for _, knowsSalt := range []bool{false, true} {
		d := disktest.New(1)
		f := open(t, d, small)
		f.commit("first")
		carrier, salt := f.End(), f.salt
		if !knowsSalt {
			salt++
		}
		forged := Batch{buf: make([]byte, batchHeaderBytes), salt: salt}
		forged.Add([]byte("forged"))
		batchHeader{length: forged.Len(), digest: forged.digest}.put(forged.buf, carrier+batchHeaderBytes+RecordHeaderBytes, salt)
		f.commit(string(forged.buf) + "padding")
		f.commit("last")
		d = d.PowerCut()
		d.FlipBit(f.name(1), carrier.Offset(), 0)
		if got := open(t, d, small).records; slices.Contains(got, "forged") != knowsSalt {
			t.Fatalf("knowing the salt: %v; recovered %q", knowsSalt, got)
		}
	}
}

func TestFlippedBitCostsAtMostItsRecord(t *testing.T) {
	d := disktest.New(1)
	f := open(t, d, small)
	want := []string{"a1", "a2", "a3", "b1", payload(0, 3000), "c1"}
	owner := map[int]int{}
	at := f.commit(want[:3]...).Offset()
	for i := range 4 {
		if i == 3 {
			at = f.commit(want[3]).Offset()
		}
		for range RecordHeaderBytes + len(want[i]) {
			owner[at] = i
			at++
		}
	}
	f.commit(want[4])
	f.commit(want[5])
	check(t, f.Close())
	for offset := range align(at) + 2*batchHeaderBytes {
		if offset%secondHeaderAt >= fileHeaderBytes && offset < firstBatchAt {
			continue
		}
		image := d.Kill()
		image.FlipBit(f.name(1), offset, uint(offset%8))
		got := open(t, image, small)
		if i, hit := owner[offset]; hit {
			got.expect(1, slices.Delete(slices.Clone(want), i, i+1)...)
		} else if !slices.Equal(got.records, want) {
			t.Fatalf("offset %d: recovered %.12q", offset, got.records)
		}
	}
}

func TestDamageToTheLastBatchIsNotTakenForATornWrite(t *testing.T) {
	d := disktest.New(1)
	f := open(t, d, small)
	at := f.commit("only")
	check(t, f.Close())
	d.FlipBit(f.name(1), at.Offset()+RecordHeaderBytes, 0)
	open(t, d, small).expect(1)
}

func TestMissingFileIsReported(t *testing.T) {
	d := disktest.New(1)
	f := open(t, d, small)
	for i := range 3 {
		f.commit(payload(i, 2000))
	}
	check(t, errors.Join(f.Close(), d.Remove(f.name(2))))
	open(t, d, small).expect(1, payload(0, 2000), payload(2, 2000))
}

func TestNewerVersionIsRefusedByName(t *testing.T) {
	d := disktest.New(1)
	f := open(t, d, small)
	f.commit("record")
	check(t, f.Close())
	file, err := d.Open(f.name(1))
	check(t, err)
	_, err = file.WriteAt(fileHeader{Version + 1, f.salt, 1}.encode(), 0)
	check(t, err)
	var newer *VersionError
	if _, err := Open(d, small); !errors.As(err, &newer) || newer.Version != Version+1 || !strings.Contains(err.Error(), f.name(1)) {
		t.Fatal(err)
	}
}

func TestFailedWriteOrSyncIsFinal(t *testing.T) {
	for _, op := range []disktest.Op{disktest.Write, disktest.Sync} {
		d := disktest.New(1)
		f := open(t, d, small)
		f.commit("confirmed")
		synced := f.End()
		d.FailAt(op, 1)
		_, end, err := f.try(Normal, "lost")
		if err == nil {
			err = f.Await(end)
		}
		_, _, later := f.try(Vital, "refused")
		if !errors.Is(err, syscall.EIO) || !errors.Is(later, syscall.EIO) || f.Synced() > synced+batchHeaderBytes || f.Close() == nil {
			t.Fatalf("%v, then %v; synced to %x from %x", err, later, f.Synced(), synced)
		}
	}
}

func TestWhatArrivesDuringASyncSharesTheNext(t *testing.T) {
	d, options := disktest.New(1), Options{Extension: "log", SegmentBytes: 1 << 20}
	var syncs atomic.Int32
	options.OnSync = func(int64, time.Duration) { syncs.Add(1) }
	f := open(t, d, options)
	f.add("first")
	reached, release := d.HoldSyncs()
	defer release()
	woken := make(channelWaker)
	f.Notify(f.End(), woken)
	<-reached
	want := []string{"first"}
	for i := range 100 {
		want = append(want, payload(i, 10))
		f.add(want[i+1])
		f.Notify(f.End(), make(channelWaker))
	}
	select {
	case <-woken:
		t.Fatal("a waiter was woken before the sync returned")
	default:
	}
	release()
	check(t, f.Await(f.End()))
	open(t, d.PowerCut(), options).expect(0, want...)
	check(t, f.Close())
	if n := syncs.Load(); n < 2 || n > 4 { // each Await may also meet an empty batch of the timer
		t.Fatalf("%d syncs", n)
	}
}

func TestBatchThatNobodyWaitsForIsSynced(t *testing.T) {
	synced, options := make(chan struct{}, 1), small
	options.OnSync = func(int64, time.Duration) { signal(synced) }
	d := disktest.New(1)
	open(t, d, options).add("lazy")
	<-synced
	open(t, d.PowerCut(), small).expect(0, "lazy")
}

func TestFullDiskKeepsRoomForUrgentBatches(t *testing.T) {
	d := disktest.New(1)
	d.SetCapacity(4096)
	f := open(t, d, small)
	var want []string
	for _, urgency := range []Urgency{Normal, Urgent, Vital} {
		before := len(want)
		var err error
		for err == nil {
			if _, _, err = f.try(urgency, "record"); err == nil {
				want = append(want, "record")
			}
		}
		if !errors.Is(err, syscall.ENOSPC) || len(want) == before || f.Writable() == nil {
			t.Fatalf("urgency %d: %d batches, then %v", urgency, len(want)-before, err)
		}
	}
	check(t, f.Await(f.End()))
	open(t, d.PowerCut(), small).expect(0, want...)
	d.SetCapacity(2 * 4096)
	check(t, f.Writable())
	if at := f.commit("resumed"); at.Segment() != 2 {
		t.Fatalf("the failures used up numbers: segment %d", at.Segment())
	}
}

// FuzzRecover overwrites part of a log, which must then give only records that were written, in order.
func FuzzRecover(f *testing.F) {
	d := disktest.New(1)
	original := open(f, d, small)
	var written []string
	for i := range 12 {
		written = append(written, payload(2*i, 30), payload(2*i+1, 300))
		original.commit(written[2*i:]...)
	}
	check(f, original.Close())
	f.Add(uint16(firstBatchAt), []byte{0xFF})
	f.Add(uint16(1500), make([]byte, 600))
	f.Fuzz(func(t *testing.T, offset uint16, junk []byte) {
		image, at := d.Kill(), int(offset%4096)
		file, err := image.Open(original.name(1))
		check(t, err)
		_, err = file.WriteAt(junk[:min(len(junk), 4096-at)], int64(at))
		check(t, err)
		got, rest := open(t, image, small), written
		for _, record := range got.records {
			i := slices.Index(rest, record)
			if i < 0 {
				t.Fatalf("recovered %q", record)
			}
			rest = rest[i+1:]
		}
		if len(got.records) < len(written) && len(got.damage) == 0 {
			t.Fatal("records were lost in silence")
		}
	})
}

// FuzzBatch gives the parsers bytes under a valid header, which chance would never produce.
func FuzzBatch(f *testing.F) {
	l := &Log{salt: 1}
	b := l.NewBatch()
	b.Add([]byte("one"))
	b.Add([]byte("two"))
	f.Add(b.buf[batchHeaderBytes:], b.digest, uint32(b.Len()))
	f.Fuzz(func(t *testing.T, records []byte, digest, word uint32) {
		data := slices.Concat(make([]byte, firstBatchAt+batchHeaderBytes), records, make([]byte, 2*batchHeaderBytes))
		batchHeader{int(word & lengthMask), word &^ lengthMask, digest, 0}.put(data[firstBatchAt:], position(1, firstBatchAt), l.salt)
		sc := scan{log: l, synced: position(2, 0), visitor: Visitor{Damage: func(Damage) {}, Record: func(at Position, payload []byte) error {
			if want, _, ok := parseRecord(data[at.Offset():], l.salt); !ok || !bytes.Equal(payload, want) {
				t.Fatalf("visited %q, which fails its checksum", payload)
			}
			return nil
		}}}
		_, _, err := sc.segment(&segment{number: 1, data: data}, firstBatchAt)
		check(t, err)
	})
}

func TestSmallCommitsMoveToAZeroedSegment(t *testing.T) {
	dir := disk.OS(t.TempDir())
	options := Options{Extension: "log", SegmentBytes: 1 << 20}
	var want []string
	for run := range 2 { // the second finds the first one's files, and knows nothing of them
		f := open(t, dir, options)
		f.expect(0, want...)
		onZeroed := func() bool {
			f.mu.Lock()
			defer f.mu.Unlock()
			return f.tail != nil && f.tail.zeroed
		}
		for deadline := time.Now().Add(30 * time.Second); !onZeroed(); {
			if time.Now().After(deadline) {
				t.Fatalf("run %d never left its tail", run)
			}
			want = append(want, payload(len(want), 1))
			f.commit(want[len(want)-1])
		}
		check(t, f.Close())
	}
	open(t, dir, options).expect(0, want...)
}
