package ctl

import (
	"fmt"
	"net/http"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

type topologyCommands struct {
	ListQueues    listQueues    `cmd:"" name:"list_queues" help:"List queues and streams."`
	ListExchanges listExchanges `cmd:"" name:"list_exchanges" help:"List exchanges."`
	ListBindings  listBindings  `cmd:"" name:"list_bindings" help:"List bindings."`
	UpdateQueue   updateQueue   `cmd:"" name:"update_queue" help:"Change a queue's arguments, keeping its messages and consumers."`
	PurgeQueue    purgeQueue    `cmd:"" name:"purge_queue" help:"Remove a queue's messages, except those that consumers hold."`
	DeleteQueue   deleteQueue   `cmd:"" name:"delete_queue" help:"Delete a queue."`
}

var queueTable = table{
	defaults: "name messages",
	others: `type state durable auto_delete exclusive arguments policy operator_policy effective_policy_definition
		owner_pid=owner_pid_details.name exclusive_consumer_tag messages_ready messages_unacknowledged messages_waiting
		message_bytes message_bytes_ready message_bytes_unacknowledged consumers consumer_capacity consumer_utilisation
		single_active_consumer_tag delivery_limit leader members online idle_since head_message_timestamp head_message_age drain_time
		publish_rate=message_stats.publish_details.rate ack_rate=message_stats.ack_details.rate`,
}

var bindingTable = table{
	defaults: "source_name=source source_kind destination_name=destination destination_kind=destination_type routing_key arguments",
}

type listing struct {
	inVHost
	columnChoice
}

type listQueues struct{ listing }

func (c *listQueues) Run(s *session) error {
	s.inform("Timeout: %.1f seconds ...", s.timeout().Seconds())
	s.inform("Listing queues for vhost %s ...", c.VHost)
	return s.listIn(c.VHost, queueTable, management.Path("queues", c.VHost), c.Columns)
}

type listExchanges struct{ listing }

func (c *listExchanges) Run(s *session) error {
	s.inform("Listing exchanges for vhost %s ...", c.VHost)
	columns := table{defaults: "name type", others: "durable auto_delete internal arguments policy messages_delayed"}
	return s.listIn(c.VHost, columns, management.Path("exchanges", c.VHost), c.Columns)
}

type listBindings struct{ listing }

func (c *listBindings) Run(s *session) error {
	s.inform("Listing bindings for vhost %s...", c.VHost)
	return noSuchVHost(s.listSome(bindingTable, management.Path("bindings", c.VHost), c.Columns, func(binding object) bool {
		binding["source_kind"] = "exchange"
		return true
	}), c.VHost)
}

// onQueue is the arguments of a command about one queue.
type onQueue struct {
	inVHost
	Queue string `arg:""`
}

func (q *onQueue) path() string { return management.Path("queues", q.VHost, q.Queue) }

func (q *onQueue) String() string { return fmt.Sprintf("queue '%s' in vhost '%s'", q.Queue, q.VHost) }

func (q *onQueue) named(err error) error { return ifMissing(err, exitData, "There is no %s", q) }

type updateQueue struct {
	onQueue
	Arguments string `arg:"" help:"A JSON object of the arguments to change; null removes one."`
}

func (c *updateQueue) Run(s *session) error {
	s.inform("Updating %s ...", c)
	var arguments object
	if err := parseJSON("arguments object", c.Arguments, &arguments); err != nil {
		return err
	}
	return c.named(s.api.Do(s.ctx, http.MethodPatch, c.path(), object{"arguments": arguments}, nil))
}

type purgeQueue struct{ onQueue }

func (c *purgeQueue) Run(s *session) error {
	s.inform("Purging %s ...", c)
	return c.named(s.api.Delete(s.ctx, c.path()+"/contents"))
}

type deleteQueue struct {
	onQueue
	IfEmpty  bool `short:"e" help:"Only if it has no messages."`
	IfUnused bool `short:"u" help:"Only if it has no consumers."`
}

func (c *deleteQueue) Run(s *session) error {
	s.inform("Deleting queue '%s' on vhost '%s' ...", c.Queue, c.VHost)
	var queue struct {
		Ready int64 `json:"messages_ready"`
	}
	if err := s.api.Get(s.ctx, c.path(), &queue); err != nil {
		return ifMissing(err, exitUsage, "No such queue was found")
	}
	if err := s.api.Delete(s.ctx, fmt.Sprintf("%s?if-empty=%t&if-unused=%t", c.path(), c.IfEmpty, c.IfUnused)); err != nil {
		return c.named(err)
	}
	return s.printMessage("Queue was successfully deleted with %d ready messages", queue.Ready)
}
