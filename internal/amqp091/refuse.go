package amqp091

import (
	"io"

	"github.com/leveretmq/leveret/proto"
)

// Refuse tells a new client why there is no broker for it. The close comes in place of
// connection.start: any later, client libraries would take it for a wrong password or vhost.
func Refuse(conn io.ReadWriter, reason string) {
	if _, err := io.ReadFull(conn, make([]byte, len(proto.Header))); err != nil {
		return
	}
	text := "CONNECTION_FORCED - " + reason
	refusal := &proto.ConnectionClose{ReplyCode: uint16(proto.ConnectionForced), ReplyText: text[:min(len(text), 255)]}
	if _, err := conn.Write(refusal.Append(nil, 0)); err == nil {
		_, _ = conn.Read(make([]byte, 64)) // its answer, which would reset the connection if it came after the close
	}
}
