package conversion

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/test/brokertest"
)

// mqttClient speaks just enough of MQTT 5.
type mqttClient struct {
	*stage
	conn   net.Conn
	reader *bufio.Reader
}

func sized(text string) string {
	return string(binary.BigEndian.AppendUint16(nil, uint16(len(text)))) + text
}
func counted(text string) string { return string(binary.AppendUvarint(nil, uint64(len(text)))) + text }

func userProperty(name, value string) string { return "\x26" + sized(name) + sized(value) }

func (s *stage) dialMQTT() *mqttClient {
	conn, err := net.Dial("tcp", s.mqtt)
	brokertest.Must(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	brokertest.Must(s.t, conn.SetDeadline(time.Now().Add(brokertest.Patience)))
	c := &mqttClient{s, conn, bufio.NewReader(conn)}
	c.write("\x10", sized("MQTT")+"\x05\xc2\x00\x00\x00"+sized("")+sized("guest")+sized("guest"))
	c.read()
	return c
}

func (c *mqttClient) write(header, body string) {
	_, err := io.WriteString(c.conn, header+counted(body))
	brokertest.Must(c.t, err)
}

func (c *mqttClient) read() (header byte, body []byte) {
	header, _ = c.reader.ReadByte()
	size, err := binary.ReadUvarint(c.reader)
	brokertest.Must(c.t, err)
	body = make([]byte, size)
	_, err = io.ReadFull(c.reader, body)
	brokertest.Must(c.t, err)
	return header, body
}

func (c *mqttClient) subscribe(filter string) *mqttClient {
	c.write("\x82", "\x00\x01\x00"+sized(filter)+"\x01")
	c.read()
	return c
}

// receive describes the next message. Only the order of its user properties has a meaning.
func (c *mqttClient) receive() string {
	header, rest := c.read()
	take := func(n int) []byte {
		taken := rest[:n]
		rest = rest[n:]
		return taken
	}
	text := func() []byte { return take(int(binary.BigEndian.Uint16(take(2)))) }
	topic, qos := text(), header>>1&3
	if qos > 0 {
		c.write("\x40", string(take(2)))
	}
	size, n := binary.Uvarint(rest)
	body := rest[n+int(size):]
	var properties, users []string
	for rest = rest[n:][:size]; len(rest) > 0; {
		switch id := take(1)[0]; id {
		case 0x02:
			properties = append(properties, "expires")
			take(4)
		case 0x26:
			users = append(users, fmt.Sprintf("%s=%s", text(), abridged(text())))
		default:
			properties = append(properties, fmt.Sprintf("%s=%s", map[byte]string{3: "content-type", 8: "response-topic", 9: "correlation-data"}[id], abridged(text())))
		}
	}
	slices.Sort(properties)
	return fmt.Sprintf("%s, QoS %d, [%s], users [%s], %s", topic, qos, strings.Join(properties, " "), strings.Join(users, " "), abridged(body))
}
