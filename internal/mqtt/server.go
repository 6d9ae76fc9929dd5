package mqtt

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/refusal"
)

// Server is what all of a broker's MQTT connections share, whichever listener they came by.
type Server struct {
	front.Options
	// RequireLogin refuses a client that has neither a login nor a certificate. Set it before the first connects.
	RequireLogin bool

	heldWillBytes atomic.Int64
	running       context.Context
	stop          context.CancelFunc

	mu    sync.Mutex
	seats map[seatKey]*seat // the latest of each
	wills sync.WaitGroup
}

// NewServer publishes the wills that are due from the broker's last run, and starts the delays of the others.
func NewServer(options front.Options) *Server {
	v := &Server{Options: options, seats: make(map[seatKey]*seat)}
	v.running, v.stop = context.WithCancel(context.Background())
	for _, vhost := range v.Broker.VHosts() {
		if err := v.restoreWills(vhost); err != nil {
			v.Logger.Error("the stored wills cannot be read", "vhost", vhost.Name(), "error", err)
		}
	}
	return v
}

type seatKey struct{ vhost, clientID string }

// seat is a connection's hold on a client identifier. It lasts until the connection has ended and its will
// is dealt with, so that the next connection's messages come after that. The server's lock guards it.
type seat struct {
	seatKey
	client     *broker.Client // nil once the connection has ended
	waker      broker.Waker
	prev, next *seat
	delayed    *delayedWill

	// willOnDisk says that this seat must see to the stored will. Only its connection uses it.
	willOnDisk bool
}

type delayedWill struct {
	*will
	timer *time.Timer // nil if it is due
}

// stop reports whether the will was still waiting.
func (d *delayedWill) stop() bool { return d.timer != nil && d.timer.Stop() }

func (d *delayedWill) hasten() {
	if d.stop() {
		d.timer.Reset(0)
		d.timer = nil
	}
}

var errTakenOver = refusal.New(refusal.Dismissed, "another connection has taken over the client identifier")

// occupy asks the connection that has an identifier to leave.
func (v *Server) occupy(key seatKey, client *broker.Client, waker broker.Waker) *seat {
	v.mu.Lock()
	defer v.mu.Unlock()
	s := &seat{seatKey: key, client: client, waker: waker, prev: v.seats[key]}
	if v.seats[key] = s; s.prev != nil {
		if s.prev.next = s; s.prev.client != nil {
			s.prev.client.Kick(errTakenOver)
		}
	}
	return s
}

// isFree reports whether all earlier connections are done. If not, the seat's is woken when that may be so.
// A will that is still delayed is dropped if the session is resumed, and otherwise published now.
func (v *Server) isFree(s *seat, resumes bool) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	for earlier := s.prev; earlier != nil; earlier = earlier.prev {
		switch d := earlier.delayed; {
		case d == nil:
		case !resumes:
			d.hasten()
		case d.stop():
			v.endWill(earlier)
			s.willOnDisk = true
		}
	}
	return s.prev == nil
}

// vacate follows the end of a connection. If it has left a will, that is published after a delay.
func (v *Server) vacate(s *seat, w *will, delaySeconds uint32) {
	if s == nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	s.client, s.waker = nil, nil
	if !s.willOnDisk || v.running.Err() != nil {
		v.unlink(s)
		return
	}
	w = cmp.Or(w, &will{})
	publish := func() {
		v.settle(s.seatKey, w)
		v.mu.Lock()
		defer v.mu.Unlock()
		v.endWill(s)
	}
	v.wills.Add(1)
	s.delayed = &delayedWill{w, time.AfterFunc(time.Duration(delaySeconds)*time.Second, publish)}
	if delaySeconds == 0 { // no later connection can take it back
		s.delayed.timer = nil
	}
	v.wakeLater(s)
}

func (v *Server) endWill(s *seat) {
	v.Broker.Memory().Charge(-s.delayed.bytes())
	v.unlink(s)
	v.wills.Done()
}

func (v *Server) unlink(s *seat) {
	v.wakeLater(s)
	if s.prev != nil {
		s.prev.next = s.next
	}
	switch {
	case s.next != nil:
		s.next.prev = s.prev
	case s.prev != nil:
		v.seats[s.seatKey] = s.prev
	default:
		delete(v.seats, s.seatKey)
	}
}

// wakeLater wakes the latest connection with a seat's identifier. Those between have been told to leave.
func (v *Server) wakeLater(s *seat) {
	if latest := v.seats[s.seatKey]; latest.waker != nil {
		latest.waker.Wake()
	}
}

// Stop leaves the wills that are delayed on disk, for the next start. Call it before the broker's shutdown.
func (v *Server) Stop() {
	v.mu.Lock()
	v.stop()
	for _, s := range v.seats {
		for ; s != nil; s = s.prev {
			if s.delayed != nil && s.delayed.stop() {
				v.endWill(s)
			}
		}
	}
	v.mu.Unlock()
	v.wills.Wait()
}
