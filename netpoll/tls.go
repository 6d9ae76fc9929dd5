package netpoll

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"
)

const (
	// recordBytes is room for the record that the previous read left incomplete.
	recordBytes = 17 << 10
	// sealBytes is the most output encrypted for one write.
	sealBytes = 2 * fullOutputBytes
)

// ServeTLS is like Serve, but calls open only after a TLS handshake, which must
// finish within handshakeTimeout. Failed handshakes are logged.
func (s *Server) ServeTLS(l net.Listener, config *tls.Config, handshakeTimeout time.Duration, open func(*Conn) Handler) error {
	if config == nil {
		return errors.New("netpoll: ServeTLS needs a TLS configuration")
	}
	if handshakeTimeout <= 0 {
		return fmt.Errorf("netpoll: the TLS handshake timeout must be positive, not %v", handshakeTimeout)
	}
	return s.accept(l, open, func(c *Conn, original net.Conn) {
		s.prepare(c, original, handshakeTimeout, (*Conn).start, func(ctx context.Context) error {
			err := c.handshake(ctx, original, config)
			if err != nil {
				s.options.Logger.Info("TLS handshake failed", "remote", c.remote, "error", err)
			}
			return err
		})
	})
}

// TLS returns the outcome of the handshake, or nil on a plain connection.
func (c *Conn) TLS() *tls.ConnectionState {
	if c.tls == nil {
		return c.earlierTLS
	}
	return new(c.tls.records.ConnectionState())
}

// A tlsLayer is the transport beneath crypto/tls. During the handshake it is
// the blocking socket. Afterwards it reads and writes memory only, so the loop
// can decrypt and encrypt many records for each system call.
type tlsLayer struct {
	net.Conn
	records  *tls.Conn
	owner    *Conn  // nil during the handshake
	received []byte // ciphertext that crypto/tls has not taken yet
	sealed   buffer // pending output that is already encrypted
}

func (t *tlsLayer) Read(p []byte) (int, error) {
	if t.owner == nil {
		return t.Conn.Read(p)
	}
	if len(t.received) == 0 {
		// After a timeout, crypto/tls keeps a partial record and can be read again.
		return 0, os.ErrDeadlineExceeded
	}
	n := copy(p, t.received)
	t.received = t.received[n:]
	return n, nil
}

func (t *tlsLayer) Write(p []byte) (int, error) {
	if t.owner == nil {
		return t.Conn.Write(p)
	}
	if t.owner.writeErr == nil {
		t.sealed.add(&t.owner.loop.spare, p)
	}
	return len(p), nil
}

func (c *Conn) handshake(ctx context.Context, original net.Conn, config *tls.Config) error {
	t := &tlsLayer{Conn: original}
	t.records = tls.Server(t, config)
	if err := t.records.HandshakeContext(ctx); err != nil {
		return err
	}
	t.owner, c.tls = c, t
	c.readable = true // the handshake may have read ahead
	return nil
}

// readTLS reads the socket once and appends the content of every whole record to dst.
func (c *Conn) readTLS(dst []byte) ([]byte, error) {
	if c.loop.ciphertext == nil {
		c.loop.ciphertext = make([]byte, readBufferBytes)
	}
	n, socketErr := c.readSocket(c.loop.ciphertext[:cap(dst)-len(dst)-recordBytes])
	c.tls.received = c.loop.ciphertext[:n]
	for {
		dst = slices.Grow(dst, 1)
		n, err := c.tls.records.Read(dst[len(dst):cap(dst)])
		dst = dst[:len(dst)+n]
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.write(&c.tls.sealed) // a key update is answered even if the handler says nothing
			return dst, socketErr
		}
		if err != nil {
			return dst, err
		}
	}
}

// flushTLS encrypts only as far ahead as the socket keeps up.
func (c *Conn) flushTLS() {
	c.write(&c.tls.sealed)
	for len(c.out.data) > 0 && c.writable() {
		plain := c.out.data[:min(len(c.out.data), sealBytes)]
		c.tls.sealed.reserve(&c.loop.spare, len(plain)+len(plain)/32+minBufferBytes)
		if _, err := c.tls.records.Write(plain); err != nil {
			c.failWrites(err)
			return
		}
		c.bytesOut.Add(uint64(len(plain)))
		c.out.consume(&c.loop.spare, len(plain))
		c.write(&c.tls.sealed)
	}
}

func (c *Conn) dropSealed() {
	if c.tls != nil {
		c.tls.sealed.drop(&c.loop.spare)
	}
}

// closeTLS sends close_notify. Calling it again does nothing.
func (c *Conn) closeTLS() {
	_ = c.tls.records.CloseWrite() // it writes to memory
	c.write(&c.tls.sealed)
}
