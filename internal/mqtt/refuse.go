package mqtt

import (
	"errors"
	"io"

	"github.com/leveretmq/leveret/internal/front"
)

// Refuse tells a new client that there is no broker for it, and in MQTT 5 why.
func Refuse(conn io.ReadWriter, why string) {
	var r reader
	packets := front.NewGreetingScanner(conn, func(data []byte) (size int, err error) {
		_, r.rest, size, err = splitPacket(data, 0)
		return size, err
	})
	if !packets.Scan() || packets.Bytes()[0] != connect {
		return
	}
	_, level := r.binary(), r.byte()
	body := []byte{0, unavailable.returnCode()}
	if level == v5 {
		r.take(3) // the flags and the keep-alive
		limit := min(r.properties(level, inConnect).number(maximumPacketSize, maxPacketBytes), maxPacketBytes)
		body = appendExplanation([]byte{0, byte(unavailable)}, errors.New(why), int(limit))
	}
	_, _ = conn.Write(appendPacket(nil, connack, body)) // the client has gone
}
