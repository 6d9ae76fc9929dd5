//go:build root

package power

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

var cutCount = flag.Int("cuts", 15, "how many times the power of each file system is cut")

// history is one data directory through its power cuts. Each run starts on the last one's copy.
type history struct {
	random       *rand.Rand
	ledgers      []*ledger
	cuts         int
	canariesLost int
}

const (
	// idleQueue gets one message in each run and is never consumed, so compaction has to carry them.
	idleQueue = "idle"
	canary    = "written just before the cut, and never synced"
)

func TestPowerCutsLoseNothingConfirmed(t *testing.T) { onEachFileSystem(t, cutPowerRepeatedly) }

func cutPowerRepeatedly(t *testing.T, fileSystem string) {
	h := &history{random: rand.New(rand.NewPCG(1, 0))}
	for image := MakeImage(t, fileSystem, 512); h.cuts <= *cutCount; h.cuts++ {
		next := image + "+"
		if !t.Run(fmt.Sprint("after ", h.cuts), func(t *testing.T) { h.live(t, Mount(t, image), next) }) {
			return
		}
		if h.cuts < *cutCount {
			must(t, os.Rename(next, image))
		}
	}
	var confirmed int64
	for _, l := range h.ledgers {
		confirmed += l.confirmed.Load()
	}
	t.Logf("%d cuts lost none of %d confirmed messages, and %d of %d unsynced writes", *cutCount, confirmed, h.canariesLost, *cutCount)
	if h.canariesLost <= *cutCount/2 {
		t.Error("these cuts keep unsynced writes, so they prove nothing")
	}
}

func (h *history) live(t *testing.T, v *Volume, copyTo string) {
	b := brokertest.StartIn(t, v.Path("data"))
	if h.cuts == 0 {
		for i := range 3 {
			h.ledgers = append(h.ledgers, newLedger(t, b, fmt.Sprint("queue", i), 0))
		}
	} else if found, _ := os.ReadFile(v.Path("canary")); string(found) != canary {
		h.canariesLost++
	}
	h.checkIdleQueue(t, b)
	for _, l := range h.ledgers {
		l.drain(t, b)
	}
	if logs := b.Logs(); strings.Contains(logs, "damaged") {
		t.Fatal("a torn tail was taken for damage")
	}
	if h.cuts == *cutCount {
		return
	}

	// The canary's name is on disk, so only its contents are at stake.
	file, err := os.Create(v.Path("canary"))
	must(t, err)
	must(t, file.Sync(), file.Close())

	for _, l := range h.ledgers {
		l.bodyBytes = 8 << h.random.IntN(13)
		defer l.publish(t, b.Dial())()
	}
	defer b.Kill() // which ends the publishers, once they have read every confirm that was sent
	pacer := h.ledgers[0]
	for _, l := range h.ledgers {
		if l.bodyBytes > pacer.bodyBytes {
			pacer = l
		}
	}
	target := pacer.confirmed.Load() + 1 + h.random.Int64N(500)
	await(t, "confirms", func() bool { return pacer.confirmed.Load() >= target })
	b.Pause()

	file, err = os.OpenFile(v.Path("canary"), os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteString(canary)
	must(t, err, file.Close())
	v.CutPower(copyTo)
}

func (h *history) checkIdleQueue(t *testing.T, b *brokertest.Broker) {
	ch := b.Channel()
	_, err := ch.QueueDeclare(idleQueue, true, false, false, false, nil)
	must(t, err, ch.Tx())
	for n := range h.cuts {
		if d, _, err := ch.Get(idleQueue, false); string(d.Body) != fmt.Sprint(n) {
			t.Fatalf("idle message %d is %q: %v", n, d.Body, err)
		}
	}
	must(t, ch.Publish("", idleQueue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: fmt.Append(nil, h.cuts)}))
	must(t, ch.TxCommit(), ch.Close())
}
