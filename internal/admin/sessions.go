package admin

import (
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"github.com/leveretmq/leveret/internal/auth"
)

const (
	sessionLife        = 8 * time.Hour
	maxSessionsPerUser = 32
	maxSessions        = 4096
)

// session is a login to the console.
type session struct {
	user string
	// A local user's session is good while this is still their password.
	password *auth.Password
	// Another's is good while a back end accepts what this returns: a password, or a token that is kept fresh.
	secret  func() (string, error)
	isToken bool

	digest [sha256.Size]byte // of the cookie, so that comparing takes no telling time
	ends   time.Time
}

type sessions struct {
	mu   sync.Mutex
	open []session // oldest first
}

// start returns a new session's token. If there is no room, the user's oldest session ends, or else the oldest of all.
func (all *sessions) start(fresh session, now time.Time) string {
	all.mu.Lock()
	defer all.mu.Unlock()
	own := 0
	for i, s := range slices.Backward(all.open) {
		if s.user == fresh.user {
			if own++; own == maxSessionsPerUser {
				all.open = slices.Delete(all.open, i, i+1)
				break
			}
		}
	}
	if len(all.open) == maxSessions {
		all.open = slices.Delete(all.open, 0, 1)
	}
	token := rand.Text()
	fresh.digest, fresh.ends = sha256.Sum256([]byte(token)), now.Add(sessionLife)
	all.open = append(all.open, fresh)
	return token
}

func hasToken(token string) func(session) bool {
	digest := sha256.Sum256([]byte(token))
	return func(s session) bool { return s.digest == digest }
}

func (all *sessions) find(token string, now time.Time) (session, bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if i := slices.IndexFunc(all.open, hasToken(token)); i >= 0 && now.Before(all.open[i].ends) {
		return all.open[i], true
	}
	return session{}, false
}

func (all *sessions) all() []session {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Clone(all.open)
}

func (all *sessions) end(token string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.open = slices.DeleteFunc(all.open, hasToken(token))
}
