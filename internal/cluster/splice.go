package cluster

import (
	"cmp"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// splice copies both ways until the server's side is done. Each side hears when the other has no more to say.
func splice(clientSide, serverSide net.Conn) {
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_ = pass(serverSide, clientSide)
		closeWrite(serverSide)
	}()
	if errors.Is(pass(clientSide, serverSide), io.EOF) {
		// Closing with input unread would reset the connection, and could cost the client the last reply.
		closeWrite(clientSide)
		select {
		case <-sent:
		case <-time.After(time.Second):
		}
	}
	_, _ = clientSide.Close(), serverSide.Close()
	<-sent
}

var largeBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// pass is io.Copy that holds a large buffer only while reads fill a small one: most clients are idle.
func pass(to io.Writer, from io.Reader) error {
	small := make([]byte, 2048)
	copyOnce := func(buffer []byte) (busy bool, err error) {
		n, err := from.Read(buffer)
		if n > 0 {
			_, writeErr := to.Write(buffer[:n])
			err = cmp.Or(writeErr, err)
		}
		return n >= len(small), err
	}
	for {
		busy, err := copyOnce(small)
		if busy {
			large := largeBuffers.Get().(*[128 << 10]byte)
			for busy && err == nil {
				busy, err = copyOnce(large[:])
			}
			largeBuffers.Put(large)
		}
		if err != nil {
			return err
		}
	}
}

func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}
