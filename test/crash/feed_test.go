package crash

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/proto"
)

// A feed publishes along one route and consumes at its end. Its model is each message's fate alone,
// so timers may move messages at any moment, and it carries on after the disk has failed.
type feed struct {
	route
	random *rand.Rand
	*client
	fates []fate // by id
}

type route struct {
	queue   string // where messages end up
	ordered bool
	declare func(*client) error
	message func(id int, random *rand.Rand) *broker.Publication
	// underWay reports whether any message has yet to reach the queue.
	underWay func(*broker.VHost) bool
}

type fate struct {
	owed      bool // it was confirmed or recovered, and has not been acked
	gone      bool // a recovery did not have it
	acked     bool
	delivered bool
}

func declareQueue(c *client, name string, arguments proto.Table) error {
	_, err := c.DeclareQueue(broker.QueueSpec{Name: name, Durable: true, Arguments: arguments}, false)
	return err
}

var persistent = proto.PropertyFields{DeliveryMode: 2}

var routes = []route{
	{
		queue: "direct", ordered: true,
		declare: func(c *client) error { return declareQueue(c, "direct", nil) },
		message: func(id int, _ *rand.Rand) *broker.Publication { return publication("", "direct", id, persistent) },
	},
	{
		queue: "expired",
		declare: func(c *client) error {
			if err := declareQueue(c, "expired", nil); err != nil {
				return err
			}
			return declareQueue(c, "expiring", proto.Table(nil).Append("x-message-ttl", proto.Int64(2)).
				Append("x-dead-letter-exchange", proto.String("")).Append("x-dead-letter-routing-key", proto.String("expired")))
		},
		message: func(id int, random *rand.Rand) *broker.Publication {
			fields := persistent
			fields.Flags, fields.Expiration = proto.FlagExpiration, []byte(strconv.Itoa(random.IntN(4)))
			return publication("", "expiring", id, fields)
		},
		underWay: func(v *broker.VHost) bool { return v.Queue("expiring") != nil && v.Queue("expiring").Info().Live > 0 },
	},
}

func (f *feed) audit(c *client) error {
	deliveries, err := f.read(c)
	if err != nil {
		return err
	}
	present := make([]bool, len(f.fates))
	for i, d := range deliveries {
		if present[d.id] {
			return wrong("%s holds %d twice", f.queue, d.id)
		}
		if f.ordered && i > 0 && d.id < deliveries[i-1].id {
			return wrong("%s holds %d after %d", f.queue, d.id, deliveries[i-1].id)
		}
		if err := f.check(d); err != nil {
			return err
		}
		present[d.id] = true
	}
	for id := range f.fates {
		fate := &f.fates[id]
		if fate.owed && !present[id] {
			return wrong("%s lost %d", f.queue, id)
		}
		fate.owed, fate.gone, fate.acked = present[id], !present[id], false
	}
	return nil
}

func (f *feed) read(c *client) ([]delivery, error) {
	v := c.broker.VHost(vhost)
	if v.Queue(f.queue) == nil {
		return nil, nil
	}
	for deadline := time.Now().Add(patience); f.underWay != nil && f.underWay(v); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			return nil, wrong("messages on their way to %s are stuck", f.queue)
		}
	}
	return c.get(c.confirming, f.queue, everything)
}

func (f *feed) check(d delivery) error {
	switch fate := f.fates[d.id]; {
	case fate.gone:
		return wrong("%s has %d back, which an earlier recovery did not have", f.queue, d.id)
	case fate.delivered && !d.redelivered && f.underWay == nil: // a move that is made again makes a new message
		return wrong("%s delivered %d again without saying so", f.queue, d.id)
	}
	return nil
}

func (f *feed) attach(_ *life, c *client) error {
	f.client = c
	return c.turn(func() error { return f.declare(c) })
}

func (f *feed) detach(stoppedInOrder bool) {
	for id := range f.fates {
		f.fates[id].gone = f.fates[id].gone || stoppedInOrder && f.fates[id].acked
	}
}

func (f *feed) step() error {
	switch n := f.random.IntN(10); {
	case n < 4:
		return f.turn(func() error {
			f.fates = append(f.fates, fate{})
			return f.send(len(f.fates) - 1)
		})
	case n < 6:
		return f.awaitConfirms()
	}
	return f.work()
}

func (f *feed) send(id int) error {
	return f.publish(f.message(id, f.random), func(confirmed bool) {
		fate := &f.fates[id]
		fate.owed = fate.owed || confirmed && !fate.acked
	})
}

// work acks most messages. Those that it sits on keep old segments alive, for compaction.
func (f *feed) work() error {
	deliveries, err := f.get(f.confirming, f.queue, 3)
	return errors.Join(err, f.turn(func() (err error) {
		for _, d := range deliveries {
			fate := &f.fates[d.id]
			if err = errors.Join(err, f.check(d)); fate.acked {
				return wrong("%s delivered %d after its ack", f.queue, d.id)
			}
			if fate.delivered = true; f.random.IntN(4) > 0 {
				fate.acked, fate.owed = true, false
				err = errors.Join(err, f.confirming.Answer(d.tag, false, broker.Ack))
			}
		}
		return err
	}))
}
