package netpoll

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestPingNoticesAStuckLoop(t *testing.T) {
	f := newFixture(t, false, Options{Loops: 2})
	f.check(f.server.Ping(t.Context()))

	stuck, release := make(chan struct{}), make(chan struct{})
	f.connect(script{}) // takes the first loop
	c, _ := f.connect(script{receive: func(_ *Conn, data []byte) int {
		close(stuck)
		<-release
		return len(data)
	}})
	f.write(c, []byte{1})
	await(t, stuck)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := f.server.Ping(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v while a loop was stuck", err)
	}
	close(release)
	f.check(f.server.Ping(t.Context()))
}
