package scale

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

var must = brokertest.Must

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(brokertest.Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// A wire is a client that sends whatever bytes it is given and reads only when asked. It is cheap
// enough to open by the thousand, and to send messages by the million.
type wire struct {
	t *testing.T
	net.Conn
	input *bufio.Reader
}

func dial(t *testing.T, b *brokertest.Broker) *wire {
	t.Helper()
	return dialWith(t, b, net.Dialer{})
}

// narrow makes a connection on which the kernel takes little of what the client does not read.
var narrow = net.Dialer{Control: func(_, _ string, socket syscall.RawConn) (err error) {
	controlErr := socket.Control(func(fd uintptr) {
		err = errors.Join(
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 4096),
			syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1000))
	})
	return errors.Join(controlErr, err)
}}

func dialWith(t *testing.T, b *brokertest.Broker, dialer net.Dialer) *wire {
	t.Helper()
	conn, err := dialer.Dial("tcp", b.AMQPAddr)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return &wire{t, conn, bufio.NewReader(conn)}
}

// connect logs in and opens channel 1.
func connect(t *testing.T, b *brokertest.Broker) *wire {
	t.Helper()
	return dial(t, b).logIn()
}

func (w *wire) logIn() *wire {
	w.t.Helper()
	expect[*proto.ConnectionOpenOk](w.ask())
	call[*proto.ChannelOpenOk](w, &proto.ChannelOpen{})
	return w
}

// ask goes through the handshake as far as connection.open.
func (w *wire) ask() *wire {
	w.t.Helper()
	w.write([]byte(proto.Header))
	expect[*proto.ConnectionStart](w)
	w.write((&proto.ConnectionStartOk{Mechanism: "PLAIN", Response: "\x00guest\x00guest", Locale: "en_US"}).Append(nil, 0))
	tune := expect[*proto.ConnectionTune](w)
	w.write((&proto.ConnectionTuneOk{ChannelMax: tune.ChannelMax, FrameMax: tune.FrameMax}).Append(nil, 0))
	w.write((&proto.ConnectionOpen{VirtualHost: "/"}).Append(nil, 0))
	return w
}

func (w *wire) offer(data []byte) error {
	_ = w.SetWriteDeadline(time.Now().Add(brokertest.Patience))
	_, err := w.Write(data)
	return err
}

func (w *wire) write(data []byte) {
	w.t.Helper()
	must(w.t, w.offer(data))
}

// next returns the next method, passing over content and heartbeats.
func (w *wire) next() (proto.Method, error) {
	_ = w.SetReadDeadline(time.Now().Add(brokertest.Patience))
	for {
		var start [7]byte
		if _, err := io.ReadFull(w.input, start[:]); err != nil {
			return nil, err
		}
		rest := make([]byte, binary.BigEndian.Uint32(start[3:])+1)
		if _, err := io.ReadFull(w.input, rest); err != nil {
			return nil, err
		}
		if proto.FrameType(start[0]) == proto.FrameMethod {
			id, args, _ := proto.SplitMethod(rest[:len(rest)-1])
			method := proto.NewMethod(id)
			return method, method.Parse(args)
		}
	}
}

func expect[M proto.Method](w *wire) M {
	w.t.Helper()
	method, err := w.next()
	wanted, ok := method.(M)
	if !ok || err != nil {
		w.t.Fatalf("got %T %+v and error %v, want %T", method, method, err, wanted)
	}
	return wanted
}

func call[Reply proto.Method](w *wire, request proto.Method) Reply {
	w.t.Helper()
	w.write(request.Append(nil, 1))
	return expect[Reply](w)
}

func (w *wire) declare(queue string) {
	w.t.Helper()
	call[*proto.QueueDeclareOk](w, &proto.QueueDeclare{Queue: queue, Durable: true})
}

func (w *wire) ready(queue string) int {
	w.t.Helper()
	return int(call[*proto.QueueDeclareOk](w, &proto.QueueDeclare{Queue: queue, Passive: true}).MessageCount)
}

// message returns the frames that publish a persistent message on channel 1.
func message(exchange, key string, body []byte) []byte {
	frames := (&proto.BasicPublish{Exchange: []byte(exchange), RoutingKey: []byte(key)}).Append(nil, 1)
	properties := proto.PropertyFields{Flags: proto.FlagDeliveryMode, DeliveryMode: 2}
	return proto.AppendContent(frames, 1, properties.Append(nil), body, broker.MaxFrameBytes)
}

// repeat sends frames count times.
func (w *wire) repeat(frames []byte, count int) {
	w.t.Helper()
	perWrite := max(1, 512<<10/len(frames))
	for many := bytes.Repeat(frames, perWrite); count > 0; count -= perWrite {
		w.write(many[:min(count, perWrite)*len(frames)])
	}
}

// sync returns when all that was sent is on disk.
func (w *wire) sync() {
	w.t.Helper()
	call[*proto.QueueDeclareOk](w, &proto.QueueDeclare{Queue: "sync", Durable: true})
	call[*proto.QueueDeleteOk](w, &proto.QueueDelete{Queue: "sync"})
}

// checkServes passes a message through a queue of its own.
func (w *wire) checkServes() {
	w.t.Helper()
	queue := call[*proto.QueueDeclareOk](w, &proto.QueueDeclare{Exclusive: true}).Queue
	call[*proto.BasicConsumeOk](w, &proto.BasicConsume{Queue: queue})
	w.write(message("", queue, []byte("are you there?")))
	w.write((&proto.BasicAck{DeliveryTag: expect[*proto.BasicDeliver](w).DeliveryTag}).Append(nil, 1))
}
