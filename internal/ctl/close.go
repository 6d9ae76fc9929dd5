package ctl

import (
	"net/http"
	"time"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

type closing struct {
	Explanation string `arg:"" help:"The reason that the client is given."`
}

func (c *closing) close(s *session, connection string) error {
	header := http.Header{"X-Reason": {printable(c.Explanation)}}
	answer, err := s.api.Open(s.ctx, http.MethodDelete, management.Path("connections", connection), header, nil)
	if err != nil {
		return err
	}
	return answer.Close()
}

// closeAll closes the connections listed at a path: all of them, or the first limit if that is not 0.
func (c *closing) closeAll(s *session, path string, limit uint, pause time.Duration) error {
	var connections []struct{ Name string }
	if err := s.api.Get(s.ctx, path+"?columns=name", &connections); err != nil {
		return err
	}
	if limit > 0 {
		connections = connections[:min(limit, uint(len(connections)))]
	}
	closed := 0
	for i, connection := range connections {
		if i > 0 {
			time.Sleep(pause)
		}
		if err := c.close(s, connection.Name); err == nil {
			closed++
		} else if !management.IsNotFound(err) {
			return err
		}
	}
	return s.printMessage("Closed %d connections", closed)
}

type closeConnection struct {
	Connection string `arg:"" help:"Its name, from list_connections name."`
	closing
}

func (c *closeConnection) Run(s *session) error {
	s.inform("Closing connection %s, reason: %s...", c.Connection, c.Explanation)
	return ifMissing(c.close(s, c.Connection), exitData, "There is no connection named '%s'", c.Connection)
}

type closeAllConnections struct {
	inVHost
	closing
	Global             bool `help:"In all virtual hosts."`
	Limit              uint `help:"Close at most this many."`
	PerConnectionDelay uint `help:"Milliseconds to wait between two." placeholder:"MS"`
}

func (c *closeAllConnections) Run(s *session) error {
	pause := time.Duration(c.PerConnectionDelay) * time.Millisecond
	if c.Global {
		s.inform("Closing all connections (across all vhosts), reason: %s...", c.Explanation)
		return c.closeAll(s, "/connections", c.Limit, pause)
	}
	s.inform("Closing all connections in vhost %s, reason: %s...", c.VHost, c.Explanation)
	return noSuchVHost(c.closeAll(s, vhostPath(c.VHost)+"/connections", c.Limit, pause), c.VHost)
}

type closeAllUserConnections struct {
	forUser
	closing
}

func (c *closeAllUserConnections) Run(s *session) error {
	s.inform("Closing connections of user %s, reason: %s...", c.User, c.Explanation)
	return noSuchUser(c.closeAll(s, management.Path("connections", "username", c.User), 0, 0), c.User)
}
