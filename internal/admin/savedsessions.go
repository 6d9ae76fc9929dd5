package admin

import (
	"crypto/sha256"
	"slices"
	"time"

	"github.com/leveretmq/leveret/internal/auth"
)

const (
	// sessionsComponent is that of the global parameter in which a cluster keeps sessions for its next leader.
	sessionsComponent = "console-sessions"
	maxSavedSessions  = 256
)

// savedSession is a local user's. Another's needs a password or a token, which is never written down.
type savedSession struct {
	User     []byte    `json:"user"` // not always UTF-8
	Password []byte    `json:"password"`
	Digest   []byte    `json:"digest"`
	Ends     time.Time `json:"ends"`
}

func fingerprint(password *auth.Password) []byte {
	sum := sha256.Sum256(password.Hash)
	return sum[:]
}

func (s *Server) loadSessions() {
	var saved []savedSession
	if !s.savedSessions.Load(&saved, func() error { return nil }) {
		return
	}
	for _, old := range saved {
		password := s.broker.User(string(old.User)).Credential()
		if password != nil && slices.Equal(fingerprint(password), old.Password) {
			resumed := session{user: string(old.User), password: password, ends: old.Ends}
			copy(resumed.digest[:], old.Digest)
			s.sessions.open = append(s.sessions.open, resumed)
		}
	}
}

// saveSessions returns once a majority has the newest of them. A single broker saves none.
func (s *Server) saveSessions() error {
	if s.options.Cluster == nil {
		return nil
	}
	s.savingSessions.Lock()
	defer s.savingSessions.Unlock()
	var saved []savedSession
	for _, open := range s.sessions.all() {
		if open.password != nil && open.password == s.broker.User(open.user).Credential() && time.Now().Before(open.ends) {
			saved = append(saved, savedSession{[]byte(open.user), fingerprint(open.password), open.digest[:], open.ends})
		}
	}
	if err := s.savedSessions.Save(saved[max(0, len(saved)-maxSavedSessions):]); err != nil {
		return unavailable("the cluster has not agreed to the change of session; try again")
	}
	return nil
}
