package conversion

import (
	"net/url"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/amqp10/peer"
	"github.com/leveretmq/leveret/test/brokertest"
)

// link is an AMQP 1.0 connection with one link, which handles a message at a time.
type link struct {
	*peer.Peer
	stage *stage
}

func (s *stage) dial() link {
	parsed, err := url.Parse(s.url)
	brokertest.Must(s.t, err)
	return link{peer.Dial(s.t, parsed.Host).Start("guest", "guest"), s}
}

func (s *stage) senderTo(address string) link {
	l := s.dial()
	l.To(0, address)
	return l
}

func (s *stage) sender(queue string) link { return s.senderTo("/queues/" + queue) }

// receiver takes the entries of a filter set.
func (s *stage) receiver(queue string, filters ...[]byte) link {
	l, source := s.dial(), amqp10.Terminus{Address: "/queues/" + queue}
	if len(filters) > 0 {
		source.Filter = amqp10.Encoded(pairs(filters...))
	}
	l.Attach(peer.Receiver(0, source))
	return l
}

// next passes over flows.
func (l link) next() peer.Frame {
	f := l.Next()
	for strings.HasPrefix(f.Text, "flow") {
		f = l.Next()
	}
	return f
}

// try returns what the broker answers to a message.
func (l link) try(sections ...[]byte) string {
	l.Write(l.Transfers(0, false, slices.Concat(sections...)))
	return l.next().Text
}

func (l link) send(sections ...[]byte) {
	l.stage.t.Helper()
	if answer := l.try(sections...); !strings.HasPrefix(answer, "accepted") {
		l.stage.t.Fatalf("got %q for %q", answer, sections)
	}
}

// receive asks for one message, and gives it an outcome.
func (l link) receive(outcome amqp10.Value) amqp10.Sections {
	l.Flow(amqp10.FlowFrame{HasHandle: true, LinkCredit: 1})
	f := l.next()
	var transfer amqp10.TransferFrame
	brokertest.Equal(l.stage.t, f.Performative.Descriptor(), amqp10.Transfer)
	brokertest.Must(l.stage.t, transfer.Read(f.Performative))
	l.Settle(transfer.DeliveryID, transfer.DeliveryID, outcome)
	return f.Message
}

// leave ends the session, by when the broker has read every outcome.
func (l link) leave() {
	l.Write(amqp10.AppendEnd(nil, 0, nil))
	brokertest.Equal(l.stage.t, l.next().Text, "end")
}
