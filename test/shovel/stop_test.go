package shovel

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/relay"
	"github.com/leveretmq/leveret/internal/shovel"
	"github.com/leveretmq/leveret/test/brokertest"
)

// With this many, some learn that all are stopping before they are told to stop themselves.
func TestStoppingAllShovelsIsNoFailure(t *testing.T) {
	t.Parallel()
	const shovels, rounds = 200, 5
	h := startHost(t)
	h.administer(func(c *broker.Change) error {
		for n := range shovels {
			p := parameter("app", nil)
			p.Name = fmt.Sprint(n)
			must(c.PutParameter(h.broker.VHost("/"), p))
		}
		return nil
	})
	for range rounds {
		brokertest.Eventually(t, "all run", func() bool { return h.countInState(relay.StateRunning) == shovels })
		h.shovels.Close()
		if failed := h.countInState(relay.StateTerminated); failed > 0 {
			t.Fatalf("%d shovels have failed", failed)
		}
		h.shovels = shovel.Start(h.broker, slog.New(slog.DiscardHandler))
	}
}

func (h *host) countInState(state string) (n int) {
	for _, status := range h.shovels.Statuses() {
		if status.State == state {
			n++
		}
	}
	return n
}
