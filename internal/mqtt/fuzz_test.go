package mqtt

import (
	"errors"
	"slices"
	"testing"

	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front/fronttest"
	"github.com/leveretmq/leveret/test/brokertest"
)

func addConversations(f *testing.F) {
	list := func(properties string) string { return string(appendProperties(nil, []byte(properties))) }
	const one, two, minute = "\x00\x01", "\x00\x02", "\x00\x00\x00\x3c"
	for i, login := range []string{
		text("MQIsdp") + "\x03\x02" + one + text("a"),
		text("MQTT") + "\x04\xf4" + one + text("a") + text("a/will") + text("gone") + text("/:guest") + text("guest"),
		text("MQTT") + "\x05\x02" + one + list("\x21"+one+"\x27"+minute) + text(""),
		text("MQTT") + "\x05\x0c" + one + list("\x11"+minute) + text("a") + list("\x18"+minute) + text("a/will") + text("gone"),
	} {
		properties := func(all string) string { return list(all)[:len(list(all))*(i/2)] } // MQTT 3 has none
		conversation := slices.Concat(
			packet(connect, login),
			packet(publish|retainFlag, text("a/b.c")+properties("\x02"+minute+"\x23"+one)+"retained"),
			packet(subscribe, one+properties("\x0b\x07")+text("a/#")+"\x02"+text("$share/g/+/b")+"\x01"),
			packet(publish|4, text("a/b")+two+properties("\x08"+text("re")+"\x09"+text("\xff")+"\x26"+text("x-death")+text("v"))+"once"),
			packet(pubrel, two), packet(pubrec, two), packet(pubcomp, two), packet(puback, one), packet(pingreq, ""),
			packet(unsubscribe, one+properties("")+text("$share/g/+/b")),
		)
		f.Add(conversation, uint8(0))
		f.Add(slices.Concat(conversation, packet(disconnect, "")), uint8(7))
	}
}

// FuzzSession sends anything twice, so that the second connection finds the first one's session. The
// broker must not panic, write a broken packet, leave a reply owed, or keep memory once both have gone.
//
// Run it with -fuzzminimizetime=1x: the log's goroutines vary the coverage, so shrinking never settles.
func FuzzSession(f *testing.F) {
	addConversations(f)
	b := openBroker(f, disktest.New(1))
	f.Cleanup(func() { brokertest.Must(f, b.Close()) })
	f.Fuzz(func(t *testing.T, data []byte, readBytes uint8) {
		deleteVHost := func(c *broker.Change) error { return c.DeleteVHost(c.VHost("/")) }
		brokertest.Must(t, errors.Join(b.Administer(deleteVHost), b.Administer(fronttest.Seed)))
		server, size := serverOf(b), int(readBytes)
		if size == 0 {
			size = len(data) + 1
		}
		for range 2 {
			c := dial(t, server, make(chan struct{}, 1))
			for piece := range slices.Chunk(data, size) {
				c.Input = append(c.Input, piece...)
				for c.run(); !c.Closed && (c.Paused || c.session.replies.Len() > 0); c.run() {
					brokertest.Receive(t, c.Wakes)
				}
			}
			if link := c.session.link; link != nil && link.Kicked() != nil && reasonOf(link.Kicked()) == unspecified { // as after a panic
				t.Error(link.Kicked())
			}
			c.hangUp()
		}
		server.Stop()
		brokertest.Eventually(t, "the return of all memory", func() bool { return b.Memory().Used() == 0 })
		brokertest.Equal(t, len(server.seats), 0)
	})
}
