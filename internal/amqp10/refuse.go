package amqp10

import (
	"bufio"
	"bytes"
	"io"

	"github.com/leveretmq/leveret/internal/front"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

// RefuseBeside returns a function that tells a new client why there is no broker for it, and leaves
// one that does not start with AMQP 1.0's header to other.
func RefuseBeside(other func(io.ReadWriter, string)) func(conn io.ReadWriter, reason string) {
	return func(conn io.ReadWriter, reason string) {
		buffered := struct {
			*bufio.Reader
			io.Writer
		}{bufio.NewReader(conn), conn}
		header, _ := buffered.Peek(len(wire.ProtocolHeader)) // other meets the error too
		if string(header) == wire.SASLProtocolHeader || string(header) == wire.ProtocolHeader {
			refuse(buffered, string(header) == wire.SASLProtocolHeader, reason)
		} else {
			other(buffered, reason)
		}
	}
}

// refuse lets any login pass, because only a close can carry a reason and clients take a failed login to be final.
func refuse(conn io.ReadWriter, sasl bool, reason string) {
	var answers [][]byte // to each header or frame of the client's
	if sasl {
		answers = [][]byte{wire.AppendSASLMechanisms([]byte(wire.SASLProtocolHeader), "PLAIN", "EXTERNAL", "ANONYMOUS"), wire.AppendSASLOutcome(nil, wire.SASLOK)}
	}
	encoded, properties := wire.OpenMap(nil)
	encoded = wire.AppendBool(wire.AppendSymbol(encoded, "amqp:connection-establishment-failed"), true)
	open := wire.OpenFrame{ContainerID: "leveret", MaxFrameSize: maxHandshakeFrameBytes, Properties: wire.Encoded(properties.Close(encoded, 2))}
	answers = append(answers, []byte(wire.ProtocolHeader), wire.AppendClose(open.Append(nil), conditionf(connectionForced, "%s", reason)))

	pieces := front.NewGreetingScanner(conn, func(data []byte) (size int, err error) {
		if size = len(wire.ProtocolHeader); len(data) >= size && bytes.HasPrefix(data, []byte("AMQP")) {
			return size, nil
		}
		_, size, err = wire.ReadFrame(data, maxHandshakeFrameBytes)
		return size, err
	})
	for _, answer := range answers {
		if !pieces.Scan() {
			return
		}
		if _, err := conn.Write(answer); err != nil {
			return
		}
	}
}
