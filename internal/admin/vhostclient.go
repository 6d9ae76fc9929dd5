package admin

import (
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
)

// vhostClient is a request's client of its vhost. Working through it puts the caller's permissions to
// the same checks as over AMQP.
type vhostClient struct {
	*front.Local
	deliver func(*broker.Delivery)
	nacked  bool
}

func (v *vhostClient) Deliver(d *broker.Delivery) { v.deliver(d) }
func (v *vhostClient) Confirm(c broker.Confirm)   { v.nacked = c.Refused }

// A request has no consumers and publishes nothing as mandatory.
func (*vhostClient) Full() bool               { return false }
func (*vhostClient) Return(*broker.Delivery)  {}
func (*vhostClient) Cancelled(uint16, string) {}

// connect makes a client for the caller, which must be closed.
func (s *Server) connect(r *request) (v *vhostClient, err error) {
	v = &vhostClient{}
	v.Local, err = front.Connect(s.broker, broker.Identity{User: r.who, VHost: r.vhost.Name(), Service: "HTTP API", For: r.actor()}, v, nil)
	return v, err
}

// asCaller carries out one operation, and waits until what it did is on disk.
func (s *Server) asCaller(r *request, operation func(*vhostClient) error) error {
	v, err := s.connect(r)
	if err != nil {
		return err
	}
	defer v.Close()
	return v.Do(r.Context(), func() error { return operation(v) })
}

func (s *Server) inspector(r *request) (*broker.Inspector, error) {
	inspector, err := s.broker.Inspector(r.who, r.vhost.Name())
	if err == nil {
		inspector.By = r.actor()
	}
	return inspector, err
}

// inspectQueue returns an inspector for the caller, and the route's queue, which must exist.
func (s *Server) inspectQueue(r *request) (*broker.Inspector, *broker.Queue, error) {
	q, err := r.queue()
	if err != nil {
		return nil, nil, err
	}
	inspector, err := s.inspector(r)
	return inspector, q, err
}
