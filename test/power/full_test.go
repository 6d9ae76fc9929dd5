//go:build root

package power

import (
	"errors"
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

// smallDiskMiB is little more than the least that XFS takes.
const smallDiskMiB = 320

// A filling is a broker on a small disk, with a publisher that never stops.
type filling struct {
	t *testing.T
	*Volume
	*ledger
	broker  *brokertest.Broker
	notices chan amqp.Blocking
	wait    func()
}

func startFilling(t *testing.T, fileSystem string, args ...string) *filling {
	f := &filling{t: t, Volume: Mount(t, MakeImage(t, fileSystem, smallDiskMiB))}
	f.broker = brokertest.StartIn(t, f.Path("data"), args...)
	f.ledger = newLedger(t, f.broker, "backlog", 32<<10)
	f.connect()
	t.Cleanup(f.kill)
	return f
}

func (f *filling) connect() {
	// Not the broker's Dial: a blocked connection is not heard when it asks to close.
	conn, err := amqp.Dial(f.broker.URL)
	must(f.t, err)
	f.notices = conn.NotifyBlocked(make(chan amqp.Blocking, 1000))
	f.wait = f.publish(f.t, conn)
}

func (f *filling) kill() {
	f.broker.Kill()
	f.wait()
}

func (f *filling) awaitBlocked() {
	f.t.Helper()
	if notice := brokertest.Receive(f.t, f.notices); !notice.Active || notice.Reason != "low on disk" {
		f.t.Fatalf("got %+v, want connection.blocked", notice)
	}
}

func (f *filling) awaitConfirms() {
	f.t.Helper()
	target := f.confirmed.Load() + 4*window
	await(f.t, "confirms", func() bool { return f.confirmed.Load() >= target })
}

func (f *filling) awaitResumed() {
	f.t.Helper()
	if notice := brokertest.Receive(f.t, f.notices); notice.Active {
		f.t.Fatalf("got %+v, want connection.unblocked", notice)
	}
	f.awaitConfirms()
	if strings.Contains(f.broker.Logs(), "level=ERROR") {
		f.t.Error("the broker logged an error")
	}
}

func TestLowDiskBlocksPublishersUntilConsumersMakeRoom(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, fileSystem string) {
		f := startFilling(t, fileSystem)
		f.awaitBlocked()
		f.drain(t, f.broker)
		f.awaitResumed()
		if n := f.nacked.Load(); n > 0 {
			t.Errorf("%d messages were nacked, where the reserve should have made them wait", n)
		}
	})
}

func TestConsumersGoOnWhenSomethingElseTakesTheLastByte(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, fileSystem string) {
		f := startFilling(t, fileSystem)
		f.awaitConfirms()
		f.takeEveryByte()
		f.awaitBlocked()
		f.takeEveryByte()
		f.drain(t, f.broker)
		must(t, os.Remove(f.Path("filler")))
		f.awaitResumed()
	})
}

func TestBrokerStartsAndDrainsOnAFullDisk(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, fileSystem string) {
		f := startFilling(t, fileSystem, "--disk-reserve", "0")
		f.awaitBlocked() // with no reserve, by running out
		for range 3 {
			f.kill()
			f.takeEveryByte()
			f.broker.Restart()
		}
		f.takeEveryByte()
		f.drain(t, f.broker)
		f.connect()
		f.awaitConfirms() // in the space that the acks have freed
		f.kill()
		f.broker.Restart()
		f.drain(t, f.broker)
	})
}

func TestTransientBacklogFillsTheDiskWithoutHarm(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, fileSystem string) {
		v := Mount(t, MakeImage(t, fileSystem, smallDiskMiB))
		b := brokertest.StartIn(t, v.Path("data"))
		kept := newLedger(t, b, "kept", 8)
		conn, err := amqp.Dial(b.URL)
		must(t, err)
		notices := conn.NotifyBlocked(make(chan amqp.Blocking, 1000))
		ch, err := conn.Channel()
		must(t, err)
		_, err = ch.QueueDeclare("flood", false, false, false, false, nil)
		must(t, err)
		go func() {
			for flood := (amqp.Publishing{Body: body(0, 64<<10)}); ch.Publish("", "flood", false, false, flood) == nil; {
			}
		}()
		if !brokertest.Receive(t, notices).Active {
			t.Fatal("the publisher was not blocked")
		}
		_, err = b.Channel().QueueDelete("flood", false, false, false)
		must(t, err)
		wait := kept.publish(t, b.Dial())
		await(t, "confirms", func() bool { return kept.confirmed.Load() > 0 })
		b.Kill()
		wait()
		b.Restart()
		kept.drain(t, b)
	})
}

func TestFullDiskThatASlowQueuePinsFreesItself(t *testing.T) {
	t.Parallel()
	v := Mount(t, MakeImage(t, "ext4", smallDiskMiB))
	b := brokertest.StartIn(t, v.Path("data"), "--disk-reserve", "0")
	slow, fast := newLedger(t, b, "slow", 8), newLedger(t, b, "fast", 8)
	conn, err := amqp.Dial(b.URL)
	must(t, err)
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Tx())
	large := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body(0, 128<<10)}
	go func() {
		for n := uint64(1); ; n++ {
			small := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body(n, 2<<10)}
			if errors.Join(ch.Publish("", slow.queue, false, false, small), ch.Publish("", fast.queue, false, false, large), ch.TxCommit()) != nil {
				return
			}
			slow.owe(n)
		}
	}()
	await(t, "a full disk", func() bool { return strings.Contains(b.Logs(), "publishers are blocked") })
	v.takeEveryByte()
	_, err = b.Channel().QueuePurge(fast.queue, false)
	must(t, err)
	await(t, "space", func() bool { return strings.Contains(b.Logs(), "publishers resume") })
	b.Kill()
	b.Restart()
	slow.drain(t, b)
}
