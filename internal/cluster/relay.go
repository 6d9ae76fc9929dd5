package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// patienceTicks is how long a client is kept waiting for an election before it is refused.
	patienceTicks = 5 * electionTicks
	// goodbyeTicks is how long a former leader's last words may take to reach a client.
	goodbyeTicks = farewellTicks + 2
)

// view is where clients are to go.
type view struct {
	leader, address string
	serving         bool // this node leads, and its broker runs
	since           time.Time
	outdated        context.Context
	outdate         context.CancelFunc
}

func newView() *view {
	v := &view{since: time.Now()}
	v.outdated, v.outdate = context.WithCancel(context.Background())
	return v
}

func (n *Node) see(leader string, serving bool) {
	old := n.view.Load()
	if leader == old.leader && serving == old.serving {
		return
	}
	v := newView()
	v.leader, v.serving = leader, serving
	if p := n.peers[leader]; p != nil {
		v.address = p.address
	}
	if leader != old.leader && leader != "" && n.state.Term > n.electedIn {
		n.elections, n.electedIn = n.elections+1, n.state.Term
		n.logger.Info("the cluster has a leader", "leader", leader, "term", n.state.Term)
	}
	n.view.Store(v)
	old.outdate()
	n.publishStatus()
}

// client is what a leader must know of a connection that another node has accepted.
type client struct {
	Protocol string         `json:"protocol"`
	Remote   netip.AddrPort `json:"remote"`
	Local    netip.AddrPort `json:"local"`
	TLS      *clientTLS     `json:"tls,omitempty"`
}

// clientTLS is the outcome of a handshake. The node that made it has verified the chain.
type clientTLS struct {
	Version     uint16   `json:"version"`
	CipherSuite uint16   `json:"cipher_suite"`
	ServerName  string   `json:"server_name"`
	Chain       [][]byte `json:"chain"`
}

func describeClient(protocol string, conn net.Conn) *client {
	c := &client{Protocol: protocol}
	if remote, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		c.Remote = remote.AddrPort()
	}
	if local, ok := conn.LocalAddr().(*net.TCPAddr); ok {
		c.Local = local.AddrPort()
	}
	if secured, ok := conn.(*tls.Conn); ok {
		state := secured.ConnectionState()
		c.TLS = &clientTLS{Version: state.Version, CipherSuite: state.CipherSuite, ServerName: state.ServerName}
		for _, chain := range state.VerifiedChains[:min(1, len(state.VerifiedChains))] {
			for _, certificate := range chain {
				c.TLS.Chain = append(c.TLS.Chain, certificate.Raw)
			}
		}
	}
	return c
}

// Leads reports whether this node's broker serves.
func (n *Node) Leads() bool { return n.view.Load().serving }

// AwaitLeader waits through an election, and reports whether this node is the one that serves.
// Its error says why none does.
func (n *Node) AwaitLeader(ctx context.Context) (here bool, err error) {
	for patience := time.After(n.ticks(patienceTicks)); ; {
		v := n.view.Load()
		if v.serving || v.address != "" {
			return v.serving, nil
		}
		if v.leader != "" || time.Since(v.since) < n.ticks(patienceTicks) {
			select {
			case <-v.outdated.Done():
				continue
			case <-patience:
			case <-ctx.Done():
			}
		}
		return false, errors.New(cmp.Or(n.Status().Problem, "node "+n.options.Name+" has been elected, and its broker is starting"))
	}
}

// Relay passes a client to the leader, and returns when either has left or the lead has moved.
// After an error nothing has been read from conn.
func (n *Node) Relay(ctx context.Context, protocol string, conn net.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, n.ticks(patienceTicks))
	defer cancel()
	for {
		if here, err := n.AwaitLeader(ctx); err != nil {
			return err
		} else if here { // it has been elected since the caller asked
			return n.admit(describeClient(protocol, conn), conn)
		}
		v := n.view.Load()
		if v.address == "" {
			continue
		}
		l, err := n.connect(v.outdated, v.leader, v.address, hello{Purpose: forClient, Client: describeClient(protocol, conn)})
		if err == nil {
			defer l.close()
			defer context.AfterFunc(v.outdated, func() { time.AfterFunc(n.ticks(goodbyeTicks), func() { _, _ = l.Close(), conn.Close() }) })()
			splice(conn, l)
			return nil
		}
		if n.sleep(v.outdated, 1); ctx.Err() != nil {
			return fmt.Errorf("node %s cannot pass clients to the leader, %s: %w", n.options.Name, v.leader, err)
		}
	}
}

// CloseWrite passes the end of the input on.
func (l *link) CloseWrite() error {
	closeWrite(l.Conn)
	return nil
}

func (n *Node) receiveClient(l *link, answer func(refusal error) bool) {
	v := n.view.Load()
	if v.leader == n.options.Name && !v.serving {
		n.sleep(v.outdated, patienceTicks/2)
		v = n.view.Load()
	}
	if !v.serving || l.theirs.Client == nil {
		answer(errNotLeading)
	} else if answer(nil) {
		if err := n.admit(l.theirs.Client, l); err != nil {
			n.logger.Warn("a client of another node could not be served", "remote", l.theirs.Client.Remote, "error", err)
		}
	}
}

// admit joins a client to this node's broker, until either has left.
func (n *Node) admit(c *client, conn net.Conn) error {
	socket, near, err := newRelayed(c)
	if err != nil {
		return err
	}
	n.options.Relayed(c.Protocol, socket)
	splice(conn, near)
	return nil
}

// relayed is a socket that stands for a client of another node. The event loops need a real one.
type relayed struct {
	*net.UnixConn
	client *client
}

func (r relayed) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(r.client.Remote) }
func (r relayed) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(r.client.Local) }

type relayedTLS struct {
	relayed
	state tls.ConnectionState
}

func (r relayedTLS) ConnectionState() tls.ConnectionState { return r.state }

// newRelayed returns the two ends of a socket pair: the broker's, and this node's.
func newRelayed(c *client) (far, near net.Conn, err error) {
	var state tls.ConnectionState
	if c.TLS != nil {
		state = tls.ConnectionState{Version: c.TLS.Version, CipherSuite: c.TLS.CipherSuite, ServerName: c.TLS.ServerName, HandshakeComplete: true}
		for _, raw := range c.TLS.Chain {
			certificate, err := x509.ParseCertificate(raw)
			if err != nil {
				return nil, nil, err
			}
			state.PeerCertificates = append(state.PeerCertificates, certificate)
			state.VerifiedChains = [][]*x509.Certificate{state.PeerCertificates}
		}
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	files := [...]*os.File{os.NewFile(uintptr(pair[0]), "relay"), os.NewFile(uintptr(pair[1]), "relay")}
	defer files[0].Close()
	defer files[1].Close()
	if near, err = net.FileConn(files[0]); err != nil {
		return nil, nil, err
	}
	if far, err = net.FileConn(files[1]); err != nil {
		return nil, nil, errors.Join(err, near.Close())
	}
	socket := relayed{far.(*net.UnixConn), c}
	if c.TLS != nil {
		return relayedTLS{socket, state}, near, nil
	}
	return socket, near, nil
}
