package segment

import (
	"fmt"
	"testing"

	"github.com/leveretmq/leveret/disk"
)

func BenchmarkAppend(b *testing.B) {
	f := open(b, disk.OS(b.TempDir()), Options{Extension: "log", Volatile: true})
	batch, record := f.NewBatch(), make([]byte, 256)
	b.ReportAllocs()
	b.SetBytes(64 * int64(len(record)))
	for oldest := uint64(1); b.Loop(); batch.Reset() {
		for range 64 {
			batch.Add(record)
		}
		_, end, err := f.Append(&batch, Normal)
		if err == nil && end.Segment() > oldest {
			err = f.Retire(oldest)
			oldest++
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkCommit compares the two ways to append to a mapped segment. Each commit is one write and one sync.
func BenchmarkCommit(b *testing.B) {
	for _, size := range []int{256, 64 << 10} {
		for _, way := range []string{"pwrite", "mapping"} {
			b.Run(fmt.Sprintf("%dB/%s", size, way), func(b *testing.B) {
				file, err := disk.OS(b.TempDir()).Open("segment")
				check(b, err)
				defer file.Close()
				check(b, file.Allocate(0, DefaultSegmentBytes))
				check(b, new(Log).fillWithZeros(file, DefaultSegmentBytes))
				mapping, err := file.Map(DefaultSegmentBytes, true)
				check(b, err)
				defer mapping.Close()
				data := make([]byte, size)
				for offset := 0; b.Loop(); offset = (offset + size) % DefaultSegmentBytes {
					if way == "mapping" {
						copy(mapping.Bytes()[offset:], data)
					} else {
						_, err = file.WriteAt(data, int64(offset))
					}
					check(b, err)
					check(b, file.Sync())
				}
			})
		}
	}
}
