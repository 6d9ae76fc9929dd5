package shovel

import (
	"fmt"
	"time"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/proto"
)

const (
	forwardHeader   = "x-shovelled"
	timestampHeader = "x-shovelled-timestamp"
)

func (s *shovel) Address(m *amqpclient.Message, p *amqpclient.Publication) (err error) {
	if s.publishTo.exchange != nil {
		p.Exchange = s.publishTo.exchange
	}
	if s.publishTo.key != nil {
		p.RoutingKey = s.publishTo.key
	}
	p.Mandatory = !s.dropUnroutable
	if s.leadsBack(p) {
		return fmt.Errorf("a message for exchange %q with key %q would come back to the source queue, and go round for ever", p.Exchange, p.RoutingKey)
	}
	if len(s.overrides) > 0 || s.forwardHeaders || s.timestampHeader {
		p.Properties, err = relay.EditProperties(p.Properties, s.edit)
	}
	if m.Original != nil {
		original := *m.Original // the message may be sent again
		fields := proto.PropertyFields{Headers: original.Headers}
		s.edit(&fields)
		original.Headers = fields.Headers
		p.Original = &original
	}
	return err
}

// keepsOriginals reports whether a message from AMQP 1.0 is moved as it came. Its properties cannot then be changed.
func (s *shovel) keepsOriginals() bool {
	return len(s.overrides) == 0 && s.relay.To.Address.Local()
}

func (s *shovel) edit(p *proto.PropertyFields) {
	for _, override := range s.overrides {
		override(p)
	}
	if s.forwardHeaders {
		p.Headers = relay.Prepend(p.Headers, forwardHeader, s.forwardEntry)
	}
	if s.timestampHeader {
		p.Headers = p.Headers.With(timestampHeader, proto.Int64(time.Now().Unix()))
	}
}

// describeForwarding returns the shovel's entry for the x-shovelled header.
func (s *shovel) describeForwarding() (entry proto.Table) {
	status := s.status()
	for _, field := range [][2]string{
		{"shovelled-by", s.relay.Broker.ClusterName()}, {"shovel-type", status.Type}, {"shovel-name", status.Name}, {"shovel-vhost", status.VHost},
		{"src-uri", status.SrcURI}, {"dest-uri", status.DestURI},
		{"src-queue", status.SrcQueue}, {"src-exchange", status.SrcExchange}, {"src-exchange-key", status.SrcExchangeKey},
		{"dest-queue", status.DestQueue}, {"dest-exchange", status.DestExchange}, {"dest-exchange-key", status.DestExchangeKey},
	} {
		if field[1] != "" {
			entry = entry.Append(field[0], proto.String(field[1]))
		}
	}
	return entry
}
