package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/leveretmq/leveret/segment"
)

// defaultBackupPatience is how long the reader of a backup may take nothing.
const defaultBackupPatience = 2 * time.Minute

var errBackupSpace = errors.New("the broker needs the disk space of consumed messages that the backup had yet to read")

// Backup is a snapshot of the durable log, with everything that was confirmed before it was taken.
// The index is left out, because [Restore] can rebuild it.
type Backup struct {
	store    *Store
	snapshot *segment.Snapshot
}

// Backup takes a snapshot, which must be closed. Nothing waits for it.
func (s *Store) Backup(ctx context.Context) (*Backup, error) {
	return s.backup(ctx, s.log.Snapshot)
}

// BackupSynced is Backup without the wait for what is not yet synced.
func (s *Store) BackupSynced(ctx context.Context) (*Backup, error) {
	return s.backup(ctx, s.log.SnapshotSynced)
}

func (s *Store) backup(ctx context.Context, take func(context.Context, time.Duration) (*segment.Snapshot, error)) (*Backup, error) {
	snapshot, err := take(ctx, cmp.Or(s.options.BackupPatience, defaultBackupPatience))
	if err != nil {
		return nil, err
	}
	return &Backup{s, snapshot}, nil
}

// Context is done once the backup has been given up or closed. See [segment.Snapshot.Context].
func (b *Backup) Context() context.Context { return b.snapshot.Context() }

// Send writes the backup. Damage that it meets is logged, and noted in the stream.
func (b *Backup) Send(w io.Writer) error {
	s := b.store
	return b.snapshot.Send(w, func(at Position) {
		s.damage.count.Add(1)
		s.logger.Error("a backup found damaged data in the log", "file", s.log.Path(at), "offset", at.Offset())
	})
}

// Close gives back the space that the backup holds.
func (b *Backup) Close() {
	if err := b.snapshot.Close(); err != nil {
		b.store.logger.Warn("a segment that was kept for a backup could not be removed", "error", err)
	}
}

// limitBackups gives backups up before the retired segments that they hold can block publishers:
// those may take as much space as is still free above the reserve, and no more.
func (s *Store) limitBackups() {
	held := s.log.HeldBytes()
	if held == 0 {
		return
	}
	free, err := s.dir.FreeBytes()
	if err != nil || s.DiskLow() || held > free-s.maintenance.reserveBytes.Load() {
		s.log.FreeHeld(errBackupSpace)
	}
}
