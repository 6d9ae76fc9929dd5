package mqtt

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/leveretmq/leveret/test/scale/footprint"
)

var full = flag.Bool("full", false, "also measure a fleet of devices and a million retained messages")

func startMeasuring(t *testing.T) server {
	if !*full {
		t.Skip("needs -full")
	}
	return startAlone(t)
}

// processorTime returns how much the broker's process has used.
func (s server) processorTime() time.Duration {
	const userField, tick = 13, 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.Pid))
	must(s.t, err)
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[userField:], " "), &user, &system)
	must(s.t, err)
	return (user + system) * tick
}

// growth returns what each of count things has added to the broker's memory. It waits a while for that to be within limit.
func (s server) growth(before footprint.Footprint, count int, limit int64) (each int64) {
	for began := time.Now(); ; time.Sleep(time.Second) {
		each = (footprint.Of(s.t, s.Broker).AnonBytes - before.AnonBytes) / int64(count)
		if each < limit || time.Since(began) > 20*time.Second {
			return each
		}
	}
}

// connectAll sends every CONNECT before it reads any answer.
func (s server) connectAll(logins []login) (clients []*client) {
	for _, l := range logins {
		c := s.dial()
		c.write(c.connectPacket(l))
		clients = append(clients, c)
	}
	for _, c := range clients {
		body := c.expect(connack)
		equal(s.t, body[1], 0)
		c.resumed = body[0] == 1
	}
	return clients
}

func subscribeAll(clients []*client, qos string) {
	for i, c := range clients {
		c.write(packet(subscribe, u16(1), c.properties(), sized("devices/"+strconv.Itoa(i)+"/commands"), qos))
	}
	for _, c := range clients {
		c.expect(suback, u16(1), c.properties(), qos)
	}
}

func TestMeasureIdleConnections(t *testing.T) {
	const count, limit = 15_000, 4 << 10
	for name, test := range map[string]struct {
		login func(id string) login
		qos   string
	}{
		"a clean session at QoS 0": {func(id string) login { return login{id: id} }, "\x00"},
		"a kept session at QoS 1":  {kept, "\x01"},
	} {
		t.Run(name, func(t *testing.T) {
			s := startMeasuring(t)
			s.connect(kept("first")).subscribe("t", 1)
			before, logins := footprint.Of(t, s.Broker), make([]login, count)
			for i := range logins {
				logins[i] = test.login("device-" + strconv.Itoa(i))
			}
			subscribeAll(s.connectAll(logins), test.qos)
			each := s.growth(before, count, limit)
			t.Logf("%d bytes for each connection, with its session and subscription", each)
			equal(t, each < limit, true)
		})
	}
}

func TestMeasureAFleetReconnecting(t *testing.T) {
	const count, limit = 15_000, 5 * time.Second
	s := startMeasuring(t)
	var users, permissions []string
	for i := range count {
		users = append(users, fmt.Sprintf(`{"name":"device-%d","tags":""}`, i))
		permissions = append(permissions, fmt.Sprintf(`{"user":"device-%d","vhost":"/","configure":".*","write":".*","read":".*"}`, i))
	}
	s.API("POST", "/api/definitions", `{"users":[`+strings.Join(users, ",")+`],"permissions":[`+strings.Join(permissions, ",")+`]}`)
	logins := make([]login, count)
	var provisioning errgroup.Group
	provisioning.SetLimit(8)
	for i := range logins {
		provisioning.Go(func() error {
			var generated struct{ Password string }
			name := "device-" + strconv.Itoa(i)
			err := json.Unmarshal([]byte(s.API("POST", "/api/users/"+name+"/password", "")), &generated)
			logins[i] = kept(name)
			logins[i].user, logins[i].password, logins[i].will = name, generated.Password, "offline"
			return err
		})
	}
	must(t, provisioning.Wait())
	clients := s.connectAll(logins)
	subscribeAll(clients, "\x01")
	s.Kill()
	for _, c := range clients {
		must(t, c.Close())
	}

	began := time.Now()
	s.Restart()
	for _, c := range s.connectAll(logins) {
		equal(t, c.resumed, true)
	}
	took := time.Since(began)
	t.Logf("%v from the start to the last CONNACK, and %v of the broker's processor time", took, s.processorTime())
	equal(t, took < limit, true)
}

func TestMeasureAMillionRetainedMessages(t *testing.T) {
	const sites, perSite, payloadBytes, rounds = 10_000, 100, 500, 500
	s := startMeasuring(t)
	c, payload := s.connect(login{}), strings.Repeat("x", payloadBytes)
	retainSites := func(from, to int) {
		for site := from; site < to; site++ {
			var packets []string
			for i := range perSite {
				packets = append(packets, c.publishPacket(retain, 0, fmt.Sprintf("site/%d/%d", site, i), payload))
			}
			c.write(packets...)
		}
		c.publish(qos1, "done", "")
	}
	cost := func() time.Duration {
		before := s.processorTime()
		for range rounds {
			c.subscribe("site/0/+", 0)
			for range perSite {
				c.next()
			}
		}
		return (s.processorTime() - before) / rounds
	}
	retainSites(0, 1)
	alone, before := cost(), footprint.Of(t, s.Broker)
	retainSites(1, sites)
	each, amongAll := s.growth(before, sites*perSite, payloadBytes/2), cost()
	t.Logf("%d bytes of memory for each; a subscription to %d takes %v alone, and %v among %d", each, perSite, alone, amongAll, sites*perSite)
	equal(t, each < payloadBytes/2 && amongAll < 3*alone, true)
}
