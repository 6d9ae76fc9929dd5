package management

import (
	"errors"
	"fmt"
	"net"
	"net/http"
)

// Refusal is an answer that is not a success.
type Refusal struct {
	Status int
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

// IsNotFound reports whether err says that what was asked for does not exist.
func IsNotFound(err error) bool { return HasStatus(err, http.StatusNotFound) }

// HasStatus reports whether err is an answer with that status.
func HasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status == status
}

// Unreachable is a failure to get any answer.
type Unreachable struct {
	Place string
	Cause error
}

func (u *Unreachable) Error() string {
	return fmt.Sprintf("no answer from a broker at %s: %v", u.Place, u.Cause)
}

func (u *Unreachable) Unwrap() error { return u.Cause }

// TimedOut reports whether the broker was too slow rather than absent.
func (u *Unreachable) TimedOut() bool {
	cause, ok := errors.AsType[net.Error](u.Cause)
	return ok && cause.Timeout()
}
