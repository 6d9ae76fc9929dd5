package federation

import (
	"cmp"

	"github.com/leveretmq/leveret/internal/relay"
)

// StatusError is the status of a link that has failed, and tries again.
const StatusError = "error"

// Status is a link at one moment, as in RabbitMQ's /api/federation-links. Its URI has no credentials.
type Status struct {
	Node     string `json:"node,omitempty"` // for the API to fill in
	ID       string `json:"id"`
	VHost    string `json:"vhost"`
	Type     string `json:"type"`
	Upstream string `json:"upstream"`
	URI      string `json:"uri"`

	Exchange         string `json:"exchange,omitempty"`
	UpstreamExchange string `json:"upstream_exchange,omitempty"`
	Queue            string `json:"queue,omitempty"`
	UpstreamQueue    string `json:"upstream_queue,omitempty"`
	ConsumerTag      string `json:"consumer_tag,omitempty"`

	// Status is starting, running, paused or error. A link that is running may be held up, as BlockedStatus says.
	Status        string `json:"status"`
	BlockedStatus string `json:"blocked_status,omitempty"`
	Error         string `json:"error,omitempty"`
	Timestamp     string `json:"timestamp"`
	Forwarded     uint64 `json:"forwarded"`
	Pending       int    `json:"pending"`
}

// Name returns that of the federated exchange or queue.
func (s *Status) Name() string { return cmp.Or(s.Exchange, s.Queue) }

// Down reports whether the link is neither connected nor about to be.
func (s *Status) Down() bool {
	return s.Status != relay.StateRunning && s.Status != relay.StateStarting
}

// status may be called by any goroutine.
func (l *link) status() Status {
	k, p := l.key, l.relay.Progress.Read()
	s := Status{
		ID: k.id(), VHost: k.vhost, Type: k.kind, Upstream: k.upstream,
		Status: p.State, BlockedStatus: p.BlockedStatus(), Error: p.Reason, Timestamp: p.Timestamp, Forwarded: p.Forwarded, Pending: p.Pending,
	}
	if address := l.address.Load(); address != nil {
		s.URI = address.Shown
	}
	if k.kind == typeExchange {
		s.Exchange, s.UpstreamExchange = k.name, k.upstreamName
	} else {
		s.Queue, s.UpstreamQueue, s.ConsumerTag = k.name, k.upstreamName, l.tag()
	}
	switch {
	case s.BlockedStatus != "":
		s.Status = relay.StateRunning
	case p.State == relay.StateTerminated:
		s.Status = StatusError
	}
	return s
}
