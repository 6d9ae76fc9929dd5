package segment

import (
	"cmp"
	"crypto/rand"
	"fmt"

	"github.com/leveretmq/leveret/disk"
)

// Open maps the log's files in dir. A volatile log is ready at once; any other needs [Log.Recover].
func Open(dir disk.Dir, options Options) (*Log, error) {
	options.SegmentBytes = align(cmp.Or(options.SegmentBytes, DefaultSegmentBytes))
	if options.SegmentBytes < minSegmentBytes || options.SegmentBytes > maxSegmentBytes {
		return nil, fmt.Errorf("a segment size of %d bytes is not between %d and %d", options.SegmentBytes, minSegmentBytes, maxSegmentBytes)
	}
	l := &Log{dir: dir, options: options, stop: make(chan struct{})}
	l.supply.wanted = make(chan struct{}, 1)
	l.segments.Store(new([]*segment))
	var salt [4]byte
	rand.Read(salt[:])
	l.salt = le.Uint32(salt[:])

	if options.Volatile {
		if err := Remove(dir, options.Extension); err != nil {
			return nil, err
		}
		l.workers.Go(l.runSupply)
		return l, nil
	}
	err := l.load()
	if err == nil {
		err = l.survey()
	}
	if err != nil {
		_ = l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Log) load() error {
	files, err := listFiles(l.dir, l.options.Extension)
	if err != nil {
		return err
	}
	var list []*segment
	defer l.segments.Store(&list)
	salted := false
	for _, f := range files {
		l.supply.lastNumber = f.number
		if f.spare {
			l.addSpare(spare{name: f.name})
			continue
		}
		s, err := l.mapFile(f)
		if err != nil {
			return err
		}
		list = append(list, s)
		head, _ := l.readable(s, 0, firstBatchAt)
		header, ok := parseFileHeader(head)
		switch {
		case !ok: // its batches can still be read, with the salt of another file
		case header.version > Version:
			return &VersionError{l.dir.Path(f.name), header.version}
		case header.number != f.number:
			// It was retired and reused, and the crash undid the renaming.
			list = list[:len(list)-1]
			l.strays = append(l.strays, s)
		case salted && header.salt != l.salt:
			return fmt.Errorf("%s belongs to another data directory than the files before it; move it away", l.dir.Path(f.name))
		default:
			l.salt, salted = header.salt, true
		}
	}
	if len(list) > 0 && !salted {
		return fmt.Errorf("both headers of %s are damaged or unreadable, or it is not a Leveret file; restore it from a backup or move it away",
			l.Path(position(list[0].number, 0)))
	}
	return nil
}

func (l *Log) mapFile(f fileName) (*segment, error) {
	file, err := l.dir.Open(f.name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	if size < firstBatchAt+batchHeaderBytes || size > lengthMask {
		return nil, fmt.Errorf("%s has %d bytes, which no segment has; restore it from a backup or move it away", l.dir.Path(f.name), size)
	}
	mapping, err := file.Map(int(size), false)
	if err != nil {
		return nil, err
	}
	return &segment{number: f.number, mapping: mapping, data: mapping.Bytes()}, nil
}
