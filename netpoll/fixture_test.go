package netpoll

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"
)

const patience = 30 * time.Second

// A script is a handler's behaviour. Any part may be left out.
type script struct {
	open    func(c *Conn)
	receive func(c *Conn, data []byte) int
	wake    func(c *Conn)
}

var echo = script{receive: func(c *Conn, data []byte) int {
	send(c, data)
	return len(data)
}}

func send(c *Conn, data []byte) { c.SetOutput(append(c.Output(), data...)) }

// An actor plays a script and checks that nothing follows Closed.
type actor struct {
	script
	t      testing.TB
	conn   *Conn
	done   bool
	closed chan error
}

func (a *actor) checkOpen(call string) {
	if a.done {
		a.t.Errorf("%s was called after Closed", call)
	}
}

func (a *actor) Receive(data []byte) int {
	a.checkOpen("Receive")
	if a.receive == nil {
		return len(data)
	}
	return a.receive(a.conn, data)
}

func (a *actor) Wake() {
	a.checkOpen("Wake")
	if a.wake != nil {
		a.wake(a.conn)
	}
}

func (a *actor) Closed(err error) {
	a.checkOpen("Closed")
	a.done = true
	a.closed <- err
}

var tlsConfigs = sync.OnceValues(func() (server, client *tls.Config) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.NewChaCha8([32]byte{}), template, template, public, private))
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}},
		&tls.Config{RootCAs: roots, ServerName: "localhost"}
})

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type logBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, p...)
	return len(p), nil
}

func (l *logBuffer) contains(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytes.Contains(l.text, []byte(text))
}

// A fixture is a server, with one loop unless told otherwise, on a loopback port.
type fixture struct {
	testing.TB
	secure   bool
	server   *Server
	listener net.Listener
	served   chan error
	log      logBuffer
	actors   chan *actor // awaiting their connections
	opened   chan *actor
}

func newFixture(t testing.TB, secure bool, options Options) *fixture {
	f := &fixture{TB: t, secure: secure, served: make(chan error, 1), actors: make(chan *actor, 1), opened: make(chan *actor, 1)}
	options.Loops = max(options.Loops, 1)
	options.Logger = slog.New(slog.NewTextHandler(&f.log, nil))
	f.server = must(NewServer(options))
	f.listener = listen()
	go func() {
		if config, _ := tlsConfigs(); secure {
			f.served <- f.server.ServeTLS(f.listener, config, patience, f.open)
		} else {
			f.served <- f.server.Serve(f.listener, f.open)
		}
	}()
	t.Cleanup(func() { f.check(f.server.Close()) })
	return f
}

func listen() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

func (f *fixture) open(c *Conn) Handler {
	a := <-f.actors
	a.conn = c
	f.opened <- a
	if a.open != nil {
		a.open(c)
	}
	return a
}

// A client is the far end of a connection.
type client struct {
	net.Conn
	tcp *net.TCPConn
}

func (f *fixture) dial(l net.Listener) *net.TCPConn {
	tcp := must(net.Dial("tcp", l.Addr().String())).(*net.TCPConn)
	f.Cleanup(func() { tcp.Close() })
	f.check(tcp.SetDeadline(time.Now().Add(patience)))
	return tcp
}

func (f *fixture) cast(s script) { f.actors <- &actor{script: s, t: f.TB, closed: make(chan error, 2)} }

func (f *fixture) connect(s script) (client, *actor) {
	f.cast(s)
	tcp := f.dial(f.listener)
	c := client{tcp, tcp}
	if f.secure {
		c.Conn = f.secured(tcp)
	}
	return c, await(f, f.opened)
}

func (f *fixture) secured(transport net.Conn) net.Conn {
	_, config := tlsConfigs()
	c := tls.Client(transport, config)
	f.check(c.Handshake())
	return c
}

func (f *fixture) check(err error) {
	if err != nil {
		f.Helper()
		f.Fatal(err)
	}
}

func (f *fixture) write(c net.Conn, data []byte) {
	f.Helper()
	_, err := c.Write(data)
	f.check(err)
}

func (f *fixture) expect(c net.Conn, want []byte) {
	f.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(c, got)
	f.check(err)
	if !bytes.Equal(got, want) {
		f.Fatalf("read %.40q, want %.40q (%d bytes)", got, want, len(want))
	}
}

func (f *fixture) expectEOF(c net.Conn) {
	f.Helper()
	if n, err := c.Read(make([]byte, 1)); n != 0 || !errors.Is(err, io.EOF) {
		f.Fatalf("read %d bytes and %v, want EOF", n, err)
	}
}

func (f *fixture) ping(c net.Conn) {
	f.Helper()
	f.write(c, []byte("ping"))
	f.expect(c, []byte("ping"))
}

// settle lets the loop go round often enough to do anything it was going to.
func (f *fixture) settle() {
	c, a := f.connect(echo)
	for range 50 {
		f.ping(c)
	}
	f.check(c.Close())
	_ = await(f, a.closed)
}

// writeUntilBlocked writes in the background and returns once the server is not reading.
func (f *fixture) writeUntilBlocked(c net.Conn, a *actor, data []byte) (finished <-chan error) {
	done := make(chan error, 1)
	go func() {
		_, err := c.Write(data)
		done <- err
	}()
	f.eventually("reading stops", func() bool {
		before := a.conn.BytesIn()
		f.settle()
		return a.conn.BytesIn() == before
	})
	return done
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("timed out waiting until %s", what)
		}
	}
}

func await[T any](t testing.TB, values <-chan T) T {
	t.Helper()
	select {
	case value := <-values:
		return value
	case <-time.After(patience):
		t.Fatal("timed out")
		panic("unreachable")
	}
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}
