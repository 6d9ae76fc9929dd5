package amqp10

import (
	"slices"
	"strconv"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/filter"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/proto"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

// The capabilities of dynamic termini.
const (
	temporaryQueue = "temporary-queue"
	volatileQueue  = "rabbitmq:volatile-queue" // direct reply-to

	dynamicPrefix = "amq.dyn-"
)

var (
	outcomes           = []string{"amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"}
	streamCapabilities = []string{"AMQP_FILTEX_PROP_V1_0", "AMQP_FILTEX_SQL_V1_0"}
)

func checkOutcomes(wanted []string) error {
	for _, outcome := range wanted {
		if !slices.Contains(outcomes, outcome) {
			return conditionf(notImplemented, "Outcomes not supported: %s", outcome)
		}
	}
	return nil
}

// dynamicTerminus describes a queue that has been made for a link.
func dynamicTerminus(queue, capability string) wire.Terminus {
	encoded, properties := wire.OpenMap(nil)
	encoded = append(wire.AppendDescriptor(wire.AppendSymbol(encoded, "lifetime-policy"), wire.DeleteOnClose), byte(wire.CodeList0))
	encoded = wire.AppendSymbols(wire.AppendSymbol(encoded, "supported-dist-modes"), "move")
	return wire.Terminus{
		Address: queuesPrefix + escape(queue), ExpiryPolicy: wire.Symbol([]byte("link-detach")), Dynamic: true,
		NodeProperties: wire.Encoded(properties.Close(encoded, 4)), DistributionMode: wire.Symbol([]byte("move")), Capabilities: []string{capability},
	}
}

// openSource starts the consumer of a link that sends to the client.
func (a *attachment) openSource() (err error) {
	if a.sendMode = a.theirs.SendMode; a.sendMode == wire.SendMixed {
		a.sendMode = wire.SendUnsettled
	}
	a.maxBytes, a.address = a.theirs.MaxMessageSize, a.source.Address
	a.ours.SendMode, a.ours.ReceiveMode, a.ours.MaxMessageSize = a.sendMode, a.theirs.ReceiveMode, a.maxBytes
	if a.address == managementAddress {
		return a.openManagement()
	}
	spec := broker.ConsumerSpec{Tag: strconv.Itoa(int(a.handle)), NoAck: a.sendMode == wire.SendSettled, AMQP10: true}
	if spec.Queue, err = a.sourceQueue(); err != nil {
		return err
	}
	if priority, ok := a.theirs.Properties.Get("rabbitmq:priority").Int(); ok {
		spec.Arguments = spec.Arguments.Append("x-priority", proto.Int64(priority))
	}
	if q := a.session.connection.vhost.Queue(spec.Queue); q != nil && q.Type() == "stream" {
		a.filter, a.ours.OfferedCapabilities = applyFilters(&spec, a.source.Filter), streamCapabilities
	} else if a.source.DistributionMode.Is("copy") && a.temporary == "" && spec.Queue != broker.DirectReplyTo {
		return conditionf(notImplemented, "Attach refused: only a stream has the distribution mode 'copy'; browsing queue '%s' would remove its messages", spec.Queue)
	}
	if a.consumer, err = a.session.core.ConsumeMetered(spec); err != nil {
		return err
	}

	ours := a.source
	if spec.Queue == broker.DirectReplyTo {
		ours = dynamicTerminus(a.consumer.QueueName(), volatileQueue)
	} else if a.source.Dynamic {
		ours = dynamicTerminus(spec.Queue, temporaryQueue)
	}
	if len(ours.Outcomes) == 0 {
		ours.Outcomes = outcomes
	}
	ours.Filter, ours.DefaultOutcome = a.filter, wire.OutcomeReleased
	a.address, a.ours.Source = ours.Address, ours.As(wire.Source)
	return nil
}

// sourceQueue returns the queue that the link reads. It makes and binds one, if the source calls for that.
func (a *attachment) sourceQueue() (string, error) {
	switch {
	case a.source.Dynamic && slices.Contains(a.source.Capabilities, volatileQueue):
		if a.sendMode != wire.SendSettled {
			return "", conditionf(notImplemented, "Dynamic source not supported: a link to a volatile queue must have the sender settle mode 'settled'")
		}
		return broker.DirectReplyTo, nil
	case a.source.Dynamic:
		err := a.declareTemporary(dynamicPrefix)
		return a.temporary, err
	case !a.source.HasAddress:
		return "", conditionf(invalidField, "Attach refused: a receiver needs a source with an address")
	}
	from, err := parseEitherAddress(a.address)
	switch {
	case err != nil:
		return "", err
	case from.isQueue && string(from.key) != broker.DirectReplyTo:
		return string(from.key), a.findQueue(from, a.source.Durable != 0)
	case len(from.exchange) == 0 || !from.old:
		return "", conditionf(invalidField, "Attach refused: bad source address %.200q; use /queues/NAME, percent-encoded", a.address)
	}
	client := a.session.connection.client
	if err := client.FindExchange(string(from.exchange)); err != nil {
		return "", err
	}
	if err := a.declareTemporary(""); err != nil {
		return "", err
	}
	return a.temporary, client.Bind(broker.BindingSpec{Source: string(from.exchange), Destination: a.temporary, RoutingKey: string(from.key)})
}

// applyFilters gives a stream's consumer the filters that are understood, and returns those. That is how the client learns of the rest.
func applyFilters(spec *broker.ConsumerSpec, wanted wire.Value) (applied wire.Value) {
	if wanted.IsNull() {
		return wanted
	}
	var expressions filter.Set
	encoded, set := wire.OpenMap(nil)
	count := 0
	for name, value := range wanted.Pairs() {
		if argument, v, ok := streamArgument(name, value); ok {
			spec.Arguments = spec.Arguments.With(argument, v)
		} else if known, err := expressions.Add(value); !known || err != nil {
			continue
		}
		encoded, count = wire.AppendValue(wire.AppendValue(encoded, name), value), count+2
	}
	if !expressions.Empty() {
		spec.Filter = expressions.Matches
	}
	return wire.Encoded(set.Close(encoded, count))
}

// streamArgument returns the consumer argument that a filter stands for. Some clients give its type only as its name.
func streamArgument(name, value wire.Value) (argument string, v proto.Value, ok bool) {
	if value.Described() {
		name = value.DescriptorValue()
	}
	v, ok = message.FieldOf(value.Plain())
	switch kind := value.Kind(); {
	case name.Is("rabbitmq:stream-offset-spec"):
		if offset, isNumber := value.Int(); isNumber {
			return "x-stream-offset", proto.Int64(offset), offset >= 0
		}
		return "x-stream-offset", v, ok && (kind == wire.KindTimestamp || kind == wire.KindString || kind == wire.KindSymbol)
	case name.Is("rabbitmq:stream-filter"):
		return "x-stream-filter", v, ok && (kind == wire.KindList || kind == wire.KindArray || kind == wire.KindString)
	case name.Is("rabbitmq:stream-match-unfiltered"):
		return "x-stream-match-unfiltered", v, ok && kind == wire.KindBool
	}
	return "", v, false
}
