package shovel

import "github.com/leveretmq/leveret/internal/relay"

// Status is a shovel at one moment, as in RabbitMQ's /api/shovels. Its URIs have no credentials.
type Status struct {
	Node          string `json:"node,omitempty"` // for the API to fill in
	Timestamp     string `json:"timestamp"`      // when the state last changed, in UTC
	Name          string `json:"name"`
	VHost         string `json:"vhost"`
	Type          string `json:"type"`
	State         string `json:"state"`
	BlockedStatus string `json:"blocked_status,omitempty"`
	Reason        string `json:"reason,omitempty"`

	SrcProtocol     string `json:"src_protocol,omitempty"`
	SrcURI          string `json:"src_uri,omitempty"`
	SrcQueue        string `json:"src_queue,omitempty"`
	SrcExchange     string `json:"src_exchange,omitempty"`
	SrcExchangeKey  string `json:"src_exchange_key,omitempty"`
	DestProtocol    string `json:"dest_protocol,omitempty"`
	DestURI         string `json:"dest_uri,omitempty"`
	DestQueue       string `json:"dest_queue,omitempty"`
	DestExchange    string `json:"dest_exchange,omitempty"`
	DestExchangeKey string `json:"dest_exchange_key,omitempty"`

	// SrcExchangeQueue is the queue that the shovel reads SrcExchange through.
	SrcExchangeQueue string `json:"src_exchange_queue,omitempty"`
	// These say that a queue did not exist, so that the shovel declared it. Its name may be misspelt.
	SrcQueueCreated  bool `json:"src_queue_created,omitempty"`
	DestQueueCreated bool `json:"dest_queue_created,omitempty"`

	// Forwarded counts the messages that were confirmed and then acknowledged.
	Forwarded uint64 `json:"forwarded"`
	// Pending counts those taken from the source and not yet acknowledged.
	Pending int `json:"pending"`
	// Remaining is how many are left before the shovel deletes itself, or "unlimited".
	Remaining any `json:"remaining"`
	// RemainingUnacked is the same, since a message counts as moved only once it is acknowledged.
	RemainingUnacked any `json:"remaining_unacked"`
}

// status may be called by any goroutine.
func (s *shovel) status() Status {
	p := s.relay.Progress.Read()
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.shown
	status.State, status.BlockedStatus, status.Reason, status.Timestamp = p.State, p.BlockedStatus(), p.Reason, p.Timestamp
	status.Forwarded, status.Pending, status.Remaining = p.Forwarded, p.Pending, p.Remaining
	if p.Remaining < 0 {
		status.Remaining = "unlimited"
	}
	status.RemainingUnacked = status.Remaining
	return status
}

func (s *shovel) show(change func(*Status)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.shown)
}

func (s *shovel) showRoute(from, to *relay.Address) {
	s.show(func(status *Status) {
		status.SrcProtocol, status.SrcURI, status.SrcQueue = s.source.protocol, from.Shown, s.source.queue
		status.SrcExchange, status.SrcExchangeKey = string(s.source.exchange), string(s.source.key)
		status.DestProtocol, status.DestURI, status.DestQueue = s.destination.protocol, to.Shown, s.destination.queue
		status.DestExchange, status.DestExchangeKey = string(s.destination.exchange), string(s.destination.key)
	})
}
