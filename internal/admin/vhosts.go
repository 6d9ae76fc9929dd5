package admin

import (
	"net/http"
	"slices"

	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
)

// census is what queues hold together at one moment.
type census struct {
	broker.Backlog
	queues int
}

func (c *census) take(v *broker.VHost) {
	for q := range v.AllQueues() {
		b := q.Backlog()
		c.Live, c.Ready, c.Waiting, c.Consumers = c.Live+b.Live, c.Ready+b.Ready, c.Waiting+b.Waiting, c.Consumers+b.Consumers
		c.queues++
	}
}

func (s *Server) describeVHost(r *request, v *broker.VHost) any {
	vhost := fieldsOf(definitions.VHostOf(v))
	states := object{}
	for _, n := range s.clusterStatus().Nodes {
		states[n.Name] = "nodedown"
		if n.Running {
			states[n.Name] = "running"
		}
	}
	vhost["tracing"], vhost["cluster_state"] = v.Tracing(), states
	vhost["retained_messages"], vhost["retained_message_bytes"] = v.Retained()
	if r.columns.wantsTraffic() || slices.ContainsFunc(lengthNames, r.columns.wants) {
		var c census
		c.take(v)
		t := s.trend(v, v, trafficOf(v.Totals(), lengthsOf(c.Backlog)))
		t.describeTraffic(r, vhost, vhost)
	}
	return vhost
}

func (s *Server) listVHosts(r *request) error {
	return listing[*broker.VHost]{
		identify: func(v *broker.VHost) (string, string) { return "", v.Name() },
		describe: func(v *broker.VHost) any { return s.describeVHost(r, v) },
	}.send(r, slices.Values(s.vhosts(r, observer)))
}

func (s *Server) getVHost(r *request) error { return r.reply(s.describeVHost(r, r.vhost)) }

// putVHost gives whoever makes a vhost every permission in it, as RabbitMQ does.
func (s *Server) putVHost(r *request) error {
	var body struct {
		definitions.VHost
		Tracing *definitions.Flag `json:"tracing"`
	}
	if err := r.decode(&body); err != nil {
		return err
	}
	body.Name = r.names["name"]
	current := func(c *broker.Change) version { return presence(c.VHost(body.Name) != nil) }
	return s.save(r, current, func(c *broker.Change) (created bool, err error) {
		if created, err = body.Put(c); created && err == nil && r.who.IsLocal() {
			all := &auth.Everything
			_, err = (&definitions.Permission{User: r.user.Name, VHost: body.Name, Configure: all, Write: all, Read: all}).Put(c)
		}
		if err == nil && body.Tracing != nil {
			c.SetTracing(c.VHost(body.Name), bool(*body.Tracing))
		}
		return created, err
	})
}

func (s *Server) deleteVHost(r *request) error {
	return s.administer(r, func(c *broker.Change) (bool, error) {
		if err := c.DeleteVHost(r.vhost); err != nil {
			return false, preconditionFailed(err.Error())
		}
		return false, nil
	})
}

func (s *Server) protectVHost(r *request) error {
	return s.administer(r, func(c *broker.Change) (bool, error) {
		return c.PutVHost(r.vhost.Name(), func(m *broker.VHostMetadata) { m.ProtectedFromDeletion = r.Method == http.MethodPost })
	})
}
