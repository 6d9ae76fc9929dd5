package admin

import (
	"cmp"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/audit"
	"github.com/leveretmq/leveret/internal/jsontable"
)

// actor returns who the caller is in events.
func (r *request) actor() audit.Actor {
	if r.who.IsOperator() {
		return audit.Actor{Protocol: "cli"}
	}
	return audit.Actor{User: r.who.Name(), Peer: netip.AddrPortFrom(r.client.Addr().Unmap(), r.client.Port()), Protocol: "http"}
}

// event returns an event of the caller's in the route's vhost, if it has one.
func (r *request) event(kind *audit.Kind, name string) audit.Event {
	return audit.Event{Kind: kind, By: r.actor(), VHost: r.names["vhost"], Name: name}
}

// recordRefusal records the failure of a request whose caller has logged in, if that lacks a right or is at a limit.
func (s *Server) recordRefusal(r *request, err error) {
	if r.user == nil || s.broker.RecordRefusal(r.actor(), r.names["vhost"], err) {
		return
	}
	if f, _ := errors.AsType[*failure](err); f != nil && f.Status == http.StatusUnauthorized {
		e := r.event(audit.AccessRefused, "")
		if e.VHost != "" && !r.opens(management, e.VHost) {
			e.Kind = audit.VHostRefused
		}
		// Not the path, which may hold a password that is to be hashed.
		s.broker.Audit().Record(e, "reason", f.Reason, "route", r.route.String())
	}
}

// listEvents shows the latest events, newest first: every one to a monitoring user, and to others those of their vhosts.
func (s *Server) listEvents(r *request) error {
	routine := r.query.Get("routine") != "false"
	events := slices.DeleteFunc(s.broker.Audit().Recent(), func(e *audit.Event) bool {
		return !r.wants("vhost", e.VHost) || !routine && e.Kind.Class == audit.Routine || !s.shows(r, e)
	})
	return listing[*audit.Event]{
		identify: func(*audit.Event) (string, string) { return "", "" },
		tiebreak: func(a, b *audit.Event) int { return cmp.Compare(b.ID, a.ID) },
		describe: describeEvent,
		named:    func(e *audit.Event, f *nameFilter) bool { return f.keeps(e.Name) },
		texts: func(e *audit.Event) []string {
			return []string{e.Kind.Key, e.VHost, e.By.User, e.By.Via(), e.By.Address(), strings.ToValidUTF8(string(e.Details), " ")}
		},
	}.send(r, slices.Values(events))
}

func (s *Server) shows(r *request, e *audit.Event) bool {
	if r.monitors() {
		return true
	}
	v := s.broker.VHost(e.VHost)
	return v != nil && v.Shows(e) && r.opens(management, e.VHost)
}

func describeEvent(e *audit.Event) any {
	event := object{
		"id": e.ID, "timestamp": e.Time.UnixMilli(), "event": e.Kind.Key, "class": e.Kind.Class.String(), "vhost": e.VHost, "name": e.Name,
		"user": e.By.User, "protocol": e.By.Via(), "peer": e.By.Address(), "details": jsontable.Table(e.Details),
	}
	if e.Kind.Counts {
		event["messages"] = e.Messages
	}
	return event
}
