package admin

import (
	"errors"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
	"github.com/leveretmq/leveret/internal/jsontable"
	"github.com/leveretmq/leveret/internal/policy"
	"github.com/leveretmq/leveret/proto"
)

func identifyQueue(q *broker.Queue) (vhost, name string) { return q.VHost().Name(), q.Name() }

func (s *Server) listQueues(r *request) error {
	view := s.newQueueView(r)
	return listing[*broker.Queue]{
		identify: identifyQueue,
		describe: func(q *broker.Queue) any { return view.describe(q) },
		sortBy:   view.sortBy,
	}.send(r, gather(s, r, (*broker.VHost).AllQueues))
}

func (r *request) queue() (*broker.Queue, error) {
	if q := r.vhost.Queue(r.names["name"]); q != nil {
		return q, nil
	}
	return nil, errNotFound
}

func (s *Server) getQueue(r *request) error {
	q, err := r.queue()
	if err != nil {
		return err
	}
	arguments := q.Arguments()
	r.setVersion(versionOf(jsontable.Table(arguments))) // before the rest is read, so that a change in between makes a save fail
	view := s.newQueueView(r)
	queue := view.describe(q)
	queue["misspelt_arguments"] = append([]policy.Misspelling{}, policy.Misspelt(arguments)...)
	queue["overridden_policy_keys"] = append([]string{}, view.info(q).Settings.Overridden...)
	queue["consumer_details"] = s.describeConsumers(q.Consumers())
	queue["publisher_details"] = s.describePublishers(q)
	queue["internal"], queue["internal_owner"] = false, false
	return r.reply(withoutFineStats(queue, "incoming", "deliveries"))
}

func (s *Server) putQueue(r *request) error {
	var queue definitions.Queue
	if err := r.decode(&queue); err != nil {
		return err
	}
	queue.Name = r.names["name"]
	if queue.Name == "" {
		return errNotFound
	}
	return s.declare(r, r.vhost.Queue(queue.Name) != nil, func(v *vhostClient) (bool, error) {
		status, err := v.DeclareQueue(queue.Spec(), false)
		return status.Created, err
	})
}

// onQueue works as the caller on the route's queue, which must exist.
func (s *Server) onQueue(r *request, work func(v *vhostClient, queue string) error) error {
	q, err := r.queue()
	if err != nil {
		return err
	}
	return s.asCaller(r, func(v *vhostClient) error { return work(v, q.Name()) })
}

func (s *Server) deleteQueue(r *request) error {
	return r.done(s.onQueue(r, func(v *vhostClient, queue string) error {
		_, err := v.DeleteQueue(queue, r.flag("if-unused"), r.flag("if-empty"))
		return err
	}))
}

func (s *Server) updateQueue(r *request) error {
	var body struct{ Arguments *jsontable.Table }
	if err := r.decodeStrictly(&body); err != nil {
		return err
	}
	if body.Arguments == nil {
		return errors.New("arguments is missing")
	}
	if r.flag("dry_run") {
		return s.previewUpdate(r, proto.Table(*body.Arguments))
	}
	s.updating.Lock()
	defer s.updating.Unlock()
	q, err := r.queue()
	if err != nil {
		return err
	}
	if err := r.checkVersion(versionOf(jsontable.Table(q.Arguments()))); err != nil {
		return err
	}
	return r.done(s.asCaller(r, func(v *vhostClient) error { return v.UpdateQueue(q.Name(), proto.Table(*body.Arguments)) }))
}

func (s *Server) previewUpdate(r *request, changes proto.Table) error {
	inspector, q, err := s.inspectQueue(r)
	if err != nil {
		return err
	}
	effect, err := inspector.PreviewUpdate(r.Context(), q.Name(), changes)
	if err != nil {
		return err
	}
	answer := object{"dropped": effect.Dropped, "dead_lettered": effect.DeadLettered, "expires_in_ms": nil}
	if effect.ExpiresMillis != policy.Unlimited {
		answer["expires_in_ms"] = effect.ExpiresMillis
	}
	return r.reply(answer)
}

func (s *Server) purge(r *request) error {
	return r.done(s.onQueue(r, func(v *vhostClient, queue string) error {
		_, err := v.Purge(queue)
		return err
	}))
}
