package front

import (
	"time"

	"github.com/leveretmq/leveret/internal/broker"
)

// Wait is what a reply is held for. It reports whether that is over; if not, the connection is woken when it may be.
type Wait func() (over bool, err error)

// UntilSafe returns what the reply to the last operations must wait for, or nil: their effects are
// complete, and on disk.
func (l *Link) UntilSafe() Wait {
	barrier := l.Barrier()
	if barrier == 0 && !l.Busy() {
		return nil
	}
	return func() (bool, error) { return l.Committed(barrier) }
}

// UntilConfirmed waits until a channel has been sent all the confirms that it is owed.
func (l *Link) UntilConfirmed(ch *broker.Channel) Wait {
	return func() (bool, error) {
		err := l.Flush()
		return !l.Busy() && !ch.Unconfirmed(), err
	}
}

// After waits for a time.
func (l *Link) After(delay time.Duration) Wait {
	end := time.Now().Add(delay)
	time.AfterFunc(delay, l.conn.Wake)
	return func() (bool, error) { return !time.Now().Before(end), nil }
}
