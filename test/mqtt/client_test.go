package mqtt

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/test/brokertest"
)

// The first bytes of packets, and the flags of a PUBLISH.
const (
	connect, connack              = 0x10, 0x20
	publish, qos1, qos2           = 0x30, 0x02, 0x04
	retain, dup                   = 0x01, 0x08
	puback, pubrec                = 0x40, 0x50
	pubrel, pubcomp               = 0x62, 0x70
	subscribe, suback             = 0x82, 0x90
	unsubscribe, unsuback         = 0xA2, 0xB0
	pingreq, pingresp, disconnect = 0xC0, 0xD0, 0xE0
)

func u16(n int) string         { return string(binary.BigEndian.AppendUint16(nil, uint16(n))) }
func u32(n int) string         { return string(binary.BigEndian.AppendUint32(nil, uint32(n))) }
func sized(text string) string { return u16(len(text)) + text }
func counted(text string) string {
	return string(binary.AppendUvarint(nil, uint64(len(text)))) + text
}

func packet(header byte, fields ...string) string {
	return string([]byte{header}) + counted(strings.Join(fields, ""))
}

func sessionExpiry(seconds int) string { return "\x11" + u32(seconds) }
func messageExpiry(seconds int) string { return "\x02" + u32(seconds) }
func willDelay(seconds int) string     { return "\x18" + u32(seconds) }

// login is a CONNECT. It is of MQTT 5 unless it is old, and its will goes to the topic "will".
type login struct {
	id, user, password   string
	old, resume          bool
	properties           string
	will, willProperties string
}

func kept(id string) login { return login{id: id, resume: true, properties: sessionExpiry(3600)} }

// client writes packets as it is told, and answers nothing by itself.
type client struct {
	net.Conn
	t       *testing.T
	input   *bufio.Reader
	old     bool
	resumed bool
}

func newClient(t *testing.T, conn net.Conn) *client {
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(brokertest.Patience)))
	return &client{Conn: conn, t: t, input: bufio.NewReader(conn)}
}

func (c *client) write(packets ...string) {
	c.t.Helper()
	_, err := io.WriteString(c.Conn, strings.Join(packets, ""))
	must(c.t, err)
}

// read returns the header 0 at the end of the connection.
func (c *client) read() (header byte, body string) {
	c.t.Helper()
	header, err := c.input.ReadByte()
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return 0, ""
	}
	must(c.t, err)
	length, err := binary.ReadUvarint(c.input)
	must(c.t, err)
	data := make([]byte, length)
	_, err = io.ReadFull(c.input, data)
	must(c.t, err)
	return header, string(data)
}

// expect reads a packet whose body must start with some fields.
func (c *client) expect(header byte, start ...string) (body string) {
	c.t.Helper()
	got, body := c.read()
	if want := strings.Join(start, ""); got != header || !strings.HasPrefix(body, want) {
		c.t.Fatalf("got %#x %.200q, want %#x %q", got, body, header, want)
	}
	return body
}

// expectAfterAlarm skips the PINGRESPs that a client is sent while it is held back.
func (c *client) expectAfterAlarm(want byte) {
	c.t.Helper()
	header := byte(pingresp)
	for header == pingresp {
		header, _ = c.read()
	}
	equal(c.t, header, want)
}

// expectEnd wants a reason code if the version has them.
func (c *client) expectEnd(code string) {
	c.t.Helper()
	if !c.old {
		c.expect(disconnect, code)
	}
	c.expect(0)
}

func (c *client) properties(list ...string) string {
	if c.old {
		return ""
	}
	return counted(strings.Join(list, ""))
}

func (c *client) connectPacket(l login) string {
	level, flags, payload := byte(5), byte(0x02), sized(l.id)
	if c.old = l.old; l.old {
		level = 4
	}
	if l.resume {
		flags = 0
	}
	if l.will != "" {
		flags |= 0x0C
		payload += c.properties(l.willProperties) + sized("will") + sized(l.will)
	}
	if l.user != "" {
		flags |= 0xC0
		payload += sized(l.user) + sized(cmp.Or(l.password, password))
	}
	return packet(connect, sized("MQTT"), string([]byte{level, flags, 0, 0}), c.properties(l.properties), payload)
}

func (c *client) logIn(l login) (code byte) {
	c.t.Helper()
	c.write(c.connectPacket(l))
	body := c.expect(connack)
	c.resumed = body[0] == 1
	return body[1]
}

// leave returns when the broker has handled all that was sent.
func (c *client) leave(fields ...string) {
	c.t.Helper()
	c.write(packet(disconnect, fields...))
	for header, _ := c.read(); header != 0; {
		header, _ = c.read()
	}
}

func (c *client) trySubscribe(filter string, options byte, properties ...string) (code byte) {
	c.t.Helper()
	c.write(packet(subscribe, u16(1), c.properties(properties...), sized(filter), string([]byte{options})))
	body := c.expect(suback, u16(1))
	return body[len(body)-1]
}

func (c *client) subscribe(filter string, options byte, properties ...string) *client {
	c.t.Helper()
	equal(c.t, c.trySubscribe(filter, options, properties...), options&3)
	return c
}

func (c *client) unsubscribe(filter string) {
	c.t.Helper()
	c.write(packet(unsubscribe, u16(1), c.properties(), sized(filter)))
	c.expect(unsuback, u16(1))
}

func (c *client) publishPacket(flags byte, id int, topic, payload string, properties ...string) string {
	head := sized(topic)
	if flags&(qos1|qos2) != 0 {
		head += u16(id)
	}
	return packet(publish|flags, head, c.properties(properties...), payload)
}

// publish goes through all the steps of QoS 1 or 2.
func (c *client) publish(flags byte, topic, payload string, properties ...string) {
	c.t.Helper()
	c.write(c.publishPacket(flags, 9, topic, payload, properties...))
	if flags&qos2 == 0 {
		equal(c.t, c.expect(puback), u16(9))
		return
	}
	equal(c.t, c.expect(pubrec), u16(9))
	c.write(packet(pubrel, u16(9)))
	equal(c.t, c.expect(pubcomp), u16(9))
}

type message struct {
	flags                          byte
	id, topic, properties, payload string
}

func (c *client) next() message {
	c.t.Helper()
	header, body := c.read()
	if header&0xF0 != publish {
		c.t.Fatalf("got %#x %.200q, want a message", header, body)
	}
	take := func(n int) (field string) {
		field, body = body[:n], body[n:]
		return field
	}
	m := message{flags: header & 0xF}
	m.topic = take(int(binary.BigEndian.Uint16([]byte(take(2)))))
	if m.flags&(qos1|qos2) != 0 {
		m.id = take(2)
	}
	if !c.old {
		length, n := binary.Uvarint([]byte(body))
		m.properties = take(n + int(length))[n:]
	}
	m.payload = body
	return m
}

// receive reads a message, given as TOPIC=PAYLOAD, and does not answer it.
func (c *client) receive(want string) message {
	c.t.Helper()
	m := c.next()
	equal(c.t, fmt.Sprintf("%s=%s", m.topic, m.payload), want)
	return m
}

// expectNothing shows that no message is on its way, by sending one that would have to follow it.
func (c *client) expectNothing() {
	c.t.Helper()
	fence := "$fence/" + c.LocalAddr().String()
	c.subscribe(fence, 0)
	c.write(c.publishPacket(0, 0, fence, ""))
	c.receive(fence + "=")
	c.unsubscribe(fence)
}
