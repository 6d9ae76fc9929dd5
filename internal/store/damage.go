package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/leveretmq/leveret/segment"
)

// maxKeptBytes bounds the copies of damaged data that one run makes, so that they cannot fill the disk.
const maxKeptBytes = 256 << 20

type damageLog struct {
	count           atomic.Int64
	unreadableBytes atomic.Int64
	indexLost       sync.Once

	mu        sync.Mutex
	keptBytes int
	inspect   bool // nothing is to be written
}

func (s *Store) countDamage() {
	s.damage.count.Add(1)
	s.health.noteDamage()
}

// reportDamage logs damaged data, and copies it aside before its segment is recycled.
func (s *Store) reportDamage(log *segment.Log, d segment.Damage, affected string) {
	s.countDamage()
	if r := s.options.Replica; r != nil && log == s.log && r.Damaged(d.At) {
		_ = log.Fail(ErrDeposed)
	}
	path := log.Path(d.At)
	if len(d.Bytes) == 0 {
		s.logger.Error("a file of the log is missing", "file", path, "affected", affected)
		return
	}
	attributes := []any{"file", path, "offset", d.At.Offset(), "affected", affected}
	name := fmt.Sprintf("%s.%d.damaged", filepath.Base(path), d.At.Offset())
	switch kept, err := s.keepAside(name, d.Bytes); {
	case err != nil:
		attributes = append(attributes, "copy_error", err)
	case kept:
		attributes = append(attributes, "copy", s.dir.Path(name))
	}
	s.logger.Error("damaged data in the log was skipped", attributes...)
}

func (s *Store) keepAside(name string, data []byte) (bool, error) {
	s.damage.mu.Lock()
	defer s.damage.mu.Unlock()
	if s.damage.inspect {
		return false, nil
	}
	if s.damage.keptBytes+len(data) > maxKeptBytes {
		return false, fmt.Errorf("the limit of %d bytes of copies is reached", maxKeptBytes)
	}
	s.damage.keptBytes += len(data)
	file, err := s.dir.Open(name)
	if err != nil {
		return false, err
	}
	_, err = file.WriteAt(data, 0)
	return true, errors.Join(err, file.Close())
}

// describeDamage says what a damaged record seems to have been. Any part of it may be what is wrong.
func describeDamage(data []byte) string {
	if len(data) <= segment.RecordHeaderBytes {
		return "unknown records"
	}
	record := data[segment.RecordHeaderBytes:]
	var m Message
	if places, ok := parseMessage(record, &m); ok && places.more() {
		if places.place().queueID == definitionsQueueID {
			return "probably a definition"
		}
		return fmt.Sprintf("probably a message to exchange '%.255s' with routing key '%.255s'", m.Exchange, m.RoutingKey)
	}
	switch record[0] {
	case kindSettled:
		return "probably acknowledgements, so messages may be delivered again"
	case kindPacked:
		return "probably a block of compacted messages"
	case kindCheckpoint:
		return "probably one copy of a checkpoint"
	}
	return "unknown records"
}
