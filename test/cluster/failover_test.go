package cluster

import (
	"fmt"
	"net"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

// A promise has a node confirm something, and returns what checks it through another.
type promise func(t *trial, n *node) (check func(n *node))

func TestTheNextLeaderHasAllThatWasConfirmed(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(t *trial, leader, follower *node){
		"kill":    func(_ *trial, leader, _ *node) { leader.Kill() },
		"SIGTERM": func(_ *trial, leader, _ *node) { leader.Stop() },
		"kill of all": func(t *trial, _, _ *node) {
			for _, n := range t.Nodes {
				n.Kill()
			}
			t.Start()
		},
		"handover to a node that was emptied": func(t *trial, _, follower *node) {
			follower.Kill()
			follower.Wipe()
			t.start()
			t.handOver(follower)
		},
	} {
		t.Run(name, func(t *testing.T) {
			try(t, func(t *trial) {
				t.listen("mqtt")
				leader, follower := t.start()
				var checks []func(*node)
				for _, p := range []promise{shovelPlace, streamOffsets, deduplicationKeys, deliveryCounts, transactions, mqttState, delays, definitions} {
					checks = append(checks, p(t, follower))
				}
				change(t, leader, follower)
				_, follower = t.settle()
				for i := range checks {
					checks[len(checks)-1-i](follower) // the definitions first, since the others change them
				}
			})
		})
	}
}

func streamOffsets(t *trial, n *node) func(*node) {
	connect(t, n.Broker).declare("stream", asStream).send("stream", "0", "1", "2")
	return func(n *node) {
		c := connect(t, n.Broker)
		c.send("stream", "3")
		deliveries := c.consume("stream", fromFirst)
		for offset := range int64(4) {
			d := brokertest.Receive(t, deliveries)
			equal(t, []any{d.Headers["x-stream-offset"], string(d.Body)}, []any{offset, fmt.Sprint(offset)})
		}
	}
}

func delays(t *trial, n *node) func(*node) {
	c := connect(t, n.Broker).declare("due", nil)
	must(t, c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	must(t, c.QueueBind("due", "", "later", false, nil))
	c.publish("later", "", amqp.Table{"x-delay": 3_600_000}, "in an hour")
	c.publish("later", "", amqp.Table{"x-delay": 1000}, "in a second")
	return func(n *node) {
		c := connect(t, n.Broker)
		eventually(t, "a message is due", func() bool { return c.count("due") > 0 })
		c.expect("due", "in a second")
		expectIn(t, n.API("GET", "/api/exchanges/%2F/later", ""), `"messages_delayed":1`)
	}
}

func deduplicationKeys(t *trial, n *node) func(*node) {
	key := func(key string) amqp.Table { return amqp.Table{"x-deduplication-header": key} }
	c := connect(t, n.Broker).declare("once", amqp.Table{"x-message-deduplication": true, "x-cache-size": 10})
	c.publish("", "once", key("a"), "consumed")
	must(t, c.get("once").Ack(false))
	c.publish("", "once", key("b"), "queued")
	return func(n *node) {
		c := connect(t, n.Broker)
		for _, k := range []string{"a", "b", "c"} {
			c.publish("", "once", key(k), "resent "+k)
		}
		c.expect("once", "queued", "resent c")
	}
}

func deliveryCounts(t *trial, n *node) func(*node) {
	c := connect(t, n.Broker).declare("counted", amqp.Table{"x-queue-type": "quorum"})
	c.send("counted", "failing")
	for range 2 {
		must(t, c.get("counted").Reject(true))
	}
	c.send("counted", "whose confirm covers the counts")
	return func(n *node) {
		equal[any](t, connect(t, n.Broker).get("counted").Headers["x-delivery-count"], int64(2))
	}
}

func transactions(t *trial, n *node) func(*node) {
	c := connect(t, n.Broker).declare("in", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	c.declare("out", nil).declare("dead", nil).send("in", "moved", "rejected", "left", "last")
	tx := client{n.Channel(), t}
	move := func() {
		d := tx.get("in")
		must(t, tx.Publish("", "out", false, false, persistent(string(d.Body))), d.Ack(false))
	}
	must(t, tx.Tx())
	move()
	must(t, tx.get("in").Reject(false), tx.TxCommit())
	move()
	tx.count("out") // so the broker has it all
	return func(n *node) {
		c := connect(t, n.Broker)
		eventually(t, "the dead letter is there", func() bool { return c.count("dead") > 0 })
		c.expect("in", "left", "last")
		c.expect("out", "moved")
		c.expect("dead", "rejected")
	}
}

func definitions(t *trial, n *node) func(*node) {
	n.API("PUT", "/api/vhosts/shop", `{"description":"sells"}`)
	n.API("PUT", "/api/users/ann", `{"password":"a secret","tags":"monitoring"}`)
	n.API("PUT", "/api/permissions/shop/ann", `{"configure":"^a","write":"^b","read":"^c"}`)
	n.API("PUT", "/api/policies/shop/short", `{"pattern":".","definition":{"max-length":5}}`)
	n.API("PUT", "/api/queues/shop/deleted", `{"durable":true}`)
	n.API("DELETE", "/api/queues/shop/deleted", "")
	want := n.API("GET", "/api/definitions", "")
	return func(n *node) {
		equal(t, n.API("GET", "/api/definitions", ""), want)
		conn, err := amqp.Dial("amqp://ann:a%20secret@" + n.AMQPAddr + "/shop")
		must(t, err)
		must(t, conn.Close())
	}
}

func shovelPlace(t *trial, n *node) func(*node) {
	put := func(n *node, paused bool, state string) {
		n.API("PUT", "/api/parameters/shovel/%2F/mover", fmt.Sprintf(`{"value":{"paused":%t,"src-uri":"amqp://","dest-uri":"amqp://",
			"src-queue":"from","src-consumer-args":{"x-stream-offset":"first"},"dest-queue":"to"}}`, paused))
		eventually(t, "the shovel shows "+state, func() bool { return strings.Contains(n.API("GET", "/api/shovels", ""), state) })
	}
	c := connect(t, n.Broker).declare("from", asStream).declare("to", nil)
	c.send("from", "a", "b")
	put(n, false, `"forwarded":2`)
	put(n, true, `"state":"paused"`) // which saves its place
	c.send("from", "c")
	return func(n *node) {
		put(n, false, `"state":"running"`)
		c := connect(t, n.Broker)
		eventually(t, "it has gone on", func() bool { return c.count("to") >= 3 })
		c.expect("to", "a", "b", "c")
	}
}

// mqttPacket makes one of MQTT 3.1.1, of under 128 bytes.
func mqttPacket(header byte, body string) string {
	return string([]byte{header, byte(len(body))}) + body
}

// mqttLogIn asks for a session that is kept. Its identifier is one letter.
func mqttLogIn(t testing.TB, conn net.Conn, id string, resumed byte) net.Conn {
	talk(t, conn, mqttPacket(0x10, "\x00\x04MQTT\x04\x00\x00\x00\x00\x01"+id), mqttPacket(0x20, string([]byte{resumed, 0})))
	return conn
}

func mqttState(t *trial, n *node) func(*node) {
	const (
		atQoS0, atQoS1, atQoS2, retain, dup = 0x30, 0x32, 0x34, 0x01, 0x08
		puback, pubrec, pubrel, pubcomp     = 0x40, 0x50, 0x62, 0x70
		subscribe, suback                   = 0x82, 0x90
		topic, otherTopic, id               = "\x00\x01t", "\x00\x01r", "\x00\x07"
	)
	logIn := func(n *node, id string, resumed byte) net.Conn {
		return mqttLogIn(t, dial(t, address(n, "mqtt")), id, resumed)
	}
	reader := logIn(n, "r", 0)
	talk(t, reader, mqttPacket(subscribe, id+topic+"\x01"), mqttPacket(suback, id+"\x01"))
	must(t, reader.Close())
	writer := logIn(n, "w", 0)
	talk(t, writer, mqttPacket(atQoS1|retain, otherTopic+id+"retained"), mqttPacket(puback, id))
	talk(t, writer, mqttPacket(atQoS2, topic+id+"once"), mqttPacket(pubrec, id))
	return func(n *node) {
		writer := logIn(n, "w", 1)
		talk(t, writer, mqttPacket(atQoS2|dup, topic+id+"once"), mqttPacket(pubrec, id))
		talk(t, writer, mqttPacket(pubrel, id), mqttPacket(pubcomp, id))
		talk(t, writer, mqttPacket(atQoS1, topic+id+"later"), mqttPacket(puback, id))
		talk(t, writer, mqttPacket(subscribe, id+otherTopic+"\x00"), mqttPacket(suback, id+"\x00")+mqttPacket(atQoS0|retain, otherTopic+"retained"))
		connect(t, n.Broker).expect("mqtt-subscription-rqos1", "once", "later")
	}
}

func TestAPlannedHandoverMarksOnlyWhatWasDelivered(t *testing.T) {
	t.Parallel()
	for name, handOver := range map[string]func(t *trial, leader, follower *node){
		"hand_over": func(t *trial, _, follower *node) { t.handOver(follower) },
		"hand_over beside a silent HTTP client": func(t *trial, leader, follower *node) {
			talk(t, dial(t, leader.HTTPAddr), "GET /api/overview HTTP/1.1\r\n", "")
			t.handOver(follower)
		},
		"SIGTERM": func(t *trial, leader, _ *node) {
			leader.Stop()
			expectIn(t, leader.Logs(), "handing over the lead")
		},
	} {
		t.Run(name, func(t *testing.T) {
			try(t, func(t *trial) {
				leader, follower := t.start()
				c := connect(t, follower.Broker).declare("q", nil)
				c.send("q", "acknowledged", "delivered", "untouched")
				must(t, c.get("q").Ack(false))
				c.get("q")
				closed := c.NotifyClose(make(chan *amqp.Error, 1))

				before := t.elections
				handOver(t, leader, follower)
				t.elections = before // a busy machine can also make the leader too slow to stop in order
				equal(t, brokertest.Receive(t, closed).Code, amqp.ConnectionForced)
				next := t.Leader()
				equal(t, next != leader, true)
				c = connect(t, next.Broker)
				for _, want := range []string{"delivered true", "untouched false"} {
					d := c.get("q")
					equal(t, fmt.Sprintf("%s %t", d.Body, d.Redelivered), want)
				}
			})
		})
	}
}

func TestWithoutAMajorityNothingIsConfirmed(t *testing.T) {
	try(t, func(t *trial) {
		leader, _ := t.start()
		keep(t, leader.Broker)
		c, declarer := connect(t, leader.Broker).declare("q", nil), leader.Channel()
		for _, n := range t.Others(leader) {
			n.Kill()
		}
		confirmation := c.offer("", "q", nil, "on one disk")
		if _, err := declarer.QueueDeclare("new", true, false, false, false, nil); err == nil || c.acked(confirmation) {
			t.counts = true
			t.Fatalf("a lone node confirmed; its answer to a declaration was %v", err)
		}
		eventually(t, "it gives up the lead", func() bool { return leader.States() == nil })
		awaitRefusal(t, leader, "the cluster has no majority; of n0, n1, n2 it reaches "+leader.Name)

		t.Others(leader)[0].Restart()
		t.settle()
		expectKept(t, leader.Broker)
	})
}
