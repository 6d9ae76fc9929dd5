package bench

import (
	"errors"
	"fmt"
	"slices"
)

// Pattern is what the clients of a workload do.
type Pattern string

// The patterns.
const (
	Stream          Pattern = "stream"           // publish and consume together
	Transactions    Pattern = "transactions"     // commit after each Window messages
	DeadLetter      Pattern = "dead-letter"      // messages expire in one queue and are consumed from another
	Requeue         Pattern = "requeue"          // nack each message once, then ack it
	Get             Pattern = "get"              // poll with basic.get
	RPC             Pattern = "rpc"              // consumers reply to each publisher's exclusive queue
	DirectRPC       Pattern = "direct-rpc"       // consumers reply through direct reply-to
	Backlog         Pattern = "backlog"          // publish Messages, and only then consume
	ConnectionChurn Pattern = "connection-churn" // open and close connections
	ChannelChurn    Pattern = "channel-churn"    // open and close channels
	QueueChurn      Pattern = "queue-churn"      // declare and delete queues
	MQTT            Pattern = "mqtt"             // each of Queues is a subscriber's session; Persistent is QoS 1 to sessions that are kept
)

func (p Pattern) isRPC() bool { return p == RPC || p == DirectRPC }

func (p Pattern) isChurn() bool { return p == ConnectionChurn || p == ChannelChurn || p == QueueChurn }

// Writes is how much a publisher hands to the socket at once.
type Writes string

// The write sizes. The zero value is WriteBatch.
const (
	WriteBatch   Writes = "batch" // as many messages as the window allows
	WriteMessage Writes = "message"
	WriteFrame   Writes = "frame"
)

// Limits on a workload.
const (
	maxClients    = 4096
	maxQueues     = 10_000
	maxStreams    = 4_000_000 // publishers times queues or consumers: the checker keeps state for each pair
	maxBodyBytes  = 128 << 20
	maxWindow     = 1_000_000
	maxPrefetch   = 1<<16 - 1
	maxBindings   = 100_000
	maxRate       = 10_000_000
	maxHeaders    = 100
	maxPriorities = 16
	maxMessages   = 1_000_000_000
)

// Workload describes a load. Every publisher and consumer has its own connection.
type Workload struct {
	Name        string         `json:"name"`
	Pattern     Pattern        `json:"pattern"`
	Publishers  int            `json:"publishers"` // or churning clients
	Consumers   int            `json:"consumers"`
	Queues      int            `json:"queues"`
	BodyBytes   int            `json:"body_bytes"`
	Window      int            `json:"window"`    // unconfirmed, uncommitted or unanswered messages a publisher; 0 is no confirms
	AckEvery    int            `json:"ack_every"` // 0 is automatic acknowledgement
	Prefetch    int            `json:"prefetch"`  // 0 is unlimited
	Persistent  bool           `json:"persistent"`
	Exchange    string         `json:"exchange,omitempty"` // the type; empty is the default exchange
	Bindings    int            `json:"bindings,omitempty"` // direct, topic and headers exchanges only
	Rate        int            `json:"rate,omitempty"`     // messages a second from all publishers together; 0 is unpaced
	Headers     int            `json:"headers,omitempty"`
	Priorities  int            `json:"priorities,omitempty"`
	Messages    int            `json:"messages,omitempty"`    // Backlog only
	InStream    bool           `json:"in_stream,omitempty"`   // Backlog only: the queues are of type stream
	DelayMillis int            `json:"delay_ms,omitempty"`    // each message waits this long in the exchange
	Deduplicate bool           `json:"deduplicate,omitempty"` // each message has a key of its own, which the queues check
	Writes      Writes         `json:"writes,omitempty"`
	QueueArgs   map[string]any `json:"queue_args,omitempty"`
}

// prefetchFor returns the number of bodies that make 4 MiB, between 16 and 1,000.
func prefetchFor(bodyBytes int) int {
	return min(max((4<<20)/max(bodyBytes, 1), 16), 1000)
}

func withDefaults(pattern Pattern, workloads []Workload) []Workload {
	for i := range workloads {
		w := &workloads[i]
		if w.Pattern == "" {
			w.Pattern = pattern
		}
		if w.AckEvery > 0 && w.Pattern != Get {
			w.Prefetch = prefetchFor(w.BodyBytes)
		}
	}
	return workloads
}

// MainWorkloads returns the workloads that run by default.
func MainWorkloads() []Workload {
	return withDefaults(Stream, []Workload{
		{Name: "confirm", Publishers: 1, Consumers: 1, Queues: 1, BodyBytes: 256, Window: 1000, AckEvery: 100, Persistent: true},
		{Name: "many-queues", Publishers: 16, Consumers: 16, Queues: 16, BodyBytes: 1 << 10, Window: 100, AckEvery: 1, Persistent: true},
		{Name: "confirm-each", Publishers: 64, Consumers: 4, Queues: 4, BodyBytes: 256, Window: 1, AckEvery: 1, Persistent: true},
		{Name: "confirm-one", Publishers: 1, Consumers: 1, Queues: 1, BodyBytes: 256, Window: 1, AckEvery: 1, Persistent: true},
		{Name: "transient", Publishers: 1, Consumers: 1, Queues: 1, BodyBytes: 16},
		{Name: "fanout", Publishers: 1, Consumers: 4, Queues: 20, BodyBytes: 1 << 10, Window: 500, AckEvery: 100, Persistent: true, Exchange: "fanout"},
		{Name: "topic", Publishers: 2, Consumers: 4, Queues: 100, BodyBytes: 256, Window: 1000, AckEvery: 100, Persistent: true, Exchange: "topic", Bindings: 10_000},
		{Name: "large", Publishers: 2, Consumers: 2, Queues: 2, BodyBytes: 256 << 10, Window: 16, AckEvery: 1, Persistent: true},
		{Name: "paced", Publishers: 1, Consumers: 1, Queues: 1, BodyBytes: 256, Window: 1000, AckEvery: 1, Persistent: true, Rate: 5000, Writes: WriteMessage},
		{Name: "everyday", Publishers: 40, Consumers: 40, Queues: 20, BodyBytes: 1 << 10, Window: 1, AckEvery: 1, Persistent: true, Rate: 2000},
	})
}

// FeatureWorkloads returns the workloads that each time one feature of a broker.
func FeatureWorkloads() []Workload {
	return withDefaults(Stream, []Workload{
		{Name: "transactions", Pattern: Transactions, Publishers: 4, Consumers: 1, Queues: 1, BodyBytes: 256, Window: 10, AckEvery: 100, Persistent: true},
		{Name: "priorities", Publishers: 1, Consumers: 1, Queues: 1, BodyBytes: 256, Window: 1000, AckEvery: 100, Persistent: true, Priorities: 10},
		{Name: "dead-letter", Pattern: DeadLetter, Publishers: 1, Consumers: 1, Queues: 1, BodyBytes: 256, Window: 1000, AckEvery: 100, Persistent: true},
		{Name: "requeue", Pattern: Requeue, Publishers: 1, Consumers: 1, Queues: 1, BodyBytes: 256, Window: 1000, AckEvery: 1, Persistent: true},
		{Name: "get", Pattern: Get, Publishers: 1, Consumers: 4, Queues: 1, BodyBytes: 256, Window: 1000, AckEvery: 1, Persistent: true},
		{Name: "rpc", Pattern: RPC, Publishers: 8, Consumers: 2, Queues: 1, BodyBytes: 256, Window: 1, AckEvery: 1},
		{Name: "rpc-direct", Pattern: DirectRPC, Publishers: 8, Consumers: 2, Queues: 1, BodyBytes: 256, Window: 1, AckEvery: 1},
		{Name: "connection-churn", Pattern: ConnectionChurn, Publishers: 4},
		{Name: "channel-churn", Pattern: ChannelChurn, Publishers: 4},
		{Name: "queue-churn", Pattern: QueueChurn, Publishers: 4},
	})
}

// ExtensionWorkloads returns the workloads that need what RabbitMQ has only with plugins.
func ExtensionWorkloads() []Workload {
	return withDefaults(Stream, []Workload{
		{Name: "delayed", Publishers: 1, Consumers: 1, Queues: 1, BodyBytes: 256, Window: 1000, AckEvery: 100, Persistent: true, Exchange: "direct", Bindings: 1, DelayMillis: 10},
		{Name: "dedup", Publishers: 1, Consumers: 1, Queues: 1, BodyBytes: 256, Window: 1000, AckEvery: 100, Persistent: true, Deduplicate: true},
	})
}

// BacklogWorkloads returns the workloads that fill a queue and then drain it.
func BacklogWorkloads() []Workload {
	return withDefaults(Backlog, []Workload{
		{Name: "backlog", Publishers: 1, Consumers: 1, Queues: 1, BodyBytes: 256, Window: 1000, AckEvery: 100, Messages: 1_000_000, Persistent: true},
		{Name: "backlog-transient", Publishers: 1, Consumers: 1, Queues: 1, BodyBytes: 256, Window: 1000, AckEvery: 100, Messages: 1_000_000},
		{Name: "stream", Publishers: 1, Consumers: 1, Queues: 1, BodyBytes: 256, Window: 1000, AckEvery: 100, Messages: 1_000_000, Persistent: true, InStream: true},
	})
}

// MQTTWorkloads returns the workloads for an mqtt:// broker.
func MQTTWorkloads() []Workload {
	return withDefaults(MQTT, []Workload{
		{Name: "pipe", Publishers: 1, Consumers: 1, Queues: 1, BodyBytes: 256, Window: 100, Persistent: true},
		{Name: "fleet", Publishers: 500, Consumers: 2, Queues: 2, BodyBytes: 64, Window: 1, Persistent: true},
		{Name: "broadcast", Publishers: 1, Consumers: 200, Queues: 200, BodyBytes: 64, Exchange: "fanout"},
	})
}

// copies returns how many deliveries one publish makes.
func (w *Workload) copies() int {
	if w.Exchange == "fanout" {
		return w.Queues
	}
	return 1
}

// confirms reports whether publishers use confirm mode.
func (w *Workload) confirms() bool {
	return w.Window > 0 && w.Pattern != Transactions && !w.Pattern.isRPC()
}

// priorityLevels returns how many separately ordered sources each publisher is.
func (w *Workload) priorityLevels() int { return max(w.Priorities, 1) }

func (w *Workload) routesByBinding() bool {
	return slices.Contains([]string{"direct", "topic", "headers"}, w.Exchange)
}

// holdBack returns the backlog, in queued copies, at which publishers wait for consumers.
func (w *Workload) holdBack() int {
	limit := min(100_000, (64<<20)/max(w.BodyBytes, 1))
	switch w.Pattern {
	case Backlog:
		limit = w.Messages * w.copies()
	case MQTT:
		// A long backlog in a session slows some brokers to a crawl.
		if w.Persistent {
			limit = min(limit, 1000)
		}
	case Get, Requeue:
		// These consume far more slowly than they publish; a long backlog would only take minutes to drain.
		limit = min(limit, 2*w.Window)
	}
	return max(limit, w.copies())
}

func (w *Workload) validate() error {
	type bound struct {
		name             string
		value, low, high int
	}
	bounds := []bound{{"publishers", w.Publishers, 1, maxClients}}
	if !w.Pattern.isChurn() {
		bounds = append(bounds, []bound{
			{"consumers", w.Consumers, 1, maxClients},
			{"queues", w.Queues, 1, maxQueues},
			{"publishers times queues or consumers", w.Publishers * w.priorityLevels() * max(w.Queues, w.Consumers), 1, maxStreams},
			{"body size", w.BodyBytes, 0, maxBodyBytes},
			{"window", w.Window, 0, maxWindow},
			{"prefetch", w.Prefetch, 0, maxPrefetch},
			{"ack-every", w.AckEvery, 0, maxPrefetch},
			{"rate", w.Rate, 0, maxRate},
			{"headers", w.Headers, 0, maxHeaders},
			{"priorities", w.Priorities, 0, maxPriorities},
		}...)
	}
	if w.routesByBinding() {
		bounds = append(bounds, bound{"bindings (one a queue at least)", w.Bindings, w.Queues, maxBindings})
	}
	if w.Pattern == Backlog {
		bounds = append(bounds, bound{"messages", w.Messages, 1, maxMessages})
	}
	for _, b := range bounds {
		if b.value < b.low || b.value > b.high {
			return fmt.Errorf("%s must be from %d to %d, not %d", b.name, b.low, b.high, b.value)
		}
	}
	_, setsType := w.QueueArgs[queueTypeArg]
	switch {
	case w.Bindings != 0 && !w.routesByBinding():
		return errors.New("bindings has no effect without a direct, topic or headers exchange")
	case w.Prefetch > 0 && w.AckEvery == 0:
		return errors.New("prefetch has no effect with automatic acknowledgement")
	case w.Prefetch > 0 && w.AckEvery > w.Prefetch:
		return fmt.Errorf("ack-every %d is never reached with a prefetch of %d", w.AckEvery, w.Prefetch)
	case w.DelayMillis != 0 && w.Exchange == "":
		return errors.New("a delay has no effect without an exchange")
	case w.InStream && (w.Pattern != Backlog || w.Queues > 1 || w.Consumers > 1):
		return errors.New("a stream is read as a backlog, from one queue by one consumer")
	case w.Pattern == MQTT && (w.Queues != w.Consumers || w.BodyBytes < stampBytes || w.Persistent != (w.Window > 0)):
		return errors.New("MQTT needs a queue for each consumer, a body of 16 bytes or more, and a window if and only if it is persistent")
	case setsType:
		return errors.New("set the queue type with queue-type in the broker's URL, not as a queue argument")
	}
	return nil
}

// share returns the queues that client i of n works on. Every queue gets a client, and every client a queue.
func share(i, n, queues int) []int {
	var mine []int
	for q := i % queues; q < queues; q += n {
		mine = append(mine, q)
		if n >= queues {
			break
		}
	}
	return mine
}
