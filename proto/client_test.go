package proto

import (
	"io"
	"net"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"
)

var everyProperty = PropertyFields{
	Flags:           allProperties &^ FlagClusterID, // which amqp091-go cannot send
	ContentType:     []byte("text/plain"),
	ContentEncoding: []byte("gzip"),
	Headers:         Table{}.Append("trace", String("abc")),
	DeliveryMode:    2,
	Priority:        5,
	CorrelationID:   []byte("correlation"),
	ReplyTo:         []byte("replies"),
	Expiration:      []byte("60000"),
	MessageID:       []byte("message"),
	Timestamp:       1700000000,
	Type:            []byte("order"),
	UserID:          []byte("guest"),
	AppID:           []byte("shop"),
}

// scriptedServer plays the broker's side of a conversation.
type scriptedServer struct {
	t       *testing.T
	conn    net.Conn
	unread  []byte
	channel uint16 // of the last frame read
}

func (s *scriptedServer) payload() []byte {
	for {
		f, size, err := ParseFrame(s.unread, MinFrameBytes)
		succeeds(s.t, err)
		if size > 0 {
			s.unread, s.channel = s.unread[size:], f.Channel
			return f.Payload
		}
		chunk := make([]byte, MinFrameBytes)
		n, err := s.conn.Read(chunk)
		succeeds(s.t, err)
		s.unread = append(s.unread, chunk[:n]...)
	}
}

func (s *scriptedServer) write(wire []byte) {
	_, err := s.conn.Write(wire)
	succeeds(s.t, err)
}

func (s *scriptedServer) expect(want Method, replies ...Method) {
	s.t.Helper()
	equal(s.t, parseMethod(s.t, s.payload()), want)
	for _, reply := range replies {
		s.write(reply.Append(nil, s.channel))
	}
}

func TestConversationWithAnIndependentClient(t *testing.T) {
	serverEnd, clientEnd := net.Pipe()
	defer serverEnd.Close()
	succeeds(t, serverEnd.SetDeadline(time.Now().Add(time.Minute)))
	var client errgroup.Group
	var delivery amqp.Delivery
	client.Go(func() (err error) {
		delivery, err = publishAndConsume(clientEnd)
		return err
	})

	s := scriptedServer{t: t, conn: serverEnd}
	header := make([]byte, len(Header))
	_, err := io.ReadFull(serverEnd, header)
	succeeds(t, err)
	equal(t, string(header), Header)
	s.write((&ConnectionStart{VersionMinor: 9, Mechanisms: "PLAIN", Locales: "en_US"}).Append(nil, 0))
	equal(t, parseMethod(t, s.payload()).(*ConnectionStartOk).Response, "\x00guest\x00secret")
	s.write((&ConnectionTune{ChannelMax: 8, FrameMax: MinFrameBytes}).Append(nil, 0))
	s.expect(&ConnectionTuneOk{ChannelMax: 8, FrameMax: MinFrameBytes})
	s.expect(&ConnectionOpen{VirtualHost: "shop"}, &ConnectionOpenOk{})
	s.expect(&ChannelOpen{}, &ChannelOpenOk{})
	s.expect(&ExchangeDeclare{Exchange: "e", Type: "topic", Durable: true, Internal: true}, &ExchangeDeclareOk{})

	values := Array{}.Append(Bool(true)).Append(Value{KindInt8, []byte{0xff}}).Append(Value{KindInt16, []byte{1, 2}}).
		Append(Int32(3)).Append(Int64(4)).Append(Float64(1.5)).Append(Value{KindDecimal, []byte{2, 0, 0, 0, 5}}).
		Append(Bytes([]byte{6})).Append(Timestamp(7)).Append(Void()).Append(TableValue(everyProperty.Headers))
	s.expect(&QueueDeclare{Queue: "q", Exclusive: true, Arguments: Table{}.Append("k", ArrayValue(values))},
		&QueueDeclareOk{Queue: "q"})
	s.expect(&BasicConsume{Queue: "q", ConsumerTag: "c", NoAck: true}, &BasicConsumeOk{"c"})

	s.expect(&BasicPublish{Exchange: []byte("e"), RoutingKey: []byte("key"), Mandatory: true})
	_, bodyBytes, raw, err := ParseContentHeader(s.payload())
	succeeds(t, err)
	var p Properties
	succeeds(t, p.Parse(raw))
	equal(t, p.Fields(), everyProperty)
	var body []byte
	for uint64(len(body)) < bodyBytes {
		body = append(body, s.payload()...)
	}

	deliver := BasicDeliver{[]byte("c"), 9, true, []byte("e"), []byte("key")}
	s.write(AppendContent(deliver.Append(nil, s.channel), s.channel, everyProperty.Append(nil), body, MinFrameBytes))
	s.expect(&ConnectionUpdateSecret{NewSecret: "new", Reason: "expiry"}, &ConnectionUpdateSecretOk{})

	succeeds(t, client.Wait())
	delivery.Acknowledger = nil
	equal(t, delivery, amqp.Delivery{
		ConsumerTag: "c", DeliveryTag: 9, Redelivered: true, Exchange: "e", RoutingKey: "key",
		ContentType: "text/plain", ContentEncoding: "gzip", Headers: amqp.Table{"trace": "abc"},
		DeliveryMode: 2, Priority: 5, CorrelationId: "correlation", ReplyTo: "replies", Expiration: "60000",
		MessageId: "message", Timestamp: time.Unix(1700000000, 0), Type: "order", UserId: "guest", AppId: "shop",
		Body: make([]byte, 10000),
	})
}

func publishAndConsume(transport net.Conn) (none amqp.Delivery, err error) {
	conn, err := amqp.Open(transport, amqp.Config{
		Vhost: "shop",
		SASL:  []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "secret"}},
	})
	if err != nil {
		return none, err
	}
	ch, err := conn.Channel()
	if err != nil {
		return none, err
	}
	if err := ch.ExchangeDeclare("e", "topic", true, false, true, false, nil); err != nil {
		return none, err
	}
	values := []any{
		true, int8(-1), int16(258), int32(3), int64(4), 1.5, amqp.Decimal{Scale: 2, Value: 5},
		[]byte{6}, time.Unix(7, 0), nil, amqp.Table{"trace": "abc"},
	}
	if _, err := ch.QueueDeclare("q", false, false, true, false, amqp.Table{"k": values}); err != nil {
		return none, err
	}
	deliveries, err := ch.Consume("q", "c", true, false, false, false, nil)
	if err != nil {
		return none, err
	}
	err = ch.Publish("e", "key", true, false, amqp.Publishing{
		ContentType: "text/plain", ContentEncoding: "gzip", Headers: amqp.Table{"trace": "abc"},
		DeliveryMode: 2, Priority: 5, CorrelationId: "correlation", ReplyTo: "replies", Expiration: "60000",
		MessageId: "message", Timestamp: time.Unix(1700000000, 0), Type: "order", UserId: "guest", AppId: "shop",
		Body: make([]byte, 10000),
	})
	if err != nil {
		return none, err
	}
	delivery := <-deliveries
	return delivery, conn.UpdateSecret("new", "expiry")
}
