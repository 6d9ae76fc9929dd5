package store

import (
	"errors"
	"io"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/segment"
)

// A snapshot from the leader is unpacked beside a replica's log, and takes its place only when it is whole.
const incomingExtension = "incoming"

// Receive unpacks a snapshot. After an error nothing of it is left.
func Receive(dir disk.Dir, r io.Reader) (segment.Summary, error) {
	if err := DiscardReceived(dir); err != nil {
		return segment.Summary{}, err
	}
	summary, err := segment.Unpack(dir, incomingExtension, r, func(_, _ int64) {})
	if err != nil {
		return summary, errors.Join(err, DiscardReceived(dir))
	}
	return summary, nil
}

// DiscardReceived removes what Receive has unpacked.
func DiscardReceived(dir disk.Dir) error { return segment.Remove(dir, incomingExtension) }

// Clear removes a store that is not open, and leaves what has been received. It can be repeated after a crash.
func Clear(dir disk.Dir) error {
	if err := segment.Remove(dir, logExtension); err != nil {
		return err
	}
	return Dissolve(dir)
}

// UseReceived makes what has been received the log of a cleared directory. It too can be repeated.
func UseReceived(dir disk.Dir) error {
	if err := segment.Rename(dir, incomingExtension, logExtension); err != nil {
		return err
	}
	return dir.Sync()
}
