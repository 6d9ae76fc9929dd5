package admin

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/leveretmq/leveret/internal/refusal"
)

// failure is an error in RabbitMQ's form. Any other error is taken to be the request's fault.
type failure struct {
	Status int    `json:"-"`
	Kind   string `json:"error"`
	Reason string `json:"reason"`
}

func (f *failure) Error() string { return f.Reason }

// challenge has RabbitMQ's realm: Perl's client, which the Nagios checks use, gives its password to no other.
const challenge = `Basic realm="RabbitMQ Management"`

var errNotFound = &failure{http.StatusNotFound, "Object Not Found", "Not Found"}

func refused(reason string) *failure {
	return &failure{http.StatusUnauthorized, "not_authorised", reason}
}

func conflict(reason string) *failure {
	return &failure{http.StatusConflict, "conflict", reason}
}

func unavailable(reason string) *failure {
	return &failure{http.StatusServiceUnavailable, "service_unavailable", reason}
}

func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return &failure{http.StatusRequestEntityTooLarge, "body_too_large", fmt.Sprintf("the body is larger than the limit of %d bytes", large.Limit)}
	}
	if e, ok := errors.AsType[*refusal.Error](err); ok {
		switch e.Kind {
		case refusal.Forbidden, refusal.NotAllowed:
			return refused(e.Reason)
		case refusal.NotFound:
			return &failure{http.StatusNotFound, "not_found", e.Reason}
		case refusal.Exhausted, refusal.Internal, refusal.Dismissed:
			return unavailable(e.Reason)
		}
	}
	return &failure{http.StatusBadRequest, "bad_request", err.Error()}
}

func (r *request) fail(err error) {
	f := failureOf(err)
	// Programs search RabbitMQ's wording, and people are better served by plain words.
	if plain := refusal.Explain(err); r.fromConsole() && plain != err.Error() {
		f = &failure{f.Status, f.Kind, plain}
	}
	// The challenge would make a browser cover the console with its own login box.
	if f.Status == http.StatusUnauthorized && r.user == nil && !r.fromConsole() {
		r.response.Header().Set("WWW-Authenticate", challenge)
	}
	_ = r.send(f.Status, f) // two strings always encode
}
