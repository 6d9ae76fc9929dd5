package admin

import (
	"net"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/trust"
)

// attempt describes where a login comes from.
func (r *request) attempt(name, password string) auth.Attempt {
	return auth.Attempt{Protocol: "http", Peer: net.TCPAddrFromAddrPort(r.client), Relayed: trust.Relayed(r.Header), Name: name, Password: password}
}
