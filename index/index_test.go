package index

import (
	"errors"
	"flag"
	"log"
	"maps"
	"slices"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/disk/disktest"
)

const testEntries = 4 * chunkPages * PageEntries

// TestMain fixes the seed; -rapid.seed on the command line overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

type failer interface{ Fatal(...any) }

func check(t failer, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func open(t failer, dir disk.Dir) *Pages {
	file, err := dir.Open("index")
	check(t, err)
	check(t, dir.Sync())
	pages, err := OpenPages(file, testEntries)
	check(t, err)
	return pages
}

func put(t failer, l *Lane, seq uint64, flags Flags) {
	check(t, l.pages.Reserve(1))
	l.Put(seq, NewEntry(seq+1, flags, int(seq%100), 300))
	l.pages.Unreserve(1)
}

func filled(t failer, pages *Pages, id, count uint64) *Lane {
	l := NewLane(pages, id)
	for seq := range count {
		put(t, &l, seq, 0)
	}
	return &l
}

func live(l *Lane) (seqs []uint64) {
	for from, more := uint64(0), true; more; {
		from, more = l.Walk(from, 2, func(seq uint64, _ Entry) { seqs = append(seqs, seq) })
	}
	return seqs
}

func restore(pages *Pages, id uint64, snapshot []byte) (*Lane, error) {
	l := NewLane(pages, id)
	_, err := l.Restore(snapshot, func(e Entry) bool { return e.Position() != 0 })
	return &l, err
}

func TestLaneMatchesModel(t *testing.T) {
	type state struct{ taken, volatile bool }
	rapid.Check(t, func(t *rapid.T) {
		d := disktest.New(rapid.Uint64().Draw(t, "seed"))
		pages := open(t, d)
		lane, model := NewLane(pages, 7), map[uint64]state{}
		where := func(keep func(state) bool) []uint64 {
			return slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(seq uint64) bool { return !keep(model[seq]) })
		}
		ready := func(s state) bool { return !s.taken }
		anySeq := func(t *rapid.T) uint64 { return rapid.Uint64Range(0, lane.Next()).Draw(t, "seq") }
		snapshot, saved := lane.AppendSnapshot(nil), []uint64(nil)
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				first, flags := lane.Next()+rapid.SampledFrom([]uint64{0, 0, 1, 200}).Draw(t, "gap"), rapid.SampledFrom([]Flags{0, Timed, Volatile}).Draw(t, "flags")
				for i := range rapid.Uint64Range(1, 130).Draw(t, "count") {
					put(t, &lane, first+i, flags)
					model[first+i] = state{volatile: flags == Volatile}
				}
			},
			"take": func(t *rapid.T) {
				seqs := where(ready)
				for _, want := range seqs[:rapid.IntRange(0, len(seqs)).Draw(t, "count")] {
					if seq, e := lane.Take(); seq != want || e.Position() != want+1 {
						t.Fatalf("took %d at %d, want %d", seq, e.Position(), want)
					}
					model[want] = state{true, model[want].volatile}
				}
			},
			"requeue": func(t *rapid.T) {
				seq := anySeq(t)
				if s := model[seq]; lane.Requeue(seq) != s.taken || s.taken && !lane.IsReady(seq) {
					t.Fatalf("requeued %d, which was %+v", seq, s)
				} else if s.taken {
					model[seq] = state{false, s.volatile}
				}
			},
			"settle": func(t *rapid.T) {
				seq := anySeq(t)
				if s, ok := model[seq]; lane.Settle(seq) != (ok && !s.volatile) {
					t.Fatalf("settled %d, which was %+v", seq, s)
				}
				delete(model, seq)
			},
			"settle range": func(t *rapid.T) {
				first, count := anySeq(t), rapid.Uint64Range(0, 200).Draw(t, "count")
				lane.SettleRange(first, count)
				maps.DeleteFunc(model, func(seq uint64, _ state) bool { return seq-first < count })
			},
			"purge": func(t *rapid.T) {
				lane.Purge(func(first, count uint64) {
					for seq := first; seq < first+count; seq++ {
						if s, ok := model[seq]; !ok || s.taken {
							t.Fatalf("a purged range covers %d", seq)
						}
						delete(model, seq)
					}
				})
				maps.DeleteFunc(model, func(_ uint64, s state) bool { return s.volatile && !s.taken })
			},
			"trim": func(t *rapid.T) { lane.Trim(); check(t, pages.Trim()) },
			"snapshot": func(t *rapid.T) {
				held := pages.Held()
				snapshot, saved = lane.AppendSnapshot(nil), where(func(s state) bool { return !s.volatile })
				check(t, pages.Sync())
				pages.ReleaseHeld(held)
			},
			"power cut": func(t *rapid.T) {
				if restored, err := restore(open(t, d.PowerCut()), 7, snapshot); err != nil || !slices.Equal(live(restored), saved) {
					t.Fatalf("%v: restored %v, want %v", err, live(restored), saved)
				}
			},
			"": func(t *rapid.T) {
				var want Counts
				for seq, s := range model {
					want.Live, want.LiveBytes = want.Live+1, want.LiveBytes+int64(seq%100)
					if !s.taken {
						want.Ready, want.ReadyBytes = want.Ready+1, want.ReadyBytes+int64(seq%100)
					}
				}
				if lane.Counts() != want || !slices.Equal(live(&lane), slices.Sorted(maps.Keys(model))) {
					t.Fatalf("%+v, want %+v; holds %v", lane.Counts(), want, live(&lane))
				}
			},
		})
	})
}

func TestStalePagesAreNoticed(t *testing.T) {
	for name, overwrite := range map[string]func(*Pages){
		"by another lane":  func(p *Pages) { filled(t, p, 2, 100) },
		"by later entries": func(p *Pages) { l := NewLane(p, 1); put(t, &l, 640, 0) },
		"with zeros":       func(p *Pages) { p.pages[2] = page{} },
	} {
		pages := open(t, disktest.New(1))
		snapshot := filled(t, pages, 1, 100).AppendSnapshot(nil)
		check(t, pages.Reset())
		overwrite(pages)
		check(t, pages.Reset())
		if _, err := restore(pages, 1, snapshot); !errors.Is(err, ErrStale) {
			t.Errorf("overwritten %s: %v", name, err)
		}
	}
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	d := disktest.New(1)
	pages := open(t, d)
	snapshot := filled(t, pages, 1, PageEntries).AppendSnapshot(nil)
	for i := range 8 * pageBytes {
		for _, want := range []error{ErrStale, nil} {
			d.FlipBit("index", pageBytes+i/8, uint(i%8))
			check(t, pages.Reset())
			if _, err := restore(pages, 1, snapshot); !errors.Is(err, want) {
				t.Fatalf("bit %d: %v, want %v", i, err, want)
			}
		}
	}
}

func TestRebuiltEntriesAreBlankUntilReplaced(t *testing.T) {
	snapshot := filled(t, open(t, disktest.New(1)), 1, 100).AppendSnapshot(nil)
	l := NewLane(open(t, disktest.New(2)), 1)
	_, err := l.Rebuild(snapshot)
	check(t, err)
	replaced, beyond := l.Replace(70, NewEntry(5, 0, 9, 20)), l.Replace(100, NewEntry(5, 0, 9, 20))
	found, _ := l.Get(70)
	blank, _ := l.Get(71)
	if !replaced || beyond || found.Position() != 5 || blank.Position() != 0 || l.Counts() != (Counts{100, 100, 9, 9}) {
		t.Fatalf("%+v and %+v, %+v", found, blank, l.Counts())
	}
}

func TestReserveFailsCleanlyAndTrimGivesSpaceBack(t *testing.T) {
	d := disktest.New(1)
	pages := open(t, d)
	d.SetCapacity(chunkBytes)
	if err := pages.Reserve(chunkPages); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("on a full disk: %v", err)
	}
	d.SetCapacity(1 << 30)
	for range 2 {
		l := filled(t, pages, 1, testEntries-2*PageEntries)
		if err := pages.Reserve(2); !errors.Is(err, ErrFull) {
			t.Fatalf("in a full index: %v", err)
		}
		check(t, pages.Sync())
		l.Clear()
		check(t, pages.Trim())
		if d.UsedBytes() != chunkBytes {
			t.Fatalf("an empty index takes %d bytes", d.UsedBytes())
		}
	}
}

func BenchmarkPutTakeSettle(b *testing.B) {
	l := filled(b, open(b, disk.OS(b.TempDir())), 1, testEntries/2)
	b.ReportAllocs()
	for b.Loop() {
		put(b, l, l.Next(), 0)
		seq, _ := l.Take()
		l.Settle(seq)
	}
}

func BenchmarkRestore(b *testing.B) {
	pages := open(b, disk.OS(b.TempDir()))
	snapshot := filled(b, pages, 1, testEntries/2).AppendSnapshot(nil)
	for b.Loop() {
		check(b, pages.Reset())
		_, err := restore(pages, 1, snapshot)
		check(b, err)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/(testEntries/2), "ns/entry")
}
