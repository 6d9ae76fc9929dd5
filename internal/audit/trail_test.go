package audit

import (
	"log/slog"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodFromManyAddressesIsBoundedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var refusals, sums, counted, changes int
		trail := New(slog.New(slog.DiscardHandler), func(e *Event) {
			switch e.Kind {
			case LoginRefused:
				refusals++
			case QueueDeleted:
				changes++
			default:
				value, _ := e.Details.Get("count")
				count, _ := value.Int()
				sums, counted = sums+1, counted+int(count)
			}
		})
		const flood = 50_000
		for i := range flood {
			peer := netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), 1)
			trail.Record(Event{Kind: LoginRefused, By: Actor{User: strconv.Itoa(i), Peer: peer}})
		}
		trail.Record(Event{Kind: QueueDeleted})
		time.Sleep(period + time.Second)
		trail.Record(Event{Kind: LoginRefused}) // the quota is renewed
		trail.Close()
		if refusals != maxRefusals+1 || changes != 1 || counted != flood-maxRefusals || trail.Dropped() != flood-maxRefusals || sums > maxSources+1 {
			t.Errorf("%d refusals, %d changes, and %d sums of %d", refusals, changes, sums, counted)
		}
	})
}

func TestAStuckLogHoldsNobodyUpAndTakesBoundedMemory(t *testing.T) {
	stuck, entered := make(chan struct{}), make(chan struct{}, 1)
	trail := New(slog.New(slog.DiscardHandler), func(*Event) {
		select {
		case entered <- struct{}{}:
		default:
		}
		<-stuck
	})
	trail.Record(Event{Kind: Login})
	<-entered
	long := strings.Repeat("x", 1<<20)
	for i := range 2 * maxPending {
		trail.Record(Event{Kind: QueueCreated, By: Actor{User: strconv.Itoa(i % 7)}, Name: long}, "reason", long)
	}
	trail.Record(Event{Kind: QueuePurged})
	trail.FlushChanges(0)
	recent := trail.Recent()
	if len(recent) != maxRecent+1 || recent[maxRecent].Kind != QueuePurged || trail.Dropped() != maxPending {
		t.Errorf("%d events are kept and %d dropped", len(recent), trail.Dropped())
	}
	if size := len(recent[0].Headers()); size > 3*maxTextBytes {
		t.Errorf("an event has %d bytes", size)
	}
	close(stuck)
	trail.Close()
}
