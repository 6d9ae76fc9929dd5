package conversion

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/brokertest"
)

// These are of what RabbitMQ lacks, or does in a way of its own.

func leveretStage(t *testing.T) (*brokertest.Broker, *stage) {
	t.Parallel()
	b, leveret := startLeveret(t)
	return b, newStage(t, leveret)
}

// order is a bare message in encodings that no converter would choose.
var order = slices.Concat(
	fields{amqp10.MessageID: []byte("\xb1\x00\x00\x00\x02id"), amqp10.CreationTime: stamp(5001)}.section(),
	application(str("n"), []byte("\x81\x00\x00\x00\x00\x00\x00\x00\x07")), data("one, "), data("two"),
	described(amqp10.SectionFooter, pairs(sym("x-sum"), uuid)),
)

func body(message amqp10.Sections) string { return string(amqp10.Section(message.Body).Data) }

var contains = brokertest.Contains

func TestBareMessageOutlivesDeathACrashAndReplay(t *testing.T) {
	b, s := leveretStage(t)
	work, dead := s.declare("work", deadLettersTo("dead")), s.declare("dead", nil)
	s.sender(work).send(durable, annotations(sym("x-mine"), uuid), order)
	s.receiver(work).receive(amqp10.OutcomeRejected(nil))
	brokertest.Eventually(t, "the dead letter", func() bool {
		return strings.Contains(b.API("GET", "/api/queues/%2F/"+dead+"/messages", ""), "rejected")
	})
	s.sender(work).send(durable, data("its confirm covers the move"))
	b.Kill()
	b.Restart()

	contains(t, b.API("POST", "/api/queues/%2F/"+dead+"/replay", `{"message_id":"id","text":"one, two"}`), `"moved":1`)
	s.url = b.URL
	receiver := s.receiver(work)
	receiver.receive(accepted)
	got := receiver.receive(accepted)
	brokertest.Equal(t, got.Bare, order)
	contains(t, describeValue(amqp10.Section(got.MessageAnnotations)), `"x-mine": uuid`, `"reason": symbol "rejected"`)
}

func TestTheAPIAndTracesShowAMessageConverted(t *testing.T) {
	b, s := leveretStage(t)
	queue, traces := s.declare("q", nil), s.bind(s.declare("traces", nil), "amq.rabbitmq.trace", "publish.#", nil)
	b.API("PUT", "/api/vhosts/%2F", `{"tracing":true}`)
	s.sender(queue).send(durable, order)

	trace := s.get(traces)
	contains(t, describeField(trace.Headers)+string(trace.Body), `message_id: "id"`, "n: int64 7", "}one, two")
	path, shown := "/api/queues/%2F/"+queue, []string{`"payload":"one, two"`, `"message_id":"id"`, `"n":7`, `"timestamp":5`}
	contains(t, b.API("GET", path, ""), `"head_message_timestamp":5`)
	contains(t, b.API("GET", path+"/messages?header=n&header_value=7", ""), shown...)
	contains(t, b.API("POST", path+"/get", `{"count":1,"ackmode":"ack_requeue_true","encoding":"auto"}`), shown...)
	brokertest.Equal(t, s.receiver(queue).receive(accepted).Bare, order)
}

func TestAShovelInOneBrokerKeepsTheBareMessage(t *testing.T) {
	b, s := leveretStage(t)
	from, to := s.declare("from", nil), s.declare("to", nil)
	bare := append(fields{amqp10.Subject: str("news")}.section(), data("one")...)
	header := (&amqp10.Header{Durable: true, Priority: 5, HasPriority: true, TTL: 600_000, HasTTL: true}).Append(nil)
	s.sender(from).send(header, annotations(sym("x-mine"), uuid), bare)
	s.sender(from).send(durable, order)
	s.sender(from).send(header, bare)
	b.API("PUT", "/api/parameters/shovel/%2F/s", fmt.Sprintf(`{"value":{"src-uri":"amqp://","src-queue":%q,"dest-uri":"amqp://",
		"dest-exchange":"amq.direct","dest-exchange-key":"late","dest-add-forward-headers":true}}`, from))
	brokertest.Eventually(t, "a returned message to be held", func() bool {
		return strings.Contains(b.API("GET", "/api/shovels", ""), "has no route")
	})
	s.bind(to, "amq.direct", "late", nil)

	receiver := s.receiver(to)
	got := receiver.receive(accepted)
	brokertest.Equal(t, got.Bare, bare)
	shown := describeValue(amqp10.Section(got.MessageAnnotations))
	contains(t, shown, `"x-mine": uuid`, `"x-shovelled"`)
	brokertest.Equal(t, strings.Count(shown, "shovel-name"), 1)
	var gotHeader amqp10.Header
	brokertest.Must(t, gotHeader.Read(got.Header))
	brokertest.Equal(t, gotHeader, amqp10.Header{Durable: true, Priority: 5, HasPriority: true, TTL: 600_000, HasTTL: true, FirstAcquirer: true})
	brokertest.Equal(t, receiver.receive(accepted).Bare, order)
	brokertest.Equal(t, receiver.receive(accepted).Bare, bare)
}

func TestAShovelThatSetsPropertiesMovesAMessageConverted(t *testing.T) {
	b, s := leveretStage(t)
	from, to := s.declare("from", nil), s.declare("to", nil)
	s.sender(from).send(durable, annotations(sym("x-mine"), str("m")), application(str("BCC"), list(str(from))), described(amqp10.SectionValue, long(7)))
	b.API("PUT", "/api/parameters/shovel/%2F/s", fmt.Sprintf(`{"value":{"src-uri":"amqp://","src-queue":%q,"dest-uri":"amqp://","dest-queue":%q,
		"dest-publish-properties":{"priority":3}}}`, from, to))
	got := s.receiver(to).receive(accepted)
	brokertest.Equal(t, got.Bare, described(amqp10.SectionValue, long(7)))
	var header amqp10.Header
	brokertest.Must(t, header.Read(got.Header))
	brokertest.Equal(t, header.Priority, 3)
	contains(t, describeValue(amqp10.Section(got.MessageAnnotations)), `"x-mine": string "m"`)
}

func TestTheHeaderGivesPriorityAndTimeToLive(t *testing.T) {
	_, s := leveretStage(t)
	arguments := deadLettersTo("dead")
	arguments["x-max-priority"] = 9
	queue, dead := s.declare("q", arguments), s.declare("dead", nil)
	sender := s.sender(queue)
	sender.send(data("low"))
	sender.send((&amqp10.Header{Priority: 5, HasPriority: true}).Append(nil), data("high"))
	sender.send((&amqp10.Header{Priority: 9, HasPriority: true, TTL: 1, HasTTL: true}).Append(nil), data("brief"))
	brokertest.Equal(t, string(s.get(dead).Body), "brief")
	brokertest.Equal(t, string(s.get(queue).Body), "high")
}

func TestADelayIsServed(t *testing.T) {
	_, s := leveretStage(t)
	brokertest.Must(t, s.channel.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "headers"}))
	receiver, sender := s.receiver(s.bind(s.declare("q", nil), "later", "", amqp.Table{"n": 7})), s.senderTo("/exchanges/later")
	for _, sections := range [][]byte{
		append(annotations(sym("x-delay"), amqp10.AppendInt(nil, 100)), order...),
		append(application(str("x-delay"), str("100"), str("n"), long(7)), data("")...),
	} {
		start := time.Now()
		sender.send(durable, sections)
		got := receiver.receive(accepted)
		if delay, _ := amqp10.Section(got.MessageAnnotations).Get("x-delay").Int(); delay != -100 || time.Since(start) < 100*time.Millisecond {
			t.Errorf("it came after %v, with the x-delay %d", time.Since(start), delay)
		}
		contains(t, string(sections), string(got.Bare))
	}
}

func TestDuplicatesAreDroppedAcrossProtocols(t *testing.T) {
	_, s := leveretStage(t)
	const key = "x-deduplication-header"
	queue := s.declare("q", amqp.Table{"x-message-deduplication": true})
	s.publish(queue, amqp.Publishing{Headers: amqp.Table{key: int64(1)}, Body: []byte("first")})
	_, err := s.channel.QueueDeclarePassive(queue, true, false, false, false, nil)
	brokertest.Must(t, err)
	sender := s.sender(queue)
	sender.send(annotations(sym(key), amqp10.AppendUint(nil, 1)), data("again"))
	sender.send(application(str(key), long(2)), data("second"))
	sender.send(application(str(key), long(2)), data("again"))
	sender.send(data("third"))
	receiver := s.receiver(queue)
	for _, want := range []string{"first", "second", "third"} {
		brokertest.Equal(t, body(receiver.receive(accepted)), want)
	}
}

func TestAHashGoesTheSameWayInBothProtocols(t *testing.T) {
	_, s := leveretStage(t)
	brokertest.Must(t, s.channel.Confirm(false))
	for exchange, arguments := range map[string]amqp.Table{"by-header": {"hash-header": "n"}, "by-id": {"hash-property": "message_id"}} {
		brokertest.Must(t, s.channel.ExchangeDeclare(exchange, "x-consistent-hash", true, false, false, false, arguments))
		queues := []string{s.bind(s.declare(exchange+"-0", nil), exchange, "1", nil), s.bind(s.declare(exchange+"-1", nil), exchange, "1", nil)}
		sender := s.senderTo("/exchanges/" + exchange)
		for n := range int64(40) {
			id := fmt.Sprint(n)
			sender.send(fields{amqp10.MessageID: amqp10.AppendUlong(nil, uint64(n))}.section(), application(str("n"), long(n)), data(id))
			confirm, err := s.channel.PublishWithDeferredConfirm(exchange, "", false, false, amqp.Publishing{MessageId: id, Headers: amqp.Table{"n": int32(n)}, Body: []byte(id)})
			brokertest.Must(t, err)
			confirm.Wait()
		}
		for _, queue := range queues {
			for range 5 {
				brokertest.Equal(t, s.get(queue).Body, s.get(queue).Body)
			}
		}
	}
}

func TestAStreamIsFilteredByTheAnnotation(t *testing.T) {
	_, s := leveretStage(t)
	stream := s.declare("s", amqp.Table{"x-queue-type": "stream"})
	sender := s.sender(stream)
	sender.send(annotations(sym("x-stream-filter-value"), str("a")), data("a"))
	sender.send(annotations(sym("x-stream-filter-value"), str("b")), data("b"))
	brokertest.Must(t, s.channel.Qos(10, 0, false))
	deliveries, err := s.channel.Consume(stream, "", false, false, false, false, amqp.Table{"x-stream-offset": "first", "x-stream-filter": "b"})
	brokertest.Must(t, err)
	d := brokertest.Receive(t, deliveries)
	brokertest.Equal(t, describeField(d.Headers)+string(d.Body), `{x-stream-filter-value: "b", x-stream-offset: int64 1}b`)
}

func TestAnotherUsersIDIsRefused(t *testing.T) {
	b, s := leveretStage(t)
	queue, theirs := s.declare("q", nil), fields{amqp10.UserID: bin("other")}.section()
	contains(t, s.sender(queue).try(theirs, data("")), "amqp:unauthorized-access", "'other'")
	b.API("PUT", "/api/users/guest", `{"password":"guest","tags":"administrator,impersonator"}`)
	s.sender(queue).send(theirs, data(""))
	brokertest.Equal(t, s.get(queue).UserId, "other")
}
