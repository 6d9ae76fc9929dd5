// Package shovel moves messages between queues and exchanges of this broker and of others.
package shovel

import (
	"encoding/json"
	"errors"
	"log/slog"

	"github.com/leveretmq/leveret/internal/broker"
)

// Component is the component of the vhost parameters that define shovels.
const Component = "shovel"

// Status is a shovel at one moment, as in RabbitMQ's /api/shovels.
type Status struct {
	Node      string `json:"node,omitempty"` // for the API to fill in
	Timestamp string `json:"timestamp"`
	Name      string `json:"name"`
	VHost     string `json:"vhost"`
	Type      string `json:"type"`
	State     string `json:"state"` // starting, running or terminated
	Reason    string `json:"reason,omitempty"`

	SrcURI       string `json:"src_uri,omitempty"`
	SrcQueue     string `json:"src_queue,omitempty"`
	SrcExchange  string `json:"src_exchange,omitempty"`
	DestURI      string `json:"dest_uri,omitempty"`
	DestQueue    string `json:"dest_queue,omitempty"`
	DestExchange string `json:"dest_exchange,omitempty"`
	Forwarded    uint64 `json:"forwarded"`
}

// Supervisor keeps a shovel running for each parameter.
type Supervisor struct{}

// Start runs the broker's shovels until Close.
func Start(*broker.Broker, *slog.Logger) *Supervisor { return &Supervisor{} }

// Close stops every shovel. It must come before the broker's Close.
func (*Supervisor) Close() {}

// Statuses describes the shovels, by vhost and name.
func (*Supervisor) Statuses() []Status { return nil }

// Restart reconnects a shovel, and reports whether there is one.
func (*Supervisor) Restart(vhost, name string) bool { return false }

// Validate says what is wrong with a shovel's parameter, whose Owner must be set.
func Validate(broker.Parameter) error { return errors.New("shovels are not available yet") }

// Redact returns a parameter's value without the passwords in its URIs.
func Redact(json.RawMessage) json.RawMessage { return json.RawMessage("{}") }
