package wire

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/proto"
)

// ioTimeout only ever runs out in a failing test.
const ioTimeout = 30 * time.Second

// Login is what a client says in its handshake.
type Login struct {
	URL       string
	FrameMax  int // DefaultFrameMax if 0
	Heartbeat int // seconds
}

// Frames returns the client's whole side of the handshake.
func (l Login) Frames() ([]byte, error) {
	uri, err := amqp.ParseURI(l.URL)
	return append([]byte(proto.Header), Frames(0,
		fmt.Sprintf(`connection.start_ok mechanism=PLAIN locale=en_US response=%q client_properties={capabilities:`+
			`{authentication_failure_close:true,consumer_cancel_notify:true,connection.blocked:true}}`, "\x00"+uri.Username+"\x00"+uri.Password),
		fmt.Sprintf("connection.tune_ok channel_max=2047 frame_max=%d heartbeat=%d", cmp.Or(l.FrameMax, DefaultFrameMax), l.Heartbeat),
		fmt.Sprintf("connection.open virtual_host=%q", uri.Vhost),
	)...), err
}

// Conn is a socket to a broker.
type Conn struct {
	net.Conn
	Decoder
	buffer [8192]byte
}

// Connect opens a socket and says nothing.
func Connect(url string) (*Conn, error) {
	uri, err := amqp.ParseURI(url)
	if err != nil {
		return nil, err
	}
	socket, err := net.Dial("tcp", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)))
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: socket, Decoder: Decoder{FrameMax: DefaultFrameMax}}, nil
}

// Dial opens a connection.
func (l Login) Dial() (*Conn, error) {
	handshake, err := l.Frames()
	if err != nil {
		return nil, err
	}
	c, err := Connect(l.URL)
	if err != nil {
		return nil, err
	}
	c.FrameMax = cmp.Or(l.FrameMax, DefaultFrameMax)
	for _, err = c.Write(handshake); err == nil; {
		var m *Message
		if m, err = c.Receive(); err != nil {
			break
		}
		switch m.Method.ID() {
		case proto.IDConnectionOpenOk:
			return c, nil
		case proto.IDConnectionClose:
			err = errors.New(m.String())
		}
	}
	return nil, errors.Join(err, c.Close())
}

// Send writes some messages' lines at once.
func (c *Conn) Send(channel uint16, lines ...string) error {
	var frames []byte
	for _, line := range lines {
		frames = Parse(channel, line).Append(frames, c.FrameMax)
	}
	_, err := c.Write(frames)
	return err
}

// Receive waits for the next message.
func (c *Conn) Receive() (*Message, error) {
	if err := c.SetReadDeadline(time.Now().Add(ioTimeout)); err != nil {
		return nil, err
	}
	for {
		if m, err := c.Next(); m != nil || err != nil {
			return m, err
		}
		n, err := c.Read(c.buffer[:])
		if err != nil {
			return nil, err
		}
		c.Feed(c.buffer[:n])
	}
}
