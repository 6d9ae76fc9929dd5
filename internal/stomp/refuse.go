package stomp

import (
	"bytes"
	"io"

	"github.com/leveretmq/leveret/internal/front"
)

// Refuse answers a new client's first frame with why there is no broker for it.
func Refuse(conn io.ReadWriter, reason string) {
	frames := front.NewGreetingScanner(conn, func(data []byte) (int, error) { return bytes.IndexByte(data, 0) + 1, nil })
	if frames.Scan() {
		_, _ = conn.Write(appendError(nil, unknown, &problem{message: "Service unavailable", detail: reason}, "", "")) // the client has gone
	}
}
