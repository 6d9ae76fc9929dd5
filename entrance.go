package leveret

import (
	"crypto/tls"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/leveretmq/leveret/internal/admin"
)

// entrance describes this node to the API, which may run on another.
func (s *Server) entrance() admin.Entrance {
	e := admin.Entrance{Node: s.config.Node, PID: os.Getpid(), Started: s.started}
	e.DataDir, _ = filepath.Abs(s.config.DataDir) // its reader has another working directory; this one has just been used
	for _, v := range s.config.services() {
		for _, address := range s.Addresses(v.protocol) {
			e.Listeners = append(e.Listeners, admin.Listener{Protocol: v.rabbitName, Address: address, TLS: v.secure})
		}
	}
	if s.config.TLSCert != "" {
		e.CertificateExpiry = s.certificates.http.Load().Certificates[0].Leaf.NotAfter
	}
	return e
}

// label tells the leader what a client speaks and, if that is HTTP, which node it has come to.
func (g *gateway) label() string {
	if g.frontEnd != nil {
		return string(g.protocol)
	}
	description, _ := json.Marshal(g.entrance()) // it holds only strings, numbers and times
	return string(g.protocol) + " " + string(description)
}

// readLabel returns the protocol, and the socket with the entrance in its local address if the label has one.
func readLabel(label string, socket net.Conn) (Protocol, net.Conn) {
	protocol, description, _ := strings.Cut(label, " ")
	address := &admin.EntranceAddr{Addr: socket.LocalAddr()}
	if json.Unmarshal([]byte(description), &address.Entrance) != nil {
		return Protocol(protocol), socket
	}
	conn := entered{socket, address}
	if secured, ok := socket.(connectionStater); ok {
		return Protocol(protocol), enteredTLS{conn, secured}
	}
	return Protocol(protocol), conn
}

type entered struct {
	net.Conn
	address net.Addr
}

func (e entered) LocalAddr() net.Addr { return e.address }

type connectionStater interface{ ConnectionState() tls.ConnectionState }

type enteredTLS struct {
	entered
	connectionStater
}
