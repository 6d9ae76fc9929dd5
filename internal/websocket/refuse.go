package websocket

import (
	"bufio"
	"io"
	"net/http"
)

// Refuse answers a new client's request with why there is no broker for it.
func Refuse(conn io.ReadWriter, reason string) {
	if _, err := http.ReadRequest(bufio.NewReader(io.LimitReader(conn, maxRequestBytes))); err == nil {
		_, _ = conn.Write(appendRefusal(nil, http.StatusServiceUnavailable, reason)) // the client has gone
	}
}
