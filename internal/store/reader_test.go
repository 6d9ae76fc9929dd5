package store

import (
	"sync"
	"testing"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/segment"
)

// coldDir is a directory whose files are in memory only where they have been loaded.
type coldDir struct{ disk.Dir }

type coldFile struct{ disk.File }

type coldMapping struct {
	disk.Mapping
	loaded sync.Map // page numbers
}

const pageBytes = 64 << 10

func (d coldDir) Open(name string) (disk.File, error) {
	file, err := d.Dir.Open(name)
	return coldFile{file}, err
}

func (f coldFile) Map(length int, writable bool) (disk.Mapping, error) {
	mapping, err := f.File.Map(length, writable)
	return &coldMapping{Mapping: mapping}, err
}

func (m *coldMapping) Resident(offset, length int) bool {
	for page := offset / pageBytes; page*pageBytes < min(offset+length, len(m.Bytes())); page++ {
		if _, loaded := m.loaded.Load(page); !loaded {
			return false
		}
	}
	return true
}

func (m *coldMapping) Load(offset, length int) {
	for page := offset / pageBytes; page*pageBytes < offset+length; page++ {
		m.loaded.Store(page, true)
	}
}

type doorbell chan struct{}

func (d doorbell) Wake() { d <- struct{}{} }

func TestColdBacklogIsLoadedAheadOfItsReader(t *testing.T) {
	const segmentBytes, bodyBytes = 2 * segment.StretchBytes, 32 << 10
	dir, options := disk.OS(t.TempDir()), Options{SegmentBytes: segmentBytes, Manual: true}
	f := start(t, dir, options)
	for range 8 * segmentBytes / bodyBytes {
		_, err := f.tryPublish(f.a, Message{Persistent: true, Body: make([]byte, bodyBytes)})
		check(t, err)
	}
	check(t, f.Close())
	f = start(t, coldDir{dir}, options)
	reader, loaded, waits := f.NewReader(), make(doorbell), 0
	for _, ref := range liveRefs(f.a) {
		f.a.Lock()
		cold := reader.Prefetch(f.a, ref, loaded)
		f.a.Unlock()
		if cold {
			waits++
			<-loaded
		}
		// The disk keeps up: each worker has finished what it was given once it holds one of these.
		for range prefetchWorkers {
			f.prefetches <- prefetch{log: f.log, waker: loaded}
		}
		await(t, "the workers", func() bool { return len(f.prefetches) == 0 })
		for range prefetchWorkers {
			<-loaded
		}
	}
	// Six segments are cold, and without reading ahead each would take two waits.
	if waits == 0 || waits > 3 {
		t.Errorf("the reader waited %d times, want only for the first stretches", waits)
	}
}
