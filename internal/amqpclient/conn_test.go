package amqpclient_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

const maxBodyBytes = 1 << 20

// properties has a header of a type that amqp091-go cannot carry.
var properties = (&proto.PropertyFields{
	Flags: proto.FlagHeaders, Headers: proto.Table{}.Append("unsigned", proto.Value{Kind: proto.KindUint16, Data: []byte{1, 2}}),
}).Append(nil)

func configFor(address string) amqpclient.Config {
	return amqpclient.Config{Address: address, VHost: "/", User: "guest", Password: "guest", MaxBodyBytes: maxBodyBytes, Timeout: brokertest.Patience}
}

// fill connects to a new broker, and publishes bodies of the given sizes to the queue "q".
func fill(t *testing.T, sizes ...int) *amqpclient.Conn {
	t.Parallel()
	c, err := amqpclient.Dial(t.Context(), configFor(brokertest.Start(t).AMQPAddr))
	brokertest.Must(t, err)
	t.Cleanup(func() { _ = c.Close(t.Context()) })
	brokertest.Must(t,
		c.Call(t.Context(), &proto.QueueDeclare{Queue: "q", Durable: true}, &proto.QueueDeclareOk{}),
		c.Call(t.Context(), &proto.ConfirmSelect{}, &proto.ConfirmSelectOk{}))
	for i, size := range sizes {
		c.Publish(amqpclient.Publication{RoutingKey: []byte("q"), Properties: properties, Body: make([]byte, size)})
		if answer := await(t, c).Answers[0]; answer.Tag != uint64(i+1) || answer.Refused {
			t.Fatalf("publish %d got %+v", i+1, answer)
		}
	}
	return c
}

func await(t *testing.T, c *amqpclient.Conn) amqpclient.Events {
	for {
		if e := c.Poll(true); len(e.Messages)+len(e.Answers) > 0 || e.Err != nil {
			return e
		}
		brokertest.Receive(t, c.Ready())
	}
}

func TestGetReturnsMessagesIntactAndThenNone(t *testing.T) {
	c := fill(t, 0, maxBodyBytes)
	for _, size := range []int{0, maxBodyBytes} {
		m, err := c.Get(t.Context(), "q")
		brokertest.Must(t, err)
		if len(m.Body) != size || string(m.RoutingKey) != "q" || !bytes.Equal(m.Properties, properties) {
			t.Errorf("got %d bytes for %q with properties %x", len(m.Body), m.RoutingKey, m.Properties)
		}
		c.AckUpTo(m.Tag)
	}
	if m, err := c.Get(t.Context(), "q"); m != nil || err != nil {
		t.Errorf("an empty queue gave %v, %v", m, err)
	}
	brokertest.Must(t, c.Close(t.Context()))
}

func TestOversizedMessageFailsOnlyTheChannel(t *testing.T) {
	c := fill(t, maxBodyBytes+1)
	if _, err := c.Get(t.Context(), "q"); !errors.Is(err, amqpclient.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	brokertest.Must(t, c.Close(t.Context()))
}

func TestReturnComesBeforeItsAck(t *testing.T) {
	c := fill(t)
	c.Publish(amqpclient.Publication{RoutingKey: []byte("nowhere"), Properties: properties, Body: []byte("back"), Mandatory: true})
	var answers []amqpclient.Answer
	for len(answers) < 2 {
		events := await(t, c)
		brokertest.Must(t, events.Err)
		answers = append(answers, events.Answers...)
	}
	if m := answers[0].Returned; m == nil || string(m.Body) != "back" || answers[1].Tag != 1 {
		t.Errorf("got %+v", answers)
	}
}

func TestRefusalClosesTheChannelUntilItIsReopened(t *testing.T) {
	c := fill(t, 1)
	var ok proto.QueueDeclareOk
	for _, queue := range []string{"missing", "q"} {
		if err := c.Call(t.Context(), &proto.QueueDeclare{Queue: queue, Passive: true}, &ok); !amqpclient.HasCode(err, proto.NotFound) {
			t.Errorf("%s: got %v", queue, err)
		}
	}
	brokertest.Must(t, c.Reopen(t.Context()), c.Call(t.Context(), &proto.QueueDeclare{Queue: "q", Passive: true}, &ok), c.Poll(true).Err)
	if ok.MessageCount != 1 {
		t.Errorf("got %+v", ok)
	}
}

func TestCallIsAnsweredBehindDeliveriesThatWereNotPolled(t *testing.T) {
	c := fill(t, maxBodyBytes, maxBodyBytes, maxBodyBytes, maxBodyBytes)
	tag, err := c.Consume(t.Context(), &proto.BasicConsume{Queue: "q"}, 0)
	brokertest.Must(t, err)
	first := await(t, c).Messages[0]
	brokertest.Must(t, c.Call(t.Context(), &proto.BasicCancel{ConsumerTag: tag}, &proto.BasicCancelOk{}))
	if first.Tag != 1 {
		t.Errorf("the first delivery has tag %d", first.Tag)
	}
}

func TestHeartbeatsAreSentAndASilentBrokerIsGivenUp(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	brokertest.Must(t, err)
	defer listener.Close()
	heard := make(chan []byte, 1)
	go func() {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		defer socket.Close()
		// Each reply waits for the end of its request.
		var input []byte
		for _, step := range []struct {
			after string
			reply proto.Method
		}{
			{proto.Header, &proto.ConnectionStart{Mechanisms: "PLAIN"}},
			{"en_US", &proto.ConnectionTune{Heartbeat: 1}},
			{string(amqpclient.AppendMethod(nil, &proto.ConnectionOpen{VirtualHost: "/"})), &proto.ConnectionOpenOk{}},
			{string(amqpclient.AppendMethod(nil, &proto.ChannelOpen{})), &proto.ChannelOpenOk{}},
			{string(proto.AppendHeartbeat(nil)), nil},
		} {
			for b := make([]byte, 1); !bytes.HasSuffix(input, []byte(step.after)); input = append(input, b...) {
				if _, err := socket.Read(b); err != nil {
					return
				}
			}
			if step.reply != nil {
				_, _ = socket.Write(amqpclient.AppendMethod(nil, step.reply))
			}
		}
		heard <- input
		_, _ = io.Copy(io.Discard, socket)
	}()
	config := configFor(listener.Addr().String())
	config.Heartbeat = time.Minute
	c, err := amqpclient.Dial(t.Context(), config)
	brokertest.Must(t, err)
	defer c.Close(t.Context()) //nolint:errcheck // it has failed by then
	brokertest.Receive(t, heard)
	if err := await(t, c).Err; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
