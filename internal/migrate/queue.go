package migrate

import (
	"encoding/json"
	"fmt"
)

const (
	// maxWindow and windowBytes bound the messages that have left the source and are not yet acknowledged there.
	maxWindow   = 1000
	windowBytes = 64 << 20

	quorumDeliveryLimit = 20
	// A queue with a lower limit than this is moved one message at a time.
	safeDeliveryLimit = 3

	queueColumns = "vhost,name,type,exclusive,auto_delete,arguments,effective_policy_definition,messages,message_bytes,consumers"
)

// queue is a queue at the source.
type queue struct {
	VHost, Name, Type string
	Exclusive         bool
	AutoDelete        bool `json:"auto_delete"`
	Arguments         object
	// Policy is an object, or an empty list from RabbitMQ 3.
	Policy              any `json:"effective_policy_definition"`
	Messages, Consumers int64
	Bytes               int64 `json:"message_bytes"`
}

func (q queue) String() string { return fmt.Sprintf("'%s' in vhost '%s'", q.Name, q.VHost) }

func (q queue) isStream() bool { return q.Type == "stream" }

// deliveryLimit returns the lowest limit that may apply.
func (q queue) deliveryLimit() (limit int64, limited bool) {
	policy, _ := q.Policy.(object)
	stated := false
	for _, value := range []any{q.Arguments["x-delivery-limit"], policy["delivery-limit"]} {
		number, _ := value.(json.Number)
		if n, err := number.Int64(); err == nil {
			if stated = true; n >= 0 && (!limited || n < limit) {
				limit, limited = n, true
			}
		}
	}
	if !stated && q.Type == "quorum" {
		return quorumDeliveryLimit, true
	}
	return limit, limited
}

// needsGet reports whether the queue must be read with basic.get. An auto-delete queue would vanish
// with a killed consumer, and under a low delivery limit so might that consumer's whole window.
func (q queue) needsGet() bool {
	limit, limited := q.deliveryLimit()
	return q.AutoDelete || (limited && limit < safeDeliveryLimit)
}

func (q queue) window() int {
	if q.Bytes == 0 {
		return maxWindow
	}
	return int(min(max(windowBytes*q.Messages/q.Bytes, 2), maxWindow))
}
