package admin

import (
	"fmt"
	"testing"
	"time"

	"github.com/leveretmq/leveret/internal/auth"
)

func TestSessionsAreBoundedInAgeAndNumber(t *testing.T) {
	var all sessions
	now := time.Now()
	token := all.start(&auth.User{}, now)
	for age, want := range map[time.Duration]bool{sessionLife - time.Second: true, sessionLife: false} {
		if _, open := all.find(token, now.Add(age)); open != want {
			t.Errorf("open is %v after %v", open, age)
		}
	}
	for i := range maxSessions {
		all.start(&auth.User{Name: fmt.Sprint(i)}, now)
	}
	if _, open := all.find(token, now); open || len(all.open) != maxSessions {
		t.Errorf("%d sessions, and the oldest is open: %v", len(all.open), open)
	}
}
