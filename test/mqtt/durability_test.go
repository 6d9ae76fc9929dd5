package mqtt

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestAKeptSessionCollectsAndRedeliversWithTheSameIdentifiers(t *testing.T) {
	acrossBreaks(t, func(t *testing.T, s server, interrupt func()) {
		me := login{id: "me", old: true, resume: true}
		c := s.connect(me).subscribe("a/+", 1).subscribe("gone", 1)
		equal(t, c.resumed, false)
		c.unsubscribe("gone")
		p := s.connect(login{})
		p.write(p.publishPacket(0, 0, "a/0", "takes a place"))
		p.publish(qos1, "a/1", "x")
		c.receive("a/0=takes a place")
		first := c.receive("a/1=x")

		interrupt()
		c = s.resume(me)
		again := c.receive("a/1=x")
		equal(t, again.id, first.id)
		equal(t, again.flags, qos1|dup)
		c.write(packet(puback, again.id))
		c.leave()
		p = s.connect(login{})
		p.publish(qos1, "gone", "x")
		p.publish(qos1, "a/2", "y")

		interrupt()
		c = s.resume(me)
		c.receive("a/2=y")
		c.expectNothing()
		equal(t, s.connect(login{id: "me"}).resumed, false)

		interrupt()
		c = s.connect(me)
		equal(t, c.resumed, false)
		c.expectNothing()
	})
}

func TestEachStepOfQoS2FromAClientSurvives(t *testing.T) {
	acrossBreaks(t, func(t *testing.T, s server, interrupt func()) {
		s.connect(kept("reader")).subscribe("t", 1).leave()
		p := s.connect(kept("writer"))
		p.write(p.publishPacket(qos2, 7, "t", "first"))
		p.expect(pubrec, u16(7))

		interrupt()
		p = s.resume(kept("writer"))
		p.write(p.publishPacket(qos2|dup, 7, "t", "first"), packet(pubrel, u16(7)))
		equal(t, p.expect(pubrec), u16(7))
		equal(t, p.expect(pubcomp), u16(7))

		interrupt()
		p = s.resume(kept("writer"))
		p.write(packet(pubrel, u16(7)), p.publishPacket(qos2, 7, "t", "second"))
		p.expect(pubcomp, u16(7), "\x92")
		p.expect(pubrec, u16(7))
		s.connect(login{id: "writer", properties: sessionExpiry(60)})

		interrupt()
		p = s.resume(kept("writer"))
		p.write(p.publishPacket(qos2, 7, "t", "of a new session"))
		p.expect(pubrec, u16(7))
		c := s.resume(kept("reader"))
		for _, want := range []string{"t=first", "t=second", "t=of a new session"} {
			c.receive(want)
		}
		c.expectNothing()
	})
}

func TestEachStepOfQoS2ToAClientSurvives(t *testing.T) {
	acrossBreaks(t, func(t *testing.T, s server, interrupt func()) {
		c := s.connect(kept("me")).subscribe("t", 2)
		s.connect(login{}).publish(qos2, "t", "first")
		id := c.receive("t=first").id

		interrupt()
		c = s.resume(kept("me"))
		again := c.receive("t=first")
		equal(t, again.id, id)
		equal(t, again.flags, qos2|dup)
		c.write(packet(pubrec, id))
		c.expect(pubrel, id)

		interrupt()
		s.connect(login{}).publish(qos2, "t", "second") // it must not get the place of the first, in a queue that is empty
		interrupt()
		c = s.resume(kept("me"))
		equal(t, c.expect(pubrel), id)
		second := c.receive("t=second")
		equal(t, second.id != id, true)
		c.write(packet(pubcomp, id), packet(pubrec, second.id))
		c.expect(pubrel, second.id)
		c.write(packet(pubcomp, second.id))
		c.expectNothing()

		interrupt()
		s.resume(kept("me")).expectNothing()
	})
}

// A PUBREL would have the client forget the identifier, and take the message that follows for a new one.
func TestAPubrecThatComesAheadOfTheRedeliveryReleasesNothing(t *testing.T) {
	s := start(t)
	c := s.connect(kept("me")).subscribe("t", 2)
	s.connect(login{}).publish(qos2, "t", "x")
	id := c.receive("t=x").id
	c.leave()
	c = s.dial()
	me := kept("me")
	me.properties = sessionExpiry(60) // the CONNACK, and so the redelivery, waits until this is on disk
	c.write(c.connectPacket(me), packet(pubrec, id))
	c.expect(connack)
	equal(t, c.receive("t=x").id, id)
	c.write(packet(pubrec, id))
	equal(t, c.expect(pubrel), id)
}

func TestAFullQueueNeitherLosesNorRepeatsAMessageOfQoS2(t *testing.T) {
	s := start(t)
	s.API("PUT", "/api/policies/%2F/full", `{"pattern":"narrow","definition":{"max-length":1,"overflow":"reject-publish"}}`)
	s.connect(kept("narrow")).subscribe("t", 1).leave()
	s.connect(kept("wide")).subscribe("t", 1).leave()
	writer := login{id: "writer", old: true, resume: true}
	p := s.connect(writer)
	p.publish(qos2, "t", "0")
	p.write(p.publishPacket(qos2, 1, "t", "1"), p.publishPacket(qos2, 2, "t", "2"))
	p.expectEnd("")

	s.API("DELETE", "/api/policies/%2F/full", "")
	p = s.resume(writer)
	p.write(p.publishPacket(qos2|dup, 1, "t", "1"), p.publishPacket(qos2|dup, 2, "t", "2"))
	p.expect(pubrec, u16(1))
	p.expect(pubrec, u16(2))
	for _, id := range []string{"narrow", "wide"} {
		c := s.resume(kept(id))
		for i := range 3 {
			c.receive("t=" + strconv.Itoa(i))
		}
		c.expectNothing()
	}
}

func TestAFullQueueIsReportedForItsMessagesAlone(t *testing.T) {
	s := start(t)
	s.API("PUT", "/api/policies/%2F/full", `{"pattern":"narrow","definition":{"max-length":1,"overflow":"reject-publish"}}`)
	s.connect(kept("narrow")).subscribe("t", 1).leave()
	p := s.connect(login{})
	p.write(p.publishPacket(qos1, 1, "t", ""), p.publishPacket(qos1, 2, "t", ""), p.publishPacket(0, 0, "t", ""),
		p.publishPacket(qos1, 3, "other", ""), p.publishPacket(qos2, 4, "t", ""))
	equal(t, p.expect(puback), u16(1))
	p.expect(puback, u16(2), "\x97")
	equal(t, p.expect(puback), u16(3))
	p.expect(pubrec, u16(4), "\x97")
	p.write(p.publishPacket(qos2, 4, "t", ""))
	p.expect(pubrec, u16(4), "\x97")
}

func TestRetainedMessagesAreReplacedRemovedAndExpire(t *testing.T) {
	acrossBreaks(t, func(t *testing.T, s server, interrupt func()) {
		p := s.connect(login{})
		p.write(p.publishPacket(retain, 0, "r/replaced", "old"), p.publishPacket(retain, 0, "r/a.b", "at QoS 0"))
		p.publish(qos1|retain, "r/removed", "x")
		p.publish(qos1|retain, "r/expired", "x", messageExpiry(1))
		expired := time.Now().Add(time.Second)

		interrupt()
		p = s.connect(login{})
		p.publish(qos2|retain, "r/replaced", "new", messageExpiry(1000))
		p.publish(qos1|retain, "r/removed", "")
		p.publish(qos1, "r/replaced", "not retained")

		interrupt()
		time.Sleep(time.Until(expired) + 10*time.Millisecond)
		c := s.connect(login{}).subscribe("r/#", 2)
		got := map[string]byte{}
		for range 2 {
			m := c.next()
			got[m.topic+"="+m.payload] = m.flags
		}
		equal(t, got, map[string]byte{"r/replaced=new": qos2 | retain, "r/a.b=at QoS 0": retain})
		const ifNew, never = 0x10, 0x20
		c.subscribe("r/#", ifNew).subscribe("r/+", never).expectNothing()
	})
}

func TestAVHostOverItsQuotaCanBeDrained(t *testing.T) {
	s := start(t)
	s.connect(kept("me")).subscribe("t", 2).leave()
	p := s.connect(login{})
	p.publish(qos1|retain, "status", "up")
	p.publish(qos2, "t", string(make([]byte, 2<<20)))
	s.API("PUT", "/api/vhost-limits/%2F/max-bytes", `{"value":100000}`)
	p.write(p.publishPacket(qos1, 1, "held", ""))

	c := s.resume(kept("me"))
	id := c.next().id
	c.subscribe("status", 0) // as most clients do whenever they connect
	c.write(packet(pubrec, id))
	got := map[byte]bool{}
	for range 2 {
		header, _ := c.read()
		got[header] = true
	}
	equal(t, got, map[byte]bool{pubrel: true, publish | retain: true})
	p.expectAfterAlarm(puback)
}

func TestRetainedMessagesDoNotFillAVHostForGood(t *testing.T) {
	s := start(t)
	s.API("PUT", "/api/vhost-limits/%2F/max-bytes", `{"value":100000}`)
	p, large := s.connect(kept("writer")), string(make([]byte, 100_000))
	p.publish(qos1|retain, "removed", large)
	s.connect(login{}).subscribe("removed", 0).next()
	p.publish(qos1|retain, "removed", "")
	p.publish(qos1|retain, "lasting", "old", messageExpiry(1))
	p.publish(qos1|retain, "lasting", "new")
	p.write(p.publishPacket(qos2, 1, "t", "", messageExpiry(1)))
	p.expect(pubrec)
	p.publish(qos1|retain, "$expires", large, messageExpiry(1))
	p.write(p.publishPacket(qos1, 2, "held until then", ""))
	p.expectAfterAlarm(puback)

	p = s.resume(kept("writer"))
	p.write(packet(pubrel, u16(1)))
	equal(t, p.expect(pubcomp), u16(1))
	p.subscribe("+", 0).receive("lasting=new")
	p.expectNothing()
}

// A client that held the identifier for good would skip the next message to have it.
func TestTheIdentifierOfAMessageThatIsDroppedHalfWayIsReleased(t *testing.T) {
	acrossBreaks(t, func(t *testing.T, s server, interrupt func()) {
		c := s.connect(kept("me")).subscribe("t", 2)
		p := s.connect(login{})
		p.publish(qos2, "t", "brief", messageExpiry(1))
		expired := time.Now().Add(time.Second)
		p.publish(qos2, "t", "lasting", messageExpiry(1000))
		brief, lasting := c.receive("t=brief"), c.receive("t=lasting")
		time.Sleep(time.Until(expired) + 10*time.Millisecond)

		interrupt()
		c = s.resume(kept("me"))
		equal(t, c.expect(pubrel), brief.id)
		equal(t, c.receive("t=lasting").id, lasting.id)
		c.write(packet(pubcomp, brief.id), packet(pubrec, lasting.id))
		equal(t, c.expect(pubrel), lasting.id)
		c.write(packet(pubcomp, lasting.id))
		c.expectNothing()

		interrupt()
		s.resume(kept("me")).expectNothing()
	})
}

func TestTheIdentifierOfAMessageThatIsPurgedHalfWayIsReleased(t *testing.T) {
	acrossBreaks(t, func(t *testing.T, s server, interrupt func()) {
		c := s.connect(kept("me")).subscribe("t", 2)
		s.connect(login{}).publish(qos2, "t", "x")
		id := c.receive("t=x").id
		c.leave()
		s.API("DELETE", "/api/queues/%2F/mqtt-subscription-meqos1/contents", "")

		interrupt()
		equal(t, s.resume(kept("me")).expect(pubrel), id)
	})
}

func TestAMessageOfQoS2ForVeryManyQueuesGoesToAllOrNone(t *testing.T) {
	s := start(t)
	var queues, bindings []string
	for i := range 1500 {
		queues = append(queues, fmt.Sprintf(`{"vhost":"/","name":"q%d","durable":true}`, i))
		bindings = append(bindings, fmt.Sprintf(`{"vhost":"/","source":"amq.topic","destination":"q%d","destination_type":"queue","routing_key":"t"}`, i))
	}
	s.API("POST", "/api/definitions", `{"queues":[`+strings.Join(queues, ",")+`],"bindings":[`+strings.Join(bindings, ",")+`]}`)
	s.API("PUT", "/api/policies/%2F/full", `{"pattern":"narrow","definition":{"max-length":1,"overflow":"reject-publish"}}`)
	s.connect(kept("narrow")).subscribe("t", 1).leave()
	p := s.connect(kept("writer"))
	p.publish(qos2, "t", "taken")
	p.write(p.publishPacket(qos2, 1, "t", "refused"))
	p.expect(pubrec, u16(1), "\x97")
	for _, name := range []string{"q0", "q1499"} {
		q, err := s.Channel().QueueDeclarePassive(name, true, false, false, false, nil)
		must(t, err)
		equal(t, q.Messages, 1)
	}
}

func TestRetainedMessagesWaitForRoomInTheSessionsQueue(t *testing.T) {
	acrossBreaks(t, func(t *testing.T, s server, interrupt func()) {
		const topics = 30
		s.API("PUT", "/api/policies/%2F/full", `{"pattern":"narrow","definition":{"max-length":2,"overflow":"reject-publish"}}`)
		p := s.connect(login{})
		for i := range topics {
			p.publish(qos1|retain, "r/"+strconv.Itoa(i), "x")
		}
		me := kept("narrow")
		me.properties += "\x21" + u16(1)
		s.connect(me).subscribe("r/#", 1).next()

		interrupt()
		c := s.resume(me)
		for got := map[string]bool{}; len(got) < topics; {
			m := c.next()
			got[m.topic] = true
			c.write(packet(puback, m.id))
		}
	})
}

func TestWillsDoNotGetRoundTheDiskAlarm(t *testing.T) {
	s := start(t, "--disk-reserve", "1000TiB")
	s.connect(kept("watcher")).subscribe("will", 1).leave()
	for will := (login{will: strings.Repeat("x", 60_000)}); ; {
		c := s.dial()
		if code := c.logIn(will); code != 0 {
			equal(t, code, 0x97)
			break
		}
		c.leave("\x04")
	}
	s.connect(login{})
	q, err := s.Channel().QueueDeclarePassive("mqtt-subscription-watcherqos1", true, false, false, false, nil)
	must(t, err)
	equal(t, q.Messages, 16<<20/60_064+1)
}
