package amqp10

import (
	"bytes"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/refusal"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

// The management node speaks HTTP over AMQP: a request's subject is its method, and its "to" its
// path. Requests come on one link, and the responses go on another of the same name.

const managementCredit = 8

func (a *attachment) openManagement() error {
	if paired, _ := a.theirs.Properties.Get("paired").Bool(); !paired {
		return conditionf(invalidField, "Link property 'paired' is not set to boolean value 'true'")
	}
	a.management, a.ours.Properties = true, a.theirs.Properties
	if a.sends {
		a.sendMode, a.ours.SendMode = wire.SendSettled, wire.SendSettled
	}
	return nil
}

// responder returns the other link of a pair, or nil.
func (l *link) responder() *link {
	for _, other := range l.session.links {
		if other != nil && other.management && other.sends && other.name == l.name && !other.detached {
			return other
		}
	}
	return nil
}

// request is a management request. Its step starts again after [broker.ErrLater].
type request struct {
	*Connection
	responder  *link
	properties wire.Properties
	body       wire.Value
	query      url.Values
	name       string // the queue, exchange or binding in the path
}

// response is a status, and an encoded value or nothing.
type response struct {
	status int
	body   []byte
}

func (l *link) takeRequest(m arrival) error {
	s := l.session
	r := &request{Connection: s.connection, responder: l.responder()}
	if r.responder == nil {
		return conditionf(preconditionFailed, "received transfer on half open management link pair")
	}
	var sections wire.Sections
	if err := sections.Split(bytes.Clone(m.payload)); err != nil {
		return err
	}
	r.body = wire.Section(sections.Body).Plain()
	if err := errors.Join(r.properties.Read(sections.Properties), r.body.Check()); err != nil {
		return err
	}
	if !m.settled {
		s.sendOutcome(m.id, 1, wire.OutcomeAccepted)
	}
	s.connection.steps.Add(r.step)
	return nil
}

func (r *request) step() error {
	answer, err := r.route()
	switch {
	case errors.Is(err, broker.ErrLater) || r.state > leaving:
		return err
	case err != nil:
		r.report("refused a management request", err)
		answer = response{statusOf(err), wire.AppendString(nil, strings.ToValidUTF8(err.Error(), "?"))}
	}
	if l := r.responder; !l.detached {
		payload := r.encode(answer)
		l.session.replies.Owe(func() bool { return l.respond(payload) }, replyBytes+len(payload))
		l.session.list()
	}
	return nil
}

func (r *request) encode(answer response) []byte {
	var properties wire.Properties
	properties[wire.Subject] = wire.String([]byte(strconv.Itoa(answer.status)))
	properties[wire.CorrelationID] = r.properties[wire.MessageID]
	payload, version := wire.OpenMap(wire.AppendDescriptor(properties.Append(nil), wire.SectionApplicationProperties))
	payload = version.Close(wire.AppendString(wire.AppendString(payload, "http:response"), "1.1"), 2)
	return wire.AppendValue(wire.AppendDescriptor(payload, wire.SectionValue), wire.Encoded(answer.body))
}

// respond reports false while the response must wait for credit or for the window.
func (l *link) respond(payload []byte) (done bool) {
	if err := l.checkSize(len(payload)); err != nil {
		l.fail(err)
	}
	if l.maySend() {
		l.send(l.session.core.SkipTag(), nil, payload)
		return true
	}
	return l.detached || l.session.connection.state == leaving
}

// statusError is a failure with a status of its own.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

func badRequest(format string, args ...any) error {
	return statusError{refusal.New(refusal.Precondition, format, args...), http.StatusBadRequest}
}

func statusOf(err error) int {
	if own, ok := errors.AsType[statusError](err); ok {
		return own.status
	}
	switch refused := refusal.From(err); {
	case refused.Kind == refusal.Forbidden || refused.Cause == refusal.AtLimit:
		return http.StatusForbidden
	case refused.Kind == refusal.NotFound:
		return http.StatusNotFound
	case refused.Kind == refusal.Exhausted:
		return http.StatusServiceUnavailable
	case refused.Kind == refusal.Internal:
		return http.StatusInternalServerError
	}
	return http.StatusBadRequest
}

// routes has a star for the name in a path.
var routes = map[string]func(*request) (response, error){
	"GET /queues/*":             (*request).getQueue,
	"PUT /queues/*":             (*request).declareQueue,
	"DELETE /queues/*":          (*request).deleteQueue,
	"DELETE /queues/*/messages": (*request).purgeQueue,
	"PUT /exchanges/*":          (*request).declareExchange,
	"DELETE /exchanges/*":       (*request).deleteExchange,
	"GET /bindings":             (*request).listBindings,
	"POST /bindings":            (*request).bind,
	"DELETE /bindings/*":        (*request).unbind,
	"PUT /auth/*":               (*request).renewToken,
}

func (r *request) route() (_ response, err error) {
	method, _ := r.properties[wire.Subject].Text()
	target, _ := r.properties[wire.To].Text()
	path, query, _ := strings.Cut(string(target), "?")
	if r.query, err = url.ParseQuery(query); err != nil {
		return response{}, badRequest("failed to dissect query %.200q: %v", query, err)
	}
	segments := strings.Split(path, "/")
	if len(segments) > 2 {
		r.name, segments[2] = segments[2], "*"
	}
	handle := routes[string(method)+" "+strings.Join(segments, "/")]
	if handle == nil {
		return response{}, refusal.New(refusal.NotFound, "the management node has no %.10s %.200s", method, path)
	}
	if segments[1] != "bindings" { // a binding's name has several parts, each escaped
		if r.name, err = unescapeName(r.name); err != nil {
			return response{}, err
		}
	}
	return handle(r)
}

func unescapeName(escaped string) (string, error) {
	name, ok := unescape([]byte(escaped))
	switch {
	case !ok:
		return "", badRequest("bad name %.200q: it must be percent-encoded, and have at most %d bytes", escaped, broker.MaxNameBytes)
	case bytes.ContainsAny(name, "\r\n"):
		return "", badRequest("Bad name '%s': line feed and carriage return characters not allowed", name)
	}
	return string(name), nil
}

// renewToken replaces the connection's token. A bad one closes the connection.
func (r *request) renewToken() (response, error) {
	user := r.client.Identity().User
	switch {
	case r.name != "tokens":
		return response{}, refusal.New(refusal.NotFound, "the management node has no PUT /auth/%s", r.name)
	case r.body.Kind() != wire.KindBinary:
		return response{}, badRequest("a token must be sent as a binary")
	case user.Expires().IsZero(): // it has a password, so there is nothing to renew
		return noContent, nil
	}
	verdict := r.renewal.Poll()
	if verdict == nil && !r.renewal.Pending() {
		verdict = r.renewal.Start(r.options.Logins, front.NewRenewal(r.conn, "amqp10", user, string(r.body.Data)), r.conn.Wake)
	}
	if verdict == nil {
		return response{}, broker.ErrLater
	}
	err := verdict.Refusal
	if err == nil {
		err = r.client.Renew(verdict.User)
	}
	if err != nil {
		r.client.Kick(refusal.New(refusal.Forbidden, "credential update failed: the new token was refused"))
		return response{}, statusError{errors.New("the new token was refused"), http.StatusUnauthorized}
	}
	return noContent, nil
}
