//go:build rabbitmq

package mqtt

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

// clients is one of each protocol, on the same broker, and a topic that nobody else uses.
type clients struct {
	mqtt       *client
	stomp      *brokertest.STOMP
	amqp       *amqp.Channel
	topic, key string
}

// cross runs a conversation with each broker, and requires that they show the same.
func cross[T any](t *testing.T, converse func(clients) []T) {
	rabbit := [...]string{os.Getenv("RABBITMQ_URL"), os.Getenv("RABBITMQ_MQTT"), os.Getenv("RABBITMQ_STOMP")}
	if slices.Contains(rabbit[:], "") {
		t.Fatal("set RABBITMQ_URL, RABBITMQ_MQTT and RABBITMQ_STOMP to a RabbitMQ with the MQTT and STOMP plugins, as guest")
	}
	stomp, name := brokertest.ReserveAddress(t), rand.Text()
	s := start(t, "--stomp-listen", stomp)
	with := func(addresses [3]string) []T {
		connection, err := amqp.Dial(addresses[0])
		must(t, err)
		defer connection.Close()
		c := clients{stomp: brokertest.DialSTOMP(t, addresses[2]), topic: name + "/a b/é", key: name + ".a b.é"}
		c.amqp, err = connection.Channel()
		must(t, err)
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addresses[1])
		must(t, err)
		c.mqtt = newClient(t, conn)
		equal(t, c.mqtt.logIn(login{}), 0)
		c.stomp.Connect()
		return converse(c)
	}
	want, got := with(rabbit), with([...]string{s.URL, s.mqtt, stomp})
	for i := range want {
		t.Run("", func(t *testing.T) { equal(t, got[i], want[i]) })
	}
}

func userProperty(name, value string) string { return "\x26" + sized(name) + sized(value) }

// publishSamples calls received after each.
func (c clients) publishSamples(received func()) {
	for i, properties := range [][]string{
		{},
		{},
		{"\x03" + sized("a/b"), "\x08" + sized("reply/to"), "\x09" + sized("c"), messageExpiry(90), userProperty("k", "v:\n"), userProperty("x-own", "é")},
		{"\x09" + sized("\xff\x01"), userProperty("twice", "1"), userProperty("twice", "2")},
		{"\x09" + sized(strings.Repeat("c", 256)), "\x01\x01"},
	} {
		if i == 0 {
			c.mqtt.write(c.mqtt.publishPacket(0, 0, c.topic, "b\x00y"))
		} else {
			c.mqtt.write(c.mqtt.publishPacket(qos1, 1, c.topic, "body", properties...))
			c.mqtt.expect(puback)
		}
		received()
	}
}

// describe lists a message's flags, topic, payload and, in order, its properties.
// It leaves out the expiry, which RabbitMQ does not pass on from AMQP or STOMP.
func (c clients) describe(m message) []string {
	var list []string
	for rest := m.properties; rest != ""; {
		size := map[byte]int{0x01: 2, 0x02: 5}[rest[0]]
		if size == 0 {
			size = 3 + int(binary.BigEndian.Uint16([]byte(rest[1:])))
		}
		if rest[0] == 0x26 {
			size += 2 + int(binary.BigEndian.Uint16([]byte(rest[size:])))
		}
		if rest[0] != 0x02 {
			list = append(list, fmt.Sprintf("%q", rest[:size]))
		}
		rest = rest[size:]
	}
	if m.id != "" {
		c.mqtt.write(packet(puback, m.id))
	}
	slices.Sort(list)
	return append(list, fmt.Sprintf("%#x %s %q", m.flags, m.topic, m.payload))
}

func TestFromMQTTToAMQPAsInRabbitMQ(t *testing.T) {
	cross(t, func(c clients) (got []amqp.Delivery) {
		q, err := c.amqp.QueueDeclare("", false, false, true, false, nil)
		must(t, err, c.amqp.QueueBind(q.Name, c.key, "amq.topic", false, nil))
		deliveries, err := c.amqp.Consume(q.Name, "tag", true, false, false, false, nil)
		must(t, err)
		c.publishSamples(func() {
			m := brokertest.Receive(t, deliveries)
			m.Acknowledger = nil
			if time.Since(m.Timestamp).Abs() < brokertest.Patience {
				m.Timestamp = time.Unix(1, 0)
			}
			got = append(got, m)
		})
		return got
	})
}

func TestFromMQTTToSTOMPAsInRabbitMQ(t *testing.T) {
	cross(t, func(c clients) (got []brokertest.Frame) {
		c.stomp.Do("SUBSCRIBE", "id:1", "destination:/topic/"+c.key)
		c.publishSamples(func() {
			f := c.stomp.Next()
			delete(f.Headers, "message-id") // it names the session
			if f.Headers["timestamp"] != "" {
				f.Headers["timestamp"] = "now"
			}
			got = append(got, f)
		})
		return got
	})
}

func TestFromAMQPToMQTTAsInRabbitMQ(t *testing.T) {
	cross(t, func(c clients) (got [][]string) {
		c.mqtt.subscribe(c.topic, 1)
		for _, m := range []amqp.Publishing{{}, {DeliveryMode: amqp.Transient}, {
			ContentType: "a/b", ContentEncoding: "gzip", DeliveryMode: amqp.Persistent, Priority: 3, CorrelationId: "c", ReplyTo: "r",
			Expiration: "90000", MessageId: "m", Timestamp: time.Unix(1700000000, 0), Type: "t", UserId: "guest", AppId: "app", Body: []byte("b\x00y"),
		}, {
			Headers: amqp.Table{"text": "é", "int": int32(-1), "long": int64(2), "bool": true, "x-own": "v", "table": amqp.Table{"a": "b"}},
		}, {
			Headers: amqp.Table{"x-reply-to-topic": "reply.to", "x-correlation-id": "\xff\x00", "bytes": []byte("b"), "void": nil, "at": time.Unix(1700000000, 0)},
		}} {
			must(t, c.amqp.Publish("amq.topic", c.key, false, false, m))
			got = append(got, c.describe(c.mqtt.next()))
		}
		return got
	})
}

func TestFromSTOMPToMQTTAsInRabbitMQ(t *testing.T) {
	cross(t, func(c clients) (got [][]string) {
		c.mqtt.subscribe(c.topic, 1)
		for _, headers := range [][]string{
			{},
			{"persistent:true", "content-type:a/b", "correlation-id:c", "reply-to:/topic/r", "expiration:90000", "content-length:4", "own:é", "x-reply-to-topic:r.s"},
		} {
			c.stomp.Send("SEND", append(append([]string{"destination:/topic/" + c.key}, headers...), "", "body")...)
			got = append(got, c.describe(c.mqtt.next()))
		}
		return got
	})
}
