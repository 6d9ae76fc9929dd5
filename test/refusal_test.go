package test

import (
	"testing"
	"time"

	"github.com/leveretmq/leveret/test/brokertest"
)

// A quicker refusal can outrun the thread of this client that is about to wait for it.
func TestRefusalToTheGoClientIsNeverInstant(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	for range 10 {
		ch, began := b.Channel(), time.Now()
		_, err := ch.QueueDeclarePassive("missing", false, false, false, false, nil)
		if took := time.Since(began); err == nil || took < 5*time.Millisecond {
			t.Fatalf("got %v after %v", err, took)
		}
	}
}
