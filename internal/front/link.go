// Package front is what every way into the broker needs, whatever its protocol: logging in, running
// turns, holding replies until a commit, and answering for the memory that a connection holds.
//
// A network protocol has a [Link] for each connection. The HTTP API and shovels have a [Local].
package front

import (
	"crypto/tls"
	"net"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/refusal"
)

// Conn is what a front end needs of its connection. netpoll.Conn documents the methods.
type Conn interface {
	Output() []byte
	SetOutput([]byte)
	Full() bool
	Stalled() bool
	PauseReading()
	ResumeReading()
	Yield()
	Suspend()
	Close()
	Wake()
	WakeAfter(time.Duration)
	BytesIn() uint64
	BytesOut() uint64
	LocalAddr() net.Addr
	RemoteAddr() net.Addr
	TLS() *tls.ConnectionState
}

// Link joins a connection to its client of the broker. Only the connection's event loop may call it.
// Times are in milliseconds, on the broker's clock.
type Link struct {
	*broker.Client
	broker *broker.Broker
	conn   Conn

	inputBytes, outputBytes int  // what is charged for the connection's buffers
	throttled               bool // deliveries stopped early in this turn, for want of memory

	wantsPause bool // the protocol has set aside as much as it will
	paused     bool
	unheard    bool // it has gone unread at some time since its heartbeats were last counted

	timerAt    int64 // 0 while the connection's timer is not set
	checkAt    int64 // 0 while there is nothing to check
	heartbeats heartbeats
	stall      stall
}

// Open admits a network client. It fills in the addresses of the peer.
func Open(b *broker.Broker, conn Conn, identity broker.Identity, output broker.Output) (*Link, error) {
	if peer := identity.Peer; peer != nil {
		peer.Local, peer.Remote, peer.TLS, peer.Traffic = conn.LocalAddr(), conn.RemoteAddr(), conn.TLS(), conn
		if _, web := conn.(WebConn); web {
			peer.Protocol = "Web " + peer.Protocol
		}
	}
	client, err := b.Connect(identity, output, conn)
	if err != nil {
		return nil, err
	}
	return &Link{Client: client, broker: b, conn: conn}, nil
}

// Turn runs work as a turn of the client, and then accounts for the output that is left. It fails
// only if the turn does, and the client has then been kicked.
func (l *Link) Turn(work func()) error {
	l.throttled = false
	err := l.Client.Turn(func() error {
		work()
		return nil
	})
	l.chargeOutput()
	if l.throttled && !l.conn.Stalled() {
		l.conn.Wake() // the connection tells only of a Full output's draining
	}
	l.updatePause()
	if l.throttled || l.paused && !l.wantsPause {
		l.WakeBy(l.Now() + pollMillis)
	}
	return err
}

const (
	// pollMillis is how often a connection that waits for memory, or for its peer to read, looks again.
	pollMillis = 50
	// tightOutputBytes is how much output a connection may have pending while memory is short.
	tightOutputBytes = 8 << 10
	// freeInputBytes is how much of an unfinished packet any connection may hold without asking.
	freeInputBytes = 4 << 10
)

// Full is what the client's [broker.Output] answers.
func (l *Link) Full() bool {
	if l.conn.Full() {
		return true
	}
	l.throttled = l.Memory().Tight() && (l.conn.Stalled() || len(l.conn.Output()) >= tightOutputBytes)
	return l.throttled
}

// chargeOutput counts output that the peer is slow to read.
func (l *Link) chargeOutput() {
	const largeDeliveryBytes = 1 << 20 // the broker has let that through, and may have to for any message to move
	pending := 0
	if l.conn.Full() || l.conn.Stalled() {
		pending = len(l.conn.Output())
	}
	growth := pending - l.outputBytes
	switch {
	case growth == 0:
		return
	case growth >= largeDeliveryBytes || !l.conn.Stalled():
		l.Account().Charge(growth)
	case !l.Account().Reserve(growth):
		l.Kick(refusal.New(refusal.Exhausted, "the broker's memory limit is reached, and this connection does not read what it is sent"))
		return
	}
	l.outputBytes = pending
}

// HoldInput counts the input that the connection keeps because the protocol has not consumed it.
func (l *Link) HoldInput(bytes int) error {
	if bytes <= freeInputBytes {
		bytes = 0
	}
	switch growth := bytes - l.inputBytes; {
	case growth == 0:
	case l.paused || l.Spent(): // it is being slowed already
		l.Account().Charge(growth)
	case !l.Account().Reserve(growth):
		return refusal.New(refusal.Exhausted, "the broker's memory limit leaves no room for a half-sent frame; try again later")
	}
	l.inputBytes = bytes
	return nil
}

// MustYield reports whether the turn has done its share. The rest of the input is then offered
// again, after the loop's other connections have had theirs.
func (l *Link) MustYield() bool {
	if !l.Spent() {
		return false
	}
	l.Yield()
	return true
}

// Yield has the input that the protocol leaves offered again, after the loop's other connections have had their turns.
func (l *Link) Yield() {
	l.conn.Yield()
	l.unheard = true
}

// Postpone follows [broker.ErrLater], and has the input offered again when the connection is woken. It reports an alarm
// instead, for which the protocol pauses: nothing else may, because a pause loses what a client has sent just before it hangs up.
func (l *Link) Postpone() (blocked bool) {
	if l.HeldBack() != "" {
		return true
	}
	l.conn.Suspend()
	l.unheard = true
	l.WakeBy(l.Now() + pollMillis) // an alarm that has just ended may wake nobody
	return false
}

// TooMuchSetAside reports whether a connection must no longer be read, because of the input that it has set aside.
// One that an alarm has blocked may set aside more: the acks that would free disk space may be behind many publishes.
func (l *Link) TooMuchSetAside(bytes int, blocked bool) bool {
	const maxBytes, maxBytesWithAcksDue = 256 << 10, 64 << 20
	return bytes > maxBytes && (bytes > maxBytesWithAcksDue || !blocked || !l.Memory().Fits(0) || !l.AwaitsAnswers())
}

// Pause stops or resumes reading for a reason of the protocol's.
func (l *Link) Pause(paused bool) {
	l.wantsPause = paused
	l.updatePause()
}

// updatePause also leaves a peer unread while memory is short and it does not read its replies.
func (l *Link) updatePause() {
	paused := l.wantsPause || l.conn.Stalled() && l.conn.Full() && l.Memory().Tight() && l.Kicked() == nil
	switch {
	case paused == l.paused:
	case paused:
		l.conn.PauseReading()
	default:
		l.conn.ResumeReading()
	}
	l.paused, l.unheard = paused, l.unheard || paused
}

// Paused reports whether the connection is not being read.
func (l *Link) Paused() bool { return l.paused }

// WakeBy has the connection woken no later than at.
func (l *Link) WakeBy(at int64) {
	if now := l.Now(); l.timerAt <= now || at < l.timerAt {
		l.timerAt = at
		l.conn.WakeAfter(time.Duration(at-now) * time.Millisecond)
	}
}
