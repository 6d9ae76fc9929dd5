package stomp

import (
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestWhatHasItsReceiptSurvivesAKill(t *testing.T) {
	s := start(t)
	c := s.connect()
	var want []string
	for i := range 2000 {
		want = append(want, strconv.Itoa(i))
		c.Send("SEND", "destination:/queue/q", "persistent:true", "receipt:"+want[i], "", want[i])
	}
	for _, id := range want {
		equal(t, c.Expect("RECEIPT", "").Headers["receipt-id"], id)
	}
	s.Kill()
	s.Restart()
	equal(t, s.drain("q"), want)
}

func TestASenderMayHangUpAtOnce(t *testing.T) {
	s := start(t)
	c := s.connect()
	const count = 30000
	c.Raw(strings.Repeat("SEND\ndestination:/queue/q\n\nx\x00", count) + "DISCONNECT\n\n\x00")
	must(t, c.Conn.(interface{ CloseWrite() error }).CloseWrite())
	reader := s.connect()
	reader.Send("SUBSCRIBE", "id:1", "destination:/queue/q")
	for range count {
		reader.Expect("MESSAGE", "x")
	}
}

func TestAMessageThatIsRefusedGetsAnErrorForItsReceipt(t *testing.T) {
	s := start(t)
	_, err := s.Channel().QueueDeclare("q", true, false, false, false, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	must(t, err)
	c := s.connect()
	c.Raw("SEND\ndestination:/amq/queue/q\nreceipt:a\n\n1\x00SEND\ndestination:/amq/queue/q\nreceipt:b\n\n2\x00")
	equal(t, c.Expect("RECEIPT", "").Headers["receipt-id"], "a")
	equal(t, c.ExpectEnd("was not stored").Headers["receipt-id"], "b")
}

func TestAQueueThatHasGoneIsDeclaredAgain(t *testing.T) {
	s := start(t)
	c := s.connect()
	fill(c, "/queue/q", "old")
	s.API("DELETE", "/api/queues/%2F/q", "")
	c.Do("SEND", "destination:/queue/q", "persistent:false", "", "new")
	c.Do("DISCONNECT")
	equal(t, s.drain("q"), []string{"new"})
}

func TestAckModes(t *testing.T) {
	for mode, want := range map[string][]string{"client": {"3"}, "client-individual": {"1", "3"}} {
		t.Run(mode, func(t *testing.T) {
			s := start(t)
			c := s.connect()
			fill(c, "/queue/other", "kept")
			fill(c, "/queue/q", "1", "2", "3")
			c.Send("SUBSCRIBE", "id:other", "destination:/queue/other", "ack:client")
			c.Expect("MESSAGE", "kept")
			c.Send("SUBSCRIBE", "id:a@@b", "destination:/queue/q", "ack:"+mode)
			c.Expect("MESSAGE", "1")
			second := c.Expect("MESSAGE", "2")
			c.Expect("MESSAGE", "3")
			c.Do("ACK", "id:"+second.Headers["ack"])
			c.Do("DISCONNECT")
			equal(t, s.drain("q"), want)
			equal(t, s.drain("other"), []string{"kept"})
		})
	}
}

func TestNackAndPrefetch(t *testing.T) {
	s := start(t)
	c := s.connect()
	c.Do("SEND", "destination:/queue/q", "x-dead-letter-exchange:", "x-dead-letter-routing-key:dead", "", "1")
	fill(c, "/queue/q", "2")
	fill(c, "/queue/dead", "0")
	c.Send("SUBSCRIBE", "id:1", "destination:/queue/q", "ack:client-individual", "prefetch-count:1")
	c.Send("NACK", "id:"+c.Expect("MESSAGE", "1").Headers["ack"])
	again := c.Expect("MESSAGE", "1")
	equal(t, again.Headers["redelivered"], "true")
	c.Send("NACK", "id:"+again.Headers["ack"], "requeue:false")
	c.Expect("MESSAGE", "2")
	equal(t, s.drain("dead"), []string{"0", "1"})
}

func TestAnOldIDSettlesNoOtherMessage(t *testing.T) {
	s := start(t)
	subscribe := func(c *brokertest.STOMP) string {
		c.Send("SUBSCRIBE", "id:1", "destination:/queue/q", "ack:client")
		return c.Expect("MESSAGE", "1").Headers["ack"]
	}
	first, second := s.connect(), s.connect()
	fill(first, "/queue/q", "1")
	ofOtherConnection := subscribe(first)
	first.Do("DISCONNECT")
	ofOtherSubscription := subscribe(second)
	second.Do("UNSUBSCRIBE", "id:1")
	subscribe(second)
	for _, id := range []string{ofOtherConnection, ofOtherSubscription} {
		second.Send("ACK", "id:"+id)
		second.Expect("ERROR", "Subscription not found")
	}
	second.Do("DISCONNECT")
	equal(t, s.drain("q"), []string{"1"})
}

func TestTransactions(t *testing.T) {
	s := start(t)
	c := s.connect()
	fill(c, "/queue/in", "input")
	c.Send("SUBSCRIBE", "id:1", "destination:/queue/in", "ack:client")
	input := c.Expect("MESSAGE", "input").Headers["ack"]
	for _, id := range []string{"kept", "aborted", "forgotten"} {
		c.Do("BEGIN", "transaction:"+id)
		c.Send("SEND", "destination:/queue/q", "transaction:"+id, "receipt:"+id, "", id)
		c.Do("ACK", "id:"+input, "transaction:"+id)
	}
	fill(c, "/queue/q", "outside")
	equal(t, s.drain("q"), []string{"outside"})
	c.Do("ABORT", "transaction:aborted")
	receipts := c.Do("COMMIT", "transaction:kept")
	equal(t, receipts, []brokertest.Frame{{Command: "RECEIPT", Headers: map[string]string{"receipt-id": "kept"}}})
	c.Do("DISCONNECT")
	equal(t, s.drain("q"), []string{"kept"})
	equal(t, s.drain("in"), nil)
}

func TestATransactionIsStoredWholeOrNotAtAll(t *testing.T) {
	s := start(t)
	const count = 20000 // more than a turn takes
	for last, want := range map[string]int{"/queue/q": count + 1, "/exchange/none": 0, "/wrong/q": 0} {
		c := s.connect()
		c.Do("BEGIN", "transaction:t")
		c.Raw(strings.Repeat("SEND\ndestination:/queue/q\ntransaction:t\n\nx\x00", count))
		c.Send("SEND", "destination:"+last, "transaction:t")
		if c.Send("COMMIT", "transaction:t", "receipt:r"); want == 0 {
			c.ExpectEnd("")
		} else {
			c.Expect("RECEIPT", "")
		}
		stored, err := s.Channel().QueuePurge("q", false)
		must(t, err)
		equal(t, stored, want)
	}
}

func TestADurableSubscriptionOutlivesARestart(t *testing.T) {
	s := start(t)
	durable := []string{"id:mine", "destination:/topic/news.*", "durable:true", "auto-delete:false"}
	c := s.connect()
	c.Do("SUBSCRIBE", durable...)
	c.Do("SUBSCRIBE", "id:passing", "destination:/topic/#")
	s.Kill()
	s.Restart()
	c = s.connect()
	fill(c, "/topic/news.today", "missed")
	c.Send("SUBSCRIBE", durable...)
	equal(t, c.Expect("MESSAGE", "missed").Headers["destination"], "/topic/news.today")
	c.Do("UNSUBSCRIBE", durable...)
	equal(t, strings.TrimSpace(s.API("GET", "/api/queues", "")), "[]")
}

func TestRepliesComeThroughATemporaryQueue(t *testing.T) {
	s := start(t)
	asker, worker := s.connect(), s.connect()
	worker.Do("SUBSCRIBE", "id:1", "destination:/queue/work")
	for range 2 {
		asker.Send("SEND", "destination:/queue/work", "reply-to:/temp-queue/answers", "", "question")
		worker.Send("SEND", "destination:"+worker.Expect("MESSAGE", "question").Headers["reply-to"], "", "answer")
		equal(t, asker.Expect("MESSAGE", "answer").Headers["subscription"], "/temp-queue/answers")
	}
	contains(t, s.API("GET", "/api/queues", ""), "amq.gen-")
	asker.Do("DISCONNECT")
	brokertest.Eventually(t, "the queue to go", func() bool { return !strings.Contains(s.API("GET", "/api/queues", ""), "amq.gen-") })
}

func TestAStreamIsReadFromAnOffset(t *testing.T) {
	c := start(t).connect()
	c.Do("SEND", "destination:/queue/s", "x-queue-type:stream", "", "zero")
	fill(c, "/queue/s", "one")
	c.Send("SUBSCRIBE", "id:1", "destination:/amq/queue/s", "ack:client", "prefetch-count:5", "x-stream-offset:offset=1")
	equal(t, c.Expect("MESSAGE", "one").Headers["x-stream-offset"], "1")
}

func TestADeletedQueueCancelsItsSubscription(t *testing.T) {
	s := start(t, "--channel-max=3")
	c := s.connect()
	for _, mode := range []string{"auto", "client", "client"} {
		c.Do("SUBSCRIBE", "id:1", "destination:/queue/q", "ack:"+mode)
		s.API("DELETE", "/api/queues/%2F/q", "")
		equal(t, c.Expect("ERROR", "Server cancelled subscription").Headers["subscription"], "1")
	}
}

func TestUsersTextStaysText(t *testing.T) {
	s := start(t)
	c, ch := s.connect(), s.Channel()
	c.Do("SEND", "destination:/queue/q", `a\cb:c\nd\\e\r:f`, "twice:first", "twice:second", "content-length:3", "", "x\x00y")
	m := get(t, ch, "q")
	equal(t, []any{m.Headers["a:b"], m.Headers["twice"], string(m.Body)}, []any{"c\nd\\e\r:f", "first", "x\x00y"})

	for version, want := range map[string]string{"1.2": `\n\nx\c\\` + "\uFFFDERROR", "1.0": `\n\nx:\` + "\uFFFDERROR"} {
		c := s.connect("accept-version:" + version)
		c.Do("SUBSCRIBE", "id:1", "destination:/topic/t")
		must(t, ch.Publish("amq.topic", "t", false, false, amqp.Publishing{Type: "real", Body: []byte("body"), Headers: amqp.Table{
			"note": "\n\nx:\\\x00ERROR", "subscription": "2", "content-length": "1", "user-id": "root", "type": "forged",
		}}))
		h := c.Expect("MESSAGE", "body").Headers
		equal(t, []string{h["note"], h["subscription"], h["user-id"], h["type"]}, []string{want, "1", "", "real"})
	}
}

func TestTheLargestMessageArrivesWhole(t *testing.T) {
	c := start(t).connect()
	body := strings.Repeat("0123456789abcdef", 1<<20)
	c.Do("SUBSCRIBE", "id:1", "destination:/queue/q")
	for _, length := range []string{"other:header", "content-length:" + strconv.Itoa(len(body))} {
		c.Send("SEND", "destination:/queue/q", length, "", body)
		equal(t, c.Expect("MESSAGE", "").Body == body, true)
	}
}

func TestAReceiptIsNotGivenForAMissingQueue(t *testing.T) {
	c := start(t).connect()
	c.Raw("SEND\ndestination:/amq/queue/misspelt\npersistent:true\nreceipt:a\n\n1\x00")
	c.Expect("ERROR", "no queue 'misspelt'")
	c.Do("SEND", "destination:/reply-queue/gone")
}
