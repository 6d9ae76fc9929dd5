package front

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/leveretmq/leveret/internal/auth"
)

// Login lets an event loop check a password or a token without waiting for the answer.
// The zero value is idle. Only its connection's loop may call it.
type Login struct {
	cancel  context.CancelFunc
	pending *atomic.Pointer[Verdict] // nil while idle
}

// Verdict is who has logged in or, if Refusal is set, why nobody has.
type Verdict struct {
	User    auth.Principal
	Refusal error
}

// Start returns the verdict if there is one at once. If it returns nil, wake is called from another
// goroutine when Poll has it, which is within a minute. Input that comes meanwhile waits with Conn.Suspend.
func (l *Login) Start(logins *auth.Authenticator, attempt auth.Attempt, wake func()) *Verdict {
	l.Abandon()
	user, err := logins.TryLogin(attempt)
	if !errors.Is(err, auth.ErrMustWait) {
		return &Verdict{user, err}
	}
	ctx, cancel := context.WithCancel(context.Background())
	pending := new(atomic.Pointer[Verdict])
	l.cancel, l.pending = cancel, pending
	go func() {
		user, err := logins.Login(ctx, attempt)
		pending.Store(&Verdict{user, err})
		wake()
	}()
	return nil
}

// Pending reports whether Poll has a verdict still to give.
func (l *Login) Pending() bool { return l.pending != nil }

// Poll returns the verdict once, and nil while there is none.
func (l *Login) Poll() *Verdict {
	if l.pending == nil {
		return nil
	}
	verdict := l.pending.Load()
	if verdict != nil {
		l.Abandon()
	}
	return verdict
}

// Abandon gives up a login that is under way. Call it when the connection ends.
func (l *Login) Abandon() {
	if l.pending != nil {
		l.cancel()
		*l = Login{}
	}
}
