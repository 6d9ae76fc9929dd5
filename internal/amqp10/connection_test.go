package amqp10

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/front/fronttest"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/netpoll"
	wire "github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/amqp10/peer"
	"github.com/leveretmq/leveret/test/brokertest"
)

func openBroker(t testing.TB, dir disk.Dir, segmentBytes int) *broker.Broker {
	b := fronttest.OpenBroker(t, dir, store.Options{SegmentBytes: segmentBytes, MaxEntries: 1 << 18})
	t.Cleanup(func() { _ = b.Close() }) // some tests break its disk
	return b
}

func dial(b *broker.Broker) (client *fronttest.Conn, c *Connection) {
	client = fronttest.Dial(func(conn front.Conn) netpoll.Handler {
		c = New(conn, &Options{Options: fronttest.Options(b), MaxSessions: 8})
		return c
	}, make(chan struct{}, 1))
	return client, c
}

func connect(t testing.TB, b *broker.Broker) (*peer.Peer, *fronttest.Conn) {
	client, _ := dial(b)
	return peer.New(t, client).Start("guest", "guest"), client
}

func TestRepliesWaitForTheirSync(t *testing.T) {
	for want, ask := range map[string]func(*peer.Peer){
		"accepted":     func(p *peer.Peer) { p.Send(0, "durable") },
		"attach":       func(p *peer.Peer) { p.Write(new(peer.Sender(1, "/queue/new")).Append(nil, 0)) },
		"transfer 101": func(p *peer.Peer) { p.Ask("PUT", "/queues/new", peer.Map(wire.AppendString)) },
	} {
		t.Run(want, func(t *testing.T) {
			d := disktest.New(1)
			p, _ := connect(t, openBroker(t, d, 1<<20))
			p.To(0, "q")
			p.Manage()
			reached, release := d.HoldSyncs()
			defer release()
			ask(p)
			<-reached
			p.ExpectNothing()
			release()
			p.Expect(want)
		})
	}
}

func TestAFailedSyncRejects(t *testing.T) {
	d := disktest.New(1)
	p, _ := connect(t, openBroker(t, d, 1<<20))
	p.To(0, "q")
	d.FailAt(disktest.Sync, 1)
	p.Send(0, "a", "b")
	p.Expect("rejected 0-1")
}

func TestAnnotationsGoWithTheirMessages(t *testing.T) {
	b := openBroker(t, disktest.New(1), 1<<20)
	p, _ := connect(t, b)
	p.Manage()
	annotated := (&wire.Modification{Annotations: peer.Map(wire.AppendSymbol, "x-a", wire.AppendBinary(nil, make([]byte, 10000)))}).Value()
	holds := func() bool {
		used, _ := b.Memory().Queues()
		return used >= 10000
	}
	p.To(0, "q")
	p.From(1, "q", 10)
	for round, remove := range []func(){
		func() { p.Settle(1, 1, wire.OutcomeAccepted) },
		func() { p.Ask("DELETE", "/queues/q", wire.Value{}) },
	} {
		p.Write(p.Transfers(0, true, peer.Message(wire.Properties{}, "m")))
		p.Expect("transfer 1")
		p.Settle(uint32(2*round), uint32(2*round), annotated)
		p.Expect("transfer 1")
		brokertest.Equal(t, holds(), true)
		remove()
		brokertest.Eventually(t, "the return of their memory", func() bool { return !holds() })
	}
}

func TestDeliveryIDsWrapAround(t *testing.T) {
	s := session{lastTag: 1<<32 + 2}
	for id, want := range map[uint32]uint64{math.MaxUint32 - 1: 1<<32 - 1, math.MaxUint32: 1 << 32, 0: 1<<32 + 1, 5: 1<<32 + 6} {
		brokertest.Equal(t, s.tagOf(id), want)
	}
}

const cycleMessages = 100

// newCycle returns a function that sends messages, and takes their outcome, their deliveries and the credit for them.
func newCycle(t testing.TB) func() {
	dir, err := disk.Create(t.TempDir())
	brokertest.Must(t, err)
	p, client := connect(t, openBroker(t, dir, 8<<20))
	p.To(0, "q")
	p.From(1, "q", math.MaxUint32)
	m := peer.Message(wire.Properties{}, string(make([]byte, 100)))
	var id uint32
	var frames []byte
	buffer := make([]byte, 1<<20)
	return func() {
		frames = frames[:0]
		for range cycleMessages {
			frames = append(wire.AppendTransferHead(frames, 0, 0, id, false, false, len(m)), m...)
			id++
		}
		_, _ = client.Write(frames)
		for delivered, accepted := 0, false; delivered < cycleMessages || !accepted; {
			n, err := client.Read(buffer)
			if err != nil {
				t.Fatal(err)
			}
			delivered += bytes.Count(buffer[:n], []byte("\x00\x53\x14\xc0\x14\x06"))
			accepted = accepted || bytes.Contains(buffer[:n], []byte("\x00\x53\x24\x45"))
		}
		frames = frames[:0]
		for done := id - cycleMessages; done < id; done++ {
			frames = (&wire.DispositionFrame{Receiver: true, First: done, Last: done, Settled: true, State: wire.OutcomeAccepted}).Append(frames, 0)
		}
		_, _ = client.Write(frames)
	}
}

func BenchmarkSendAcceptReceiveAccept(b *testing.B) {
	cycle := newCycle(b)
	b.ReportAllocs()
	b.ResetTimer()
	for done := 0; done < b.N; done += cycleMessages {
		cycle()
	}
}

func TestMessagesAllocateNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector empties pools at random")
	}
	cycle := newCycle(t)
	cycle()
	brokertest.Equal(t, testing.AllocsPerRun(200, cycle), 0)
}

// recorder keeps what a peer writes.
type recorder struct {
	*fronttest.Conn
	written []byte
}

func (r *recorder) Write(data []byte) (int, error) {
	r.written = append(r.written, data...)
	return r.Conn.Write(data)
}

// conversation returns the frames of a client that uses most of the protocol, from its first session on.
func conversation(f *testing.F, b *broker.Broker) (handshake, frames []byte) {
	client, _ := dial(b)
	r := &recorder{Conn: client}
	p := peer.New(f, r)
	defer p.HangUp()
	p.LogIn("ANONYMOUS", "")
	p.Open(wire.OpenFrame{MaxFrameSize: wire.MinFrameBytes})
	handshake, r.written, p.Window = r.written, nil, 4
	p.Begin()
	p.Manage()
	p.Request("PUT", "/queues/s", peer.Map(wire.AppendString, "arguments", wire.AppendValue(nil, peer.Map(wire.AppendString, "x-queue-type", wire.AppendString(nil, "stream")))))
	p.To(0, "q")
	p.To(1, "")
	p.From(2, "/topic/#", 1)
	p.Attach(peer.Receiver(3, wire.Terminus{Address: "/queues/s", Filter: peer.Map(wire.AppendSymbol, "rabbitmq:stream-offset-spec", wire.AppendUlong(nil, 0))}))
	p.From(4, "q", 5)
	large := peer.Message(wire.Properties{wire.To: wire.String([]byte("/queues/%71"))}, string(make([]byte, 600)))
	p.Write(p.Transfers(1, false, large[:100], large[100:]))
	p.Settle(1, 1, (&wire.Modification{Failed: true, Annotations: peer.Map(wire.AppendSymbol, "x-a", wire.AppendInt(nil, 1))}).Value())
	p.Send(0, "a", "b")
	p.Flow(wire.FlowFrame{HasHandle: true, Handle: 3, LinkCredit: 2, Drain: true, Echo: true})
	p.Detach(4)
	p.Write(wire.AppendEnd(nil, 0, nil))
	return handshake, r.written
}

// FuzzSession sends anything on an open connection, and then closes it. The broker must not panic,
// write a broken frame, leave the close unanswered, or keep memory once the client has gone.
//
// Run it with -fuzzminimizetime=1x: the log's goroutines vary the coverage, so shrinking never settles.
func FuzzSession(f *testing.F) {
	b := openBroker(f, disktest.New(1), 64<<10)
	handshake, frames := conversation(f, b)
	f.Add(frames, uint8(0))
	f.Add(frames, uint8(7))
	f.Fuzz(func(t *testing.T, data []byte, readBytes uint8) {
		deleteVHost := func(c *broker.Change) error { return c.DeleteVHost(c.VHost("/")) }
		brokertest.Must(t, b.Administer(deleteVHost), b.Administer(fronttest.Seed))
		client, c := dial(b)
		_, _ = client.Write(handshake)
		for piece := range slices.Chunk(data, int(readBytes-1)+1) {
			_, _ = client.Write(piece)
		}
		// The filler completes any frame, and what is left of it is no frame at all.
		_, _ = client.Write(wire.AppendClose(nil, nil))
		_, _ = client.Write(bytes.Repeat([]byte{0xff}, broker.MaxFrameBytes+wire.FrameHeaderBytes))
		for c.state < closing {
			brokertest.Must(t, client.Await())
		}
		if kicked := c.client.Kicked(); kicked != nil { // as after a panic
			t.Error(kicked)
		}
		brokertest.Must(t, client.Close())
		_, output, _ := bytes.Cut(client.TakeOutput(), []byte(wire.ProtocolHeader))
		checkFrames(t, output)
		brokertest.Eventually(t, "the return of all memory", func() bool { return b.Memory().Used() == 0 })
	})
}

func checkFrames(t *testing.T, output []byte) {
	var last wire.Value
	for len(output) > 0 {
		f, size, err := wire.ReadFrame(output, wire.MinFrameBytes)
		if brokertest.Must(t, err); size == 0 {
			t.Fatalf("the output ends with %x", output)
		}
		last, _, err = wire.Read(f.Body)
		brokertest.Must(t, err, last.Check())
		output = output[size:]
	}
	brokertest.Equal(t, last.Descriptor(), wire.Close)
}
