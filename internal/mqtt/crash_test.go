package mqtt

import (
	"encoding/binary"
	flags "flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/test/brokertest"
)

var seeds = flags.Uint64("seeds", 100, "how many data directories to take through crashes")

// device is a client that keeps its side of a session as the specification says. It publishes
// numbers at QoS 2, each also retained, or it subscribes to them.
type device struct {
	*conn
	name   string
	random *rand.Rand
	unsent [][]byte // written, but the network has yet to carry it

	hasSession, subscribed bool

	sending      []sending
	last, stored int // the highest numbers that it has sent, and has had a PUBREC for

	holding  map[string]bool // the identifiers that wait for their PUBREL
	received []int
}

type sending struct {
	id       string
	number   int
	released bool
}

func (s sending) packet(flags byte) []byte {
	if s.released {
		return packet(pubrel, s.id)
	}
	return packet(publish|2<<1|retainFlag|flags, text("numbers")+s.id+strconv.Itoa(s.number))
}

func (d *device) connect(t *testing.T, server *Server, wakes chan struct{}) {
	d.conn = dial(t, server, wakes)
	d.unsent = [][]byte{packet(connect, text("MQTT")+"\x04\x00\x00\x00"+text(d.name))}
	for _, s := range d.sending {
		d.unsent = append(d.unsent, s.packet(dupFlag))
	}
	if d.name == "reader" && !d.subscribed {
		d.unsent = append(d.unsent, packet(subscribe, "\x00\x01"+text("numbers")+"\x02"))
	}
}

// publish has few identifiers, and uses each again as soon as it may.
func (d *device) publish() {
	id := string(binary.BigEndian.AppendUint16(nil, uint16(1+d.random.IntN(4))))
	if d.find(id) < 0 {
		d.last++
		d.sending = append(d.sending, sending{id: id, number: d.last})
		d.unsent = append(d.unsent, d.sending[len(d.sending)-1].packet(0))
	}
}

func (d *device) find(id string) int {
	return slices.IndexFunc(d.sending, func(s sending) bool { return s.id == id })
}

// step carries some of the packets to the broker, and answers what comes back.
func (d *device) step() (busy bool) {
	n := d.random.IntN(len(d.unsent) + 1)
	d.Input, d.unsent = append(d.Input, slices.Concat(d.unsent[:n]...)...), d.unsent[n:]
	for _, p := range d.run() {
		d.handle(p[0], string(p[1:]))
	}
	return len(d.unsent) > 0 && !d.Closed
}

func (d *device) handle(header byte, body string) {
	switch header {
	case connack:
		if body[1] == 0 && d.hasSession && body[0] == 0 {
			d.t.Fatalf("the %s's session is lost", d.name)
		}
		d.hasSession = d.hasSession || body[1] == 0
	case suback:
		d.subscribed = body[2] == 2
	case pubrec:
		s := &d.sending[d.find(body)]
		s.released, d.stored = true, max(d.stored, s.number)
		d.unsent = append(d.unsent, s.packet(0))
	case pubcomp:
		d.sending = slices.Delete(d.sending, d.find(body), d.find(body)+1)
	case pubrel:
		delete(d.holding, body)
		d.unsent = append(d.unsent, packet(pubcomp, body))
	default:
		r := reader{rest: []byte(body)}
		r.binary()
		id := string(r.take(2))
		if number, _ := strconv.Atoi(string(r.rest)); !d.holding[id] {
			d.holding[id], d.received = true, append(d.received, number)
		}
		d.unsent = append(d.unsent, packet(pubrec, id))
	}
}

// retainedNumber returns 0 if there is none.
func retainedNumber(t *testing.T, server *Server) (number int) {
	c := dial(t, server, make(chan struct{}, 1))
	defer c.hangUp()
	c.Input = slices.Concat(packet(connect, text("MQTT")+"\x04\x02\x00\x00"+text("")),
		packet(subscribe, "\x00\x01"+text("numbers")+"\x00"+text("end")+"\x00"), packet(publish, text("end")))
	for ; ; brokertest.Receive(t, c.Wakes) {
		for _, p := range c.run() {
			switch p[0] {
			case publish | retainFlag:
				number, _ = strconv.Atoi(string(p[1+len(text("numbers")):]))
			case publish:
				return number
			}
		}
	}
}

// life runs a broker until its disk stops or, if no stop is planned, until all is delivered.
func life(t *testing.T, disk *disktest.Disk, writer, subscriber *device, stopAt int) {
	b, random := openBroker(t, disk), writer.random
	defer b.Close()
	server, wakes := serverOf(b), make(chan struct{}, 1)
	if retained := retainedNumber(t, server); retained < writer.stored {
		t.Fatalf("%d is retained, but %d was acknowledged", retained, writer.stored)
	}
	if stopAt > 0 {
		disk.StopAt([]disktest.Op{disktest.Sync, disktest.AnyOp}[random.IntN(2)], stopAt)
	}
	devices := []*device{writer, subscriber}
	for _, d := range devices {
		d.connect(t, server, wakes)
		defer func() { d.hangUp() }()
	}
	for !disk.Stopped() {
		if d := devices[random.IntN(2)]; stopAt > 0 && random.IntN(25) == 0 {
			d.hangUp()
			d.connect(t, server, wakes)
		}
		if stopAt > 0 && subscriber.subscribed {
			writer.publish()
		}
		writes, subscribes := writer.step(), subscriber.step()
		switch idle := len(writer.sending)+len(subscriber.holding) == 0 && subscriber.subscribed; {
		case writes || subscribes || disk.Stopped():
		case idle && stopAt > 0:
		case idle && len(subscriber.received) >= writer.last:
			return
		default:
			select {
			case <-wakes:
			case <-time.After(brokertest.Patience):
				t.Fatalf("nothing more happens: of %d messages, %v have come and %v are being sent", writer.last, subscriber.received, writer.sending)
			}
		}
	}
}

func TestQoS2IsExactlyOnceThroughCrashes(t *testing.T) {
	total := 0
	for seed := range *seeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			random, disk := rand.New(rand.NewPCG(seed, 0)), disktest.New(seed)
			writer := &device{name: "writer", random: random}
			subscriber := &device{name: "reader", random: random, holding: map[string]bool{}}
			for range 8 {
				life(t, disk, writer, subscriber, 1+random.IntN(40))
				if random.IntN(3) == 0 {
					disk = disk.Kill()
				} else {
					disk = disk.PowerCut()
				}
			}
			life(t, disk, writer, subscriber, 0)
			for i, number := range subscriber.received {
				if number != i+1 {
					t.Fatalf("%d came in the place of %d: %v", number, i+1, subscriber.received)
				}
			}
			brokertest.Equal(t, len(subscriber.received), writer.last)
			total += writer.last
		})
	}
	if t.Logf("%d messages", total); total == 0 {
		t.Error("nothing was published")
	}
}

func TestAWillIsPublishedAfterAPowerCut(t *testing.T) {
	const retainedWill = "\x2e"
	logIn := func(server *Server, flags, will string) *conn {
		c := dial(t, server, make(chan struct{}, 1))
		c.Input = packet(connect, text("MQTT")+"\x04"+flags+"\x00\x00"+text("me")+will)
		for len(c.run()) == 0 {
			brokertest.Receive(t, c.Wakes)
		}
		return c
	}
	for seed := range uint64(10) {
		disk := disktest.New(seed)
		b := openBroker(t, disk)
		c := logIn(serverOf(b), retainedWill, text("numbers")+text("7"))
		disk = disk.PowerCut()
		c.hangUp()
		_ = b.Close() // its disk has gone

		b = openBroker(t, disk)
		server := serverOf(b)
		logIn(server, "\x02", "").hangUp() // it waits for the will
		brokertest.Equal(t, retainedNumber(t, server), 7)
		server.Stop()
		brokertest.Must(t, b.Close())
	}
}
