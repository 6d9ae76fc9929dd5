package mqtt

import (
	"testing"
)

func TestAWillComesBeforeTheMessagesOfTheConnectionThatTakesOver(t *testing.T) {
	s := start(t)
	watcher := s.connect(login{}).subscribe("will", 0)
	for _, me := range []login{{id: "a"}, kept("b"), {id: "c", old: true}} {
		me.will = "offline"
		last := s.connect(me)
		for range 10 {
			c := s.dial()
			c.write(c.connectPacket(me), c.publishPacket(0, 0, "will", "online"))
			c.expect(connack)
			last.expectEnd("\x8e")
			watcher.receive("will=offline")
			watcher.receive("will=online")
			last = c
		}
		last.leave()
	}
	watcher.expectNothing()
}

func TestADelayedWill(t *testing.T) {
	s := start(t)
	watcher := s.connect(kept("watcher")).subscribe("will", 0)
	const withWill = "\x04"
	drop := func(id string, delay, expiry int) {
		s.connect(login{id: id, resume: true, properties: sessionExpiry(expiry), will: id, willProperties: willDelay(delay)}).leave(withWill)
	}
	drop("back in time", 1000, 1000)
	s.resume(kept("back in time")).leave()
	drop("starts afresh", 1000, 1000)
	s.connect(login{id: "starts afresh"})
	watcher.receive("will=starts afresh")
	drop("delay ends", 1, 1000)
	drop("session ends", 1000, 1)
	equal(t, map[string]bool{watcher.next().payload: true, watcher.next().payload: true}, map[string]bool{"delay ends": true, "session ends": true})
	watcher.expectNothing()
}

func TestAPendingWillOutlastsTheBrokerAndIsPublishedOnce(t *testing.T) {
	acrossBreaks(t, func(t *testing.T, s server, interrupt func()) {
		s.connect(kept("watcher")).subscribe("will", 1).leave()
		delayed := func(id string) login {
			l := kept(id)
			l.will, l.willProperties = id, willDelay(1000)
			return l
		}
		s.connect(login{id: "polite", will: "polite"}).leave()
		s.connect(delayed("back in time"))
		s.connect(delayed("starts afresh"))
		s.connect(login{id: "connected", will: "connected"})

		interrupt()
		s.connect(login{id: "connected"})
		s.resume(kept("back in time"))
		s.connect(login{id: "starts afresh"})
		s.connect(login{}).publish(qos1, "will", "end")

		interrupt()
		s.connect(login{id: "back in time"}) // this would hasten a will that was still there
		watcher := s.resume(kept("watcher"))
		for _, want := range []string{"connected", "starts afresh", "end"} {
			watcher.receive("will=" + want)
		}
		watcher.expectNothing()
	})
}

func TestASessionExpiresAsItWasLastTold(t *testing.T) {
	s := start(t)
	brief := func(id string) login { return login{id: id, resume: true, properties: sessionExpiry(1)} }
	s.connect(brief("lengthened")).leave("\x00", counted(sessionExpiry(-1)))
	s.connect(kept("x1")).leave("\x00", counted(sessionExpiry(0)))
	equal(t, s.connect(brief("x1")).resumed, false)
	s.connect(kept("x2")).leave()
	s.resume(login{id: "x2", resume: true}).subscribe("t", 1).expectNothing()
	s.connect(brief("x3"))
	s.Kill()
	s.Restart()
	s.awaitNoQueue("mqtt-subscription-x")
	s.resume(kept("lengthened"))
}

func TestAGroupSharesMessagesAndGoesWithItsLastMember(t *testing.T) {
	s := start(t)
	const filter = "$share/g/t/+"
	a, b := s.connect(login{}).subscribe(filter, 1), s.connect(kept("b")).subscribe(filter, 1)
	p := s.connect(login{})
	p.publish(qos1, "t/1", "")
	p.publish(qos1, "t/2", "")
	ofA, ofB := a.next(), b.next()
	equal(t, ofA.topic != ofB.topic, true)
	b.write(packet(puback, ofB.id))
	a.leave()
	b.write(packet(puback, b.receive(ofA.topic+"=").id))
	b.leave()
	p.publish(qos1, "t/3", "")
	s.connect(login{}).subscribe("$share/passing/t", 1)

	s.Kill()
	s.Restart()
	s.awaitNoQueue("mqtt-shared-passing")
	b = s.resume(kept("b"))
	b.receive("t/3=")
	b.unsubscribe(filter)
	s.awaitNoQueue("mqtt-shared-")
	s.connect(login{}).subscribe(filter, 1).leave()
	s.awaitNoQueue("mqtt-shared-")
	s.connect(login{properties: sessionExpiry(1)}).subscribe(filter, 1).leave()
	s.awaitNoQueue("mqtt-shared-")
}

func TestReceiveMaximumCoversAllQueuesAndAllOfQoS2(t *testing.T) {
	s := start(t)
	c := s.connect(login{properties: "\x21" + u16(1)}).subscribe("own", 2).subscribe("$share/g/shared", 1)
	quiet := func() {
		for range 2 { // deliveries follow the replies of their turn
			c.write(packet(pingreq))
			c.expect(pingresp)
		}
	}
	p := s.connect(login{})
	p.publish(qos2, "own", "")
	id := c.receive("own=").id
	p.publish(qos1, "shared", "")
	quiet()
	c.write(packet(pubrec, id))
	c.expect(pubrel, id)
	p.publish(qos1, "own", "")
	quiet()
	c.write(packet(pubcomp, id))
	id = c.receive("shared=").id
	quiet()
	c.write(packet(puback, id))
	c.receive("own=")
}

func TestTheConnackComesFirst(t *testing.T) {
	s := start(t)
	c := s.dial()
	c.write(c.connectPacket(kept("me")), packet(pingreq))
	c.expect(connack)
	c.expect(pingresp)
}

func TestDeletingAQueueOrTheVHostEndsTheSession(t *testing.T) {
	s := start(t)
	s.API("PUT", "/api/vhosts/v", "")
	s.addAnn("v", ".*")
	me := kept("me")
	me.user, me.will = "v:ann", "x"
	c := s.connect(me).subscribe("$share/g/t", 1)
	s.API("DELETE", "/api/queues/v/mqtt-shared-g%2Ft", "")
	c.expectEnd("\x98")
	c = s.resume(me)
	s.connect(login{user: "v:ann"}).publish(qos1|retain, "t", "x")
	c.receive("t=x")
	c.write(c.publishPacket(qos2, 1, "u", ""))
	c.expect(pubrec)
	s.API("DELETE", "/api/queues/v/mqtt-subscription-meqos1", "")
	c.expectEnd("\x98")
	s.awaitNoQueue("mqtt-")
	c = s.connect(me)
	equal(t, c.resumed, false)
	c.write(packet(pubrel, u16(1)))
	c.expect(pubcomp, u16(1), "\x92")

	s.API("DELETE", "/api/vhosts/v", "")
	c.expectEnd("\x98")
	s.API("PUT", "/api/vhosts/v", "")
	s.addAnn("v", ".*")
	s.Restart()
	s.connect(me).subscribe("#", 1).expectNothing()
}

func TestWhatFollowsConnectOutlastsAHangUp(t *testing.T) {
	s := start(t)
	s.addAnn("%2F", ".*") // her first login waits for a slow hash
	watcher := s.connect(login{}).subscribe("t", 0)
	s.connect(kept("taken")) // and this one for a takeover
	for _, l := range []login{{id: "slow", user: "ann"}, kept("taken")} {
		c := s.dial()
		c.write(c.connectPacket(l), c.publishPacket(0, 0, "t", l.id))
		must(t, c.Close())
		watcher.receive("t=" + l.id)
	}
}
