package cluster

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// minSecretBytes is a floor because whoever can connect sees the public key, and may guess at leisure.
	minSecretBytes = 16
	// deadAfter is how long a connection may go unanswered. The kernel's own patience is a quarter of an hour.
	deadAfter = 5 * time.Second
)

// ErrWrongSecret reports a node that has proved another secret.
var ErrWrongSecret = errors.New("its cluster-secret-file holds another secret")

// Network makes the connections between nodes. They are TLS, with a key that both ends derive from the secret.
type Network struct{ config *tls.Config }

// NewNetwork reads the secret from a file. White space around it does not count.
func NewNetwork(secretFile string) (*Network, error) {
	secret, err := os.ReadFile(secretFile)
	if err == nil {
		secret, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), secret)
	}
	if err != nil {
		return nil, err
	}
	if secret = bytes.TrimSpace(secret); len(secret) < minSecretBytes {
		return nil, fmt.Errorf("%s holds %d characters, and a secret needs at least %d; openssl rand -hex 32 makes one", secretFile, len(secret), minSecretBytes)
	}
	seed, err := hkdf.Key(sha256.New, secret, nil, "leveret cluster", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	public := ed25519.PublicKey(key[ed25519.SeedSize:])
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, key)
	if err != nil {
		return nil, err
	}
	return &Network{&tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:   tls.RequireAnyClientCert,
		// There is no authority or name to verify. The handshake proves that the peer has the key, which is checked here.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrWrongSecret
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}}, nil
}

var keepAlive = net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: int(deadAfter / time.Second)}

// Dial is for [Options.Dial].
func (w *Network) Dial(ctx context.Context, address string) (net.Conn, error) {
	return (&tls.Dialer{NetDialer: &net.Dialer{KeepAliveConfig: keepAlive}, Config: w.config}).DialContext(ctx, "tcp", address)
}

// Accept returns a connection for [Node.Serve], whose first read makes the handshake.
func (w *Network) Accept(conn net.Conn) net.Conn {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(keepAlive) // a connection that has failed already says so when it is read
	}
	return tls.Server(conn, w.config)
}

// dropWhenSilent ends a connection whose data goes unacknowledged, which TCP would send again ever
// more rarely. It is not for a client's connection, whose reader may rightly be paused for long.
func dropWhenSilent(conn net.Conn) {
	secured, ok := conn.(*tls.Conn)
	if !ok {
		return
	}
	if raw, err := secured.NetConn().(syscall.Conn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(deadAfter.Milliseconds()))
		})
	}
}
