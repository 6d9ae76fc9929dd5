package store

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/index"
	"github.com/leveretmq/leveret/segment"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func liveRefs(q *Queue) (refs []Ref) {
	q.Walk(func(ref Ref, _ index.Entry) { refs = append(refs, ref) })
	return refs
}

// fixture is a started store with two durable queues, used by one goroutine.
type fixture struct {
	*Store
	t      testing.TB
	a, b   *Queue
	writer *Writer
	logged bytes.Buffer
}

func start(t testing.TB, dir disk.Dir, options Options) *fixture {
	t.Helper()
	f := &fixture{t: t}
	options.Logger = slog.New(slog.NewTextHandler(&f.logged, nil))
	var err error
	f.Store, err = Open(dir, options)
	check(t, err)
	f.a, f.b, f.writer = f.Claim(1), f.Claim(2), f.NewWriter()
	check(t, f.Start())
	t.Cleanup(func() {
		if !f.stopping() {
			_ = f.Close()
		}
	})
	return f
}

func (f *fixture) tryPublish(q *Queue, m Message) (Position, error) {
	f.writer.Lock(q)
	f.writer.Add(&m, []Target{{Queue: q}})
	return f.writer.Commit()
}

func (f *fixture) publish(q *Queue, bodies ...string) {
	f.t.Helper()
	for _, body := range bodies {
		end, err := f.tryPublish(q, Message{Persistent: true, RoutingKey: []byte("key"), Body: []byte(body)})
		check(f.t, err)
		check(f.t, f.Await(end))
	}
}

// drain settles every message, and returns the bodies of those that could be read.
func (f *fixture) drain(q *Queue) (bodies []string) {
	f.t.Helper()
	reader := f.NewReader()
	for _, ref := range liveRefs(q) {
		var m Message
		q.Lock()
		if reader.Read(q, ref, "orders", &m) {
			bodies = append(bodies, string(m.Body))
		}
		f.writer.Settle(q, ref)
		q.Unlock()
	}
	_, err := f.writer.Commit()
	check(f.t, err)
	return bodies
}

func (f *fixture) expect(q *Queue, want ...string) {
	f.t.Helper()
	if diff := cmp.Diff(want, f.drain(q)); diff != "" {
		f.t.Fatalf("queue %d (-want +got):\n%s\n%s", q.id, diff, &f.logged)
	}
}

func noise(seed, size int) string {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(body)
	return string(body)
}

func TestMessageKeepsEveryField(t *testing.T) {
	d := disktest.New(1)
	f := start(t, d, smallOptions())
	want := Message{
		Time: 1234567890123, TTL: 0, HasTTL: true, Persistent: true, Exchange: []byte("x"), RoutingKey: []byte("k"),
		Notes: []byte("notes"), Properties: []byte("properties"), Body: []byte("body"),
	}
	_, err := f.tryPublish(f.a, want)
	check(t, errors.Join(err, f.Close()))
	f = start(t, d.PowerCut(), smallOptions())
	ref, entry, _ := f.a.Peek()
	var got Message
	if !f.NewReader().Read(f.a, ref, "a", &got) || !cmp.Equal(want, got) || entry.Flags() != index.Timed {
		t.Fatalf("flags %x, %s", entry.Flags(), cmp.Diff(want, got))
	}
}

func TestOnlyACleanShutdownRemembersWhatWasNeverDelivered(t *testing.T) {
	d := disktest.New(1)
	f := start(t, d, smallOptions())
	f.publish(f.a, "delivered", "waiting")
	f.a.Take(0)
	check(t, f.Close())
	for _, clean := range []bool{true, false} {
		f = start(t, d, smallOptions())
		if first, second := f.a.Take(0), f.a.Take(1); f.Recovery().Clean != clean || !first || second == clean {
			t.Fatalf("%+v, redelivered %v and %v", f.Recovery(), first, second)
		}
		d = d.PowerCut()
	}
}

func TestCheckpointBoundsReplay(t *testing.T) {
	d := disktest.New(1)
	f := start(t, d, smallOptions())
	bodies := slices.Repeat([]string{"body"}, 200)
	f.publish(f.a, bodies...)
	check(t, f.Checkpoint())
	f = start(t, d.PowerCut(), smallOptions())
	if got := f.Recovery().ReplayedRecords; got != checkpointCopies {
		t.Errorf("replayed %d records", got)
	}
	f.expect(f.a, bodies...)
}

func TestIndexIsRebuiltOnce(t *testing.T) {
	d := disktest.New(1)
	f := start(t, d, smallOptions())
	f.publish(f.b, "settled")
	f.publish(f.a, "kept")
	f.drain(f.b)
	f.publish(f.b, noise(1, 3000))
	f.drain(f.b)
	check(t, errors.Join(f.Close(), d.Remove(indexFileName)))
	for _, rebuilt := range []bool{true, false} {
		if f = start(t, d, smallOptions()); f.Recovery().Rebuilt != rebuilt || f.Recovery().Damaged {
			t.Fatalf("%+v, want Rebuilt %v", f.Recovery(), rebuilt)
		}
		d = d.PowerCut()
	}
	f.expect(f.a, "kept")
	f.expect(f.b)
}

// flip damages the first place in the durable log that holds text, and returns the file's name.
func flip(t *testing.T, d *disktest.Disk, text []byte) string {
	t.Helper()
	names, _ := d.List()
	for _, name := range names {
		if at := bytes.Index(d.Contents(name), text); at >= 0 && strings.HasSuffix(name, ".log") {
			d.FlipBit(name, at+len(text)-1, 0)
			return name
		}
	}
	t.Fatalf("no file holds %q", text)
	return ""
}

func TestOneDamagedCheckpointCopyLosesNothing(t *testing.T) {
	for _, find := range []func(data, record []byte) int{bytes.Index, bytes.LastIndex} {
		d := disktest.New(1)
		f := start(t, d, smallOptions())
		f.publish(f.a, "settled")
		f.publish(f.b, "kept")
		f.a.Lock()
		f.writer.Settle(f.a, 0) // never committed, so only the checkpoint knows
		f.a.Unlock()
		check(t, f.Checkpoint())
		f.writer.Abort()
		f.publish(f.b, "later")

		d = d.PowerCut()
		log, err := segment.Open(d, segment.Options{Extension: "log", ReadOnly: true})
		check(t, err)
		record := bytes.Clone(slices.Collect(log.Marked())[0])
		check(t, log.Close())
		const name = "0000000001.log"
		d.FlipBit(name, find(d.Contents(name), record)+len(record)-1, 0)
		f = start(t, d, smallOptions())
		if r := f.Recovery(); !r.Damaged || r.Rebuilt || !strings.Contains(f.logged.String(), "one copy of a checkpoint") {
			t.Fatalf("%+v\n%s", r, &f.logged)
		}
		f.expect(f.a)
		f.expect(f.b, "kept", "later")
	}
}

func TestFlippedBitIsNeverDelivered(t *testing.T) {
	for name, checkpointed := range map[string]bool{"found by replay": false, "found by the reader": true} {
		t.Run(name, func(t *testing.T) {
			d := disktest.New(1)
			f := start(t, d, smallOptions())
			f.publish(f.a, "before", "precious", "after")
			if checkpointed {
				check(t, f.Checkpoint())
			}
			d = d.PowerCut()
			file := flip(t, d, []byte("precious"))
			f = start(t, d, smallOptions())
			f.expect(f.a, "before", "after")

			names, _ := d.List()
			i := slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, ".damaged") })
			if i < 0 || !bytes.Contains(d.Contents(names[i]), []byte("preciour")) || f.Stats().DamageReports != 1 {
				t.Fatalf("files %v, %+v", names, f.Stats())
			}
			for _, want := range []string{"file=" + d.Path(file), "offset=", "copy=" + d.Path(names[i]), "message"} {
				if !strings.Contains(f.logged.String(), want) {
					t.Errorf("the log lacks %q: %s", want, &f.logged)
				}
			}
		})
	}
}

func TestSlowQueueDoesNotPinTheLog(t *testing.T) {
	for _, persistent := range []bool{true, false} {
		d := disktest.New(1)
		f := start(t, d, smallOptions())
		var slow []string
		for i := range 200 {
			slow = append(slow, fmt.Sprint("slow ", i))
			_, err := f.tryPublish(f.a, Message{Persistent: persistent, Body: []byte(slow[i])})
			check(t, err)
			_, err = f.tryPublish(f.b, Message{Persistent: persistent, Body: []byte(noise(i, 2000))})
			check(t, err)
		}
		f.drain(f.b)
		before := d.UsedBytes()
		check(t, errors.Join(f.Reclaim(), f.trim()))
		if stats := f.Stats(); stats.LogBytes > 8*4096 || before-d.UsedBytes() < 180*4096 {
			t.Fatalf("from %d to %d bytes, %+v", before, d.UsedBytes(), stats)
		}
		if persistent {
			f = start(t, d.PowerCut(), smallOptions())
		}
		f.expect(f.a, slow...)
	}
}

func TestReclaimLeavesHalfFullSegmentsAlone(t *testing.T) {
	options := smallOptions()
	options.SegmentBytes = 64 << 10
	f := start(t, disktest.New(1), options)
	for i := range 30 {
		f.publish(f.a, noise(i, 34<<10))
	}
	check(t, f.Reclaim())
	if got := f.Stats().CompactedBytes; got != 0 {
		t.Fatalf("compacted %d bytes, which cannot be stored more densely", got)
	}
}

func TestFullDiskRefusesPublishesUntilAcksFreeSpace(t *testing.T) {
	d := disktest.New(1)
	f := start(t, d, smallOptions())
	d.SetCapacity(d.UsedBytes() + 10*4096)
	var accepted []string
	for {
		body := noise(len(accepted), 200)
		if _, err := f.tryPublish(f.a, Message{Persistent: true, Body: []byte(body)}); err != nil {
			if !IsDiskFull(err) || !f.DiskLow() || f.Err() != nil {
				t.Fatalf("%v, DiskLow %v, Err %v", err, f.DiskLow(), f.Err())
			}
			break
		}
		accepted = append(accepted, body)
	}
	check(t, f.Await(f.log.End()))
	for _, f := range []*fixture{start(t, d.PowerCut(), smallOptions()), f} {
		f.expect(f.a, accepted...)
		check(t, f.Reclaim())
		if f.DiskLow() {
			t.Fatal("the disk is still low")
		}
		f.publish(f.a, accepted[:len(accepted)/4]...)
	}
}

func TestRefusedPublishKeepsPostponedAcks(t *testing.T) {
	d := disktest.New(1)
	f := start(t, d, smallOptions())
	d.SetCapacity(d.UsedBytes() + 10*4096)
	f.publish(f.b, "acked")
	message := Message{Persistent: true, Body: []byte(noise(0, 200))}
	for err := error(nil); err == nil; {
		_, err = f.tryPublish(f.a, message)
	}
	consumer, ref := f.NewWriter(), liveRefs(f.b)[0]
	f.b.Lock()
	consumer.Settle(f.b, ref)
	f.b.Unlock()
	consumer.Postpone()
	if _, err := f.tryPublish(f.a, message); !IsDiskFull(err) {
		t.Fatalf("the publish gave %v", err)
	}
	end, err := consumer.Commit()
	check(t, err)
	check(t, f.Await(end))
	f = start(t, d.PowerCut(), smallOptions())
	f.expect(f.b)
}

func TestFailedIndexSyncStopsConfirms(t *testing.T) {
	d := disktest.New(1)
	f := start(t, d, smallOptions())
	f.publish(f.a, "confirmed")
	d.FailAt(disktest.Sync, 1)
	err := f.Checkpoint()
	if _, next := f.tryPublish(f.a, Message{Persistent: true}); !errors.Is(err, syscall.EIO) || !errors.Is(next, syscall.EIO) {
		t.Fatalf("checkpoint: %v; publish: %v", err, next)
	}
	f = start(t, d.PowerCut(), smallOptions())
	f.expect(f.a, "confirmed")
}

func BenchmarkPublishAndSettle(b *testing.B) {
	const batch = 64
	f := start(b, disk.OS(b.TempDir()), Options{})
	q, w, r, targets := f.a, f.writer, f.NewReader(), []Target{{Queue: f.a}}
	in, out := Message{Persistent: true, Body: make([]byte, 256)}, Message{}
	b.ReportAllocs()
	b.SetBytes(batch * int64(len(in.Body)))
	for b.Loop() {
		w.Lock(q)
		for range batch {
			w.Add(&in, targets)
		}
		if _, err := w.Commit(); err != nil {
			b.Fatal(err)
		}
		q.Lock()
		for ref, _, ok := q.Peek(); ok; ref, _, ok = q.Peek() {
			q.Take(ref)
			r.Read(q, ref, "a", &out)
			w.Settle(q, ref)
		}
		q.Unlock()
	}
}
