package shovel

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/proto"
)

// maxBackoff is where the wait between attempts stops doubling, unless reconnect-delay is longer.
const maxBackoff = 30 * time.Second

// shovel keeps one parameter's two ends connected.
type shovel struct {
	broker    *broker.Broker
	logger    *slog.Logger
	vhost     *broker.VHost
	parameter broker.Parameter
	stop      context.CancelFunc
	stopped   chan struct{}
	deleted   atomic.Bool // it has finished, and deleted its parameter
	board     board
	wake      signal

	// The rest belongs to the shovel's goroutine.
	*definition
	from, to  link
	window    window
	hop       proto.Table
	remaining int64         // messages to acknowledge before it is finished, if not negative
	backoff   time.Duration // the last wait between attempts; 0 after progress
	pause     time.Duration // likewise, before a refused message was sent again
}

// link is an end, if it is connected, and where it is.
type link struct {
	end
	address *address
	err     error // why a source gives no more
}

func (l *link) disconnect() {
	if l.end != nil {
		l.close()
	}
	l.end, l.err = nil, nil
}

// run returns when the shovel is stopped, has finished, or has failed and is not to reconnect.
func (s *shovel) run(ctx context.Context) {
	var err error
	if s.definition, err = parseDefinition(s.parameter); err != nil {
		s.report(err)
		return
	}
	s.window.memory, s.remaining = s.broker.Memory(), s.deleteAfter
	s.board.setRoute(s.definition, s.source.addresses[0], s.destination.addresses[0])
	defer s.dropSource()
	for ctx.Err() == nil {
		if err = s.connect(ctx); err == nil {
			connected := time.Now()
			if err = s.relay(ctx); time.Since(connected) > maxBackoff {
				s.backoff = 0
			}
		}
		s.to.disconnect()
		s.window.forgetDestination()
		if s.remaining == 0 && err == nil {
			s.dropSource()
			s.deleteParameter()
			return
		}
		if ctx.Err() != nil {
			return
		}
		if s.report(err); s.reconnectDelay == 0 {
			return
		}
		s.backOff(ctx)
	}
}

func (s *shovel) report(err error) {
	s.board.setState(StateTerminated, err.Error())
	s.logger.Warn("shovel failed", "error", err)
}

func (s *shovel) dropSource() {
	s.from.disconnect()
	s.window.forgetSource()
	s.board.count(0, 0, s.remaining)
}

// backOff waits before the next attempt. A source that works stays connected: that of a src-exchange
// shovel has a temporary queue, which would go with its messages.
func (s *shovel) backOff(ctx context.Context) {
	s.backoff = max(s.reconnectDelay, min(2*s.backoff, maxBackoff))
	over := time.After(s.backoff + rand.N(s.backoff/4))
	for {
		if s.from.end != nil && cmp.Or(s.from.err, s.from.poll(false).err) != nil {
			s.dropSource()
		}
		select {
		case <-s.wake:
		case <-over:
			return
		case <-ctx.Done():
			return
		}
	}
}

// connect starts with the destination, so that no message is taken before it has somewhere to go.
func (s *shovel) connect(ctx context.Context) (err error) {
	if s.to, err = s.dial(ctx, &s.destination, s.prepareDestination); err != nil {
		return fmt.Errorf("destination %w", err)
	}
	if s.from.end == nil {
		if s.from, err = s.dial(ctx, &s.source, s.prepareSource); err != nil {
			return fmt.Errorf("source %w", err)
		}
	}
	s.board.setRoute(s.definition, s.from.address, s.to.address)
	s.hop = s.describeHop()
	s.logger.Info("shovel connected", "from", s.from.address.shown, "to", s.to.address.shown)
	return nil
}

// dial uses the first of a side's addresses that works.
func (s *shovel) dial(ctx context.Context, side *side, prepare func(context.Context, end) error) (link, error) {
	var failures []string
	for _, a := range side.addresses {
		l := link{address: a}
		var err error
		if a.local() {
			l.end, err = connectLocal(s.broker, broker.Identity{User: s.parameter.Owner, VHost: a.vhost}, s.wake)
		} else {
			l.end, err = connectRemote(ctx, s.broker, a, s.parameter.Name, s.wake)
		}
		if err == nil {
			if err = prepare(ctx, l.end); err == nil {
				return l, nil
			}
		}
		l.disconnect()
		failures = append(failures, a.shown+": "+err.Error())
	}
	return link{}, errors.New(strings.Join(failures, "; "))
}

func (s *shovel) prepareDestination(ctx context.Context, e end) error {
	if s.destination.queue != "" {
		if _, err := s.destination.ensureQueue(ctx, e); err != nil {
			return err
		}
	}
	return e.selectConfirms(ctx)
}

func (s *shovel) prepareSource(ctx context.Context, e end) (err error) {
	queue, length := s.source.queue, 0
	if queue != "" {
		length, err = s.source.ensureQueue(ctx, e)
	} else if queue, err = e.declareQueue(ctx, "", nil); err == nil {
		err = e.bind(ctx, queue, string(s.source.exchange), string(s.source.key))
	}
	if err != nil {
		return err
	}
	if s.deleteAfter == queueLength {
		s.remaining = int64(length)
	}
	prefetch := s.prefetch
	if s.remaining == 0 {
		return nil
	} else if s.remaining > 0 && s.remaining < int64(prefetch) {
		prefetch = int(s.remaining)
	}
	return e.consume(ctx, queue, prefetch, s.consumerArguments)
}

// ensureQueue returns the length of the side's queue. One that exists is taken as it is, whatever its arguments.
func (s *side) ensureQueue(ctx context.Context, e end) (int, error) {
	length, err := e.findQueue(ctx, s.queue)
	if isNotFound(err) && !s.predeclared {
		_, err = e.declareQueue(ctx, s.queue, s.queueArguments)
	}
	return length, err
}

// deleteParameter ends a shovel that has moved its share, unless it has been redefined meanwhile.
func (s *shovel) deleteParameter() {
	err := s.broker.Administer(func(c *broker.Change) error {
		if c.VHost(s.vhost.Name()) == s.vhost && bytes.Equal(c.Parameter(s.vhost, Component, s.parameter.Name), s.parameter.Value) {
			c.DeleteParameter(s.vhost, Component, s.parameter.Name)
		}
		return nil
	})
	if err != nil {
		s.report(fmt.Errorf("it has finished, but could not be deleted: %w", err))
		return
	}
	s.deleted.Store(true)
	s.logger.Info("shovel finished")
}
