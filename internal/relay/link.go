package relay

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
)

// Link is an end, if it is connected, and its address.
type Link struct {
	End
	Address *Address
	err     error // why a source gives no more
}

// Connected reports whether there is an end.
func (l *Link) Connected() bool { return l.End != nil }

func (l *Link) disconnect() {
	if l.Connected() {
		l.Close()
	}
	l.End, l.err = nil, nil
}

// Dialer opens ends for one relay.
type Dialer struct {
	Broker *broker.Broker
	Logger *slog.Logger
	// Owner is the user whom a local end acts as, as in [broker.Parameter].
	Owner string
	// Service is what this broker calls a local end, and ConnectionName what another calls a remote one.
	Service, ConnectionName string
	Wake                    amqpclient.Signal
}

// Identity returns who a local end is.
func (d *Dialer) Identity(vhost string) broker.Identity {
	return broker.Identity{User: auth.FromOwner(d.Owner), VHost: vhost, Service: d.Service}
}

// Open connects to an address.
func (d *Dialer) Open(ctx context.Context, a *Address) (End, error) {
	if a.Local() {
		return connectLocal(d.Broker, d.Identity(a.VHost), d.Wake)
	}
	return connectRemote(ctx, a, d.ConnectionName, d.Broker.MaxMessageBytes(), d.Wake)
}

// dial uses the first address that can be reached and prepared.
func (d *Dialer) dial(ctx context.Context, addresses Addresses, prepare func(context.Context, Link) error) (Link, error) {
	var failures []string
	for _, a := range addresses {
		e, err := d.Open(ctx, a)
		l := Link{End: e, Address: a}
		if err == nil {
			err = prepare(ctx, l)
		}
		if err == nil {
			return l, nil
		}
		l.disconnect()
		failures = append(failures, a.Shown+": "+err.Error())
	}
	return Link{}, errors.New(strings.Join(failures, "; "))
}

// Release removes a queue that a relay has made at its source, after unbind has stopped its filling. One that still has
// messages is kept, unless discard says that nobody wants them. It returns false if ctx ended first.
func (d *Dialer) Release(ctx context.Context, source Addresses, queue string, discard bool, unbind func(context.Context, End) error) bool {
	l, err := d.dial(ctx, source, func(ctx context.Context, l Link) error {
		if err := unbind(ctx, l); err != nil && !IsNotFound(err) {
			return err
		}
		counts, err := l.FindQueue(ctx, queue)
		switch {
		case IsNotFound(err):
			return nil
		case err != nil:
			return err
		case counts != QueueCounts{} && !discard:
			d.Logger.Warn("a queue at the source is unbound but kept, since it has messages that were not moved", "queue", queue, "messages", counts.Ready)
			return nil
		}
		return l.DeleteQueue(ctx, queue)
	})
	l.disconnect()
	if ctx.Err() != nil {
		return false
	}
	goneWithVHost := source[0].Local() && d.Broker.VHost(source[0].VHost) == nil
	if err != nil && !goneWithVHost {
		d.Logger.Warn("a queue at the source could not be removed; delete it, or it keeps filling", "queue", queue, "error", err)
	}
	return true
}
