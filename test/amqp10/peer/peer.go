// Package peer is an AMQP 1.0 client for tests. It sends only what it is told to, on one session,
// and shows each frame that it gets as a line of text.
package peer

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"
	"strings"
	"testing"
	"time"

	wire "github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/brokertest"
)

// Peer is one connection.
type Peer struct {
	// Channel is what it sends on, and Window what its flows say of the session.
	Channel uint16
	Window  uint32

	t       testing.TB
	stream  io.ReadWriteCloser
	input   *bufio.Reader
	nextID  uint32            // of a delivery
	sent    uint32            // transfer frames
	got     uint32            // likewise
	counts  map[uint32]uint32 // each receiving link's delivery count
	pending []byte            // the start of a message of several frames
}

// Dial connects, and sends nothing yet.
func Dial(t testing.TB, address string) *Peer {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	brokertest.Must(t, err)
	brokertest.Must(t, conn.SetDeadline(time.Now().Add(brokertest.Patience)))
	return New(t, conn)
}

// New speaks over a stream, which is closed when the test ends.
func New(t testing.TB, stream io.ReadWriteCloser) *Peer {
	t.Cleanup(func() { _ = stream.Close() })
	return &Peer{Window: math.MaxInt32, t: t, stream: stream, input: bufio.NewReader(stream), counts: map[uint32]uint32{}}
}

// Write sends bytes.
func (p *Peer) Write(data []byte) {
	p.t.Helper()
	_, err := p.stream.Write(data)
	brokertest.Must(p.t, err)
}

// HangUp closes the stream.
func (p *Peer) HangUp() { _ = p.stream.Close() }

// Exchange sends a protocol header, and returns the broker's.
func (p *Peer) Exchange(header string) string {
	p.t.Helper()
	p.Write([]byte(header))
	theirs := make([]byte, len(header))
	_, err := io.ReadFull(p.input, theirs)
	brokertest.Must(p.t, err)
	return string(theirs)
}

// LogIn returns the outcome: "sasl-outcome 0" if it has worked.
func (p *Peer) LogIn(mechanism, response string) string {
	p.t.Helper()
	p.Exchange(wire.SASLProtocolHeader)
	p.Expect("sasl-mechanisms")
	p.Write(wire.AppendSASLInit(nil, mechanism, response))
	return p.Next().Text
}

// Open follows LogIn.
func (p *Peer) Open(open wire.OpenFrame) Frame {
	p.t.Helper()
	p.Exchange(wire.ProtocolHeader)
	open.ContainerID, open.MaxFrameSize, open.ChannelMax = "peer", cmp.Or(open.MaxFrameSize, math.MaxUint32), math.MaxUint16
	p.Write(open.Append(nil))
	return p.Expect("open")
}

// Begin begins a session on Channel.
func (p *Peer) Begin() Frame {
	p.t.Helper()
	p.nextID, p.sent, p.got = 0, 0, 0
	p.Write((&wire.BeginFrame{IncomingWindow: p.Window, OutgoingWindow: math.MaxInt32, HandleMax: math.MaxUint32}).Append(nil, p.Channel))
	return p.Next()
}

// Start logs in with a password, opens the connection and begins a session.
func (p *Peer) Start(user, password string) *Peer {
	p.t.Helper()
	brokertest.Equal(p.t, p.LogIn("PLAIN", "\x00"+user+"\x00"+password), "sasl-outcome 0")
	p.Open(wire.OpenFrame{})
	brokertest.Equal(p.t, p.Begin().Text, "begin")
	return p
}

// Sender describes a link to an address, or to none if that is "".
func Sender(handle uint32, address string) wire.AttachFrame {
	return wire.AttachFrame{
		Name: fmt.Sprint("link ", handle), Handle: handle, SendMode: wire.SendMixed,
		Source: new(wire.Terminus).As(wire.Source), Target: (&wire.Terminus{Address: address, Durable: 1}).As(wire.Target),
	}
}

// Receiver describes a link from a source.
func Receiver(handle uint32, source wire.Terminus) wire.AttachFrame {
	return wire.AttachFrame{
		Name: fmt.Sprint("link ", handle), Handle: handle, Receiver: true, Source: source.As(wire.Source), Target: new(wire.Terminus).As(wire.Target),
	}
}

// Attach attaches a link, and returns the broker's end of it. If that was refused, it returns the detach.
func (p *Peer) Attach(attach wire.AttachFrame) Frame {
	p.t.Helper()
	p.counts[attach.Handle] = 0
	p.Write(attach.Append(nil, p.Channel))
	reply := p.Expect("attach")
	if strings.HasSuffix(reply.Text, "refused") {
		defer p.Detach(attach.Handle)
		return p.Expect("detach")
	}
	if !attach.Receiver {
		p.Expect(fmt.Sprint("flow ", attach.Handle))
	}
	return reply
}

// To attaches a sender, which must work.
func (p *Peer) To(handle uint32, address string) {
	p.t.Helper()
	p.check(p.Attach(Sender(handle, address)), "attach")
}

// From attaches a receiver, which must work, and gives it credit.
func (p *Peer) From(handle uint32, address string, credit uint32) {
	p.t.Helper()
	p.check(p.Attach(Receiver(handle, wire.Terminus{Address: address, Durable: 1})), "attach")
	p.Flow(wire.FlowFrame{HasHandle: true, Handle: handle, LinkCredit: credit})
}

// Flow fills in the session's state and the link's count, and sends the frame.
func (p *Peer) Flow(flow wire.FlowFrame) {
	p.t.Helper()
	flow.NextIncomingID, flow.IncomingWindow, flow.NextOutgoingID, flow.OutgoingWindow = p.got, p.Window, p.sent, math.MaxInt32
	flow.DeliveryCount = p.counts[flow.Handle]
	p.Write(flow.Append(nil, p.Channel))
}

// Detach closes a link.
func (p *Peer) Detach(handle uint32) {
	p.t.Helper()
	p.Write((&wire.DetachFrame{Handle: handle, Closed: true}).Append(nil, p.Channel))
}

// Transfers returns the frames of one message, a frame for each part.
func (p *Peer) Transfers(handle uint32, settled bool, parts ...[]byte) (frames []byte) {
	for i, part := range parts {
		frames = append(wire.AppendTransferHead(frames, p.Channel, handle, p.nextID, settled, i < len(parts)-1, len(part)), part...)
		p.sent++
	}
	p.nextID++
	return frames
}

// Send sends durable messages with these bodies in one write, unsettled.
func (p *Peer) Send(handle uint32, bodies ...string) {
	p.t.Helper()
	var frames []byte
	for _, body := range bodies {
		frames = append(frames, p.Transfers(handle, false, Message(wire.Properties{}, body))...)
	}
	p.Write(frames)
}

// Message returns a durable message.
func Message(properties wire.Properties, body string) []byte {
	return append(wire.AppendDataStart(properties.Append((&wire.Header{Durable: true}).Append(nil)), len(body)), body...)
}

// Settle gives an outcome to a range of deliveries.
func (p *Peer) Settle(first, last uint32, outcome wire.Value) {
	p.t.Helper()
	p.Write((&wire.DispositionFrame{Receiver: true, First: first, Last: last, Settled: true, State: outcome}).Append(nil, p.Channel))
}

// Map encodes a map from pairs of a key and an encoded value.
func Map(key func([]byte, string) []byte, pairs ...any) wire.Value {
	encoded, collection := wire.OpenMap(nil)
	for i := 0; i < len(pairs); i += 2 {
		encoded = append(key(encoded, pairs[i].(string)), pairs[i+1].([]byte)...)
	}
	return wire.Encoded(collection.Close(encoded, len(pairs)))
}

// The handles of the links to the management node.
const (
	requests  = 100
	responses = 101
)

// Manage attaches to the management node.
func (p *Peer) Manage() {
	p.t.Helper()
	for _, attach := range []wire.AttachFrame{Sender(requests, "/management"), Receiver(responses, wire.Terminus{Address: "/management"})} {
		attach.Name, attach.SendMode, attach.Properties = "management", wire.SendSettled, Map(wire.AppendSymbol, "paired", wire.AppendBool(nil, true))
		p.check(p.Attach(attach), "attach")
	}
	p.Flow(wire.FlowFrame{HasHandle: true, Handle: responses, LinkCredit: 1000})
}

// Ask sends a management request.
func (p *Peer) Ask(method, path string, body wire.Value) {
	p.t.Helper()
	properties := wire.Properties{
		wire.MessageID: wire.String([]byte("id")), wire.To: wire.String([]byte(path)), wire.Subject: wire.String([]byte(method)), wire.ReplyTo: wire.String([]byte("$me")),
	}
	p.Write(p.Transfers(requests, true, wire.AppendValue(wire.AppendDescriptor(properties.Append(nil), wire.SectionValue), body)))
}

// Request is Ask, and returns the response.
func (p *Peer) Request(method, path string, body wire.Value) (status string, answer wire.Value) {
	p.t.Helper()
	p.Ask(method, path, body)
	response := p.Expect("transfer 101").Message
	return string(wire.Subject.Of(response.Properties).Data), wire.Section(response.Body).Plain()
}

// Expect takes a frame for each text, which it must start with, and returns the last. It skips the management links' flows.
func (p *Peer) Expect(starts ...string) (f Frame) {
	p.t.Helper()
	for _, start := range starts {
		for f = p.Next(); strings.HasPrefix(f.Text, "flow 100 ") && start != "flow 100"; {
			f = p.Next()
		}
		p.check(f, start)
	}
	return f
}

func (p *Peer) check(f Frame, start string) {
	p.t.Helper()
	if !strings.HasPrefix(f.Text, start) {
		p.t.Fatalf("got %q, want %q", f.Text, start)
	}
}

// ExpectAccepted takes dispositions until all that has been sent is accepted.
func (p *Peer) ExpectAccepted() {
	p.t.Helper()
	for f := p.Expect("accepted"); !strings.HasSuffix(f.Text, fmt.Sprint("-", p.nextID-1)); {
		f = p.Expect("accepted")
	}
}

// ExpectNothing checks that the broker has nothing to say yet. What a first echo's turn sends would come before the second.
func (p *Peer) ExpectNothing() {
	p.t.Helper()
	for range 2 {
		p.Flow(wire.FlowFrame{Echo: true})
		p.Expect("flow session")
	}
}

// Next returns the next frame. Its text is "EOF" at the end of the stream.
func (p *Peer) Next() Frame {
	p.t.Helper()
	header, err := p.input.Peek(wire.FrameHeaderBytes)
	if err == io.EOF { //nolint:errorlint // as a Reader gives it
		return Frame{Text: "EOF"}
	}
	brokertest.Must(p.t, err)
	data := make([]byte, binary.BigEndian.Uint32(header))
	_, err = io.ReadFull(p.input, data)
	brokertest.Must(p.t, err)
	f, err := p.describe(data)
	brokertest.Must(p.t, err)
	return f
}
