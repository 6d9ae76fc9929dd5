package broker

import (
	"strconv"
	"testing"

	"github.com/leveretmq/leveret/disk/disktest"
)

func TestASubscriptionMadeWhileARetainedMessageIsOnItsWayEndsWithIt(t *testing.T) {
	for name, test := range map[string]struct{ queues, budget int }{
		"staged":              {0, stepBudget},
		"wide, and not begun": {2 * maxStagedQueues, 1},
		"wide, and half done": {3 * maxStagedQueues, stepBudget},
	} {
		t.Run(name, func(t *testing.T) {
			publisher := openFixture(t, disktest.New(1), largeIndex)
			retain := func(body string) error {
				return publisher.channel.PublishTopic(&TopicPublication{Topic: []byte("t"), Properties: []byte{0, 0}, Body: []byte(body), Retain: true})
			}
			publisher.do(func() error { return retain("old") })
			subscriber := publisher.another("/")
			subscribe := func(queue string) *Queue {
				q := subscriber.declare(queue, nil)
				subscriber.do(func() error { return subscriber.client.Resubscribe(queue, nil, &Subscription{Filter: "t"}) })
				return q
			}
			var earlier []*Queue
			for i := range test.queues {
				earlier = append(earlier, subscribe(strconv.Itoa(i)))
			}

			publisher.do(func() error {
				publisher.client.batch.left = test.budget
				if err := retain("new"); err != nil {
					return err
				}
				subscribe("q")
				var copying *RetainedCopy
				subscriber.do(func() (err error) {
					copying, err = subscriber.client.CopyRetained("q", "t")
					return err
				})
				subscriber.do(copying.Advance)
				return nil
			})
			for subscriber.get("q") {
				t.Log(subscriber.body)
			}
			if subscriber.body != "new" {
				t.Errorf("the last message is %q", subscriber.body)
			}
			for _, q := range earlier {
				if live := q.Backlog().Live; live != 1 {
					t.Fatalf("an earlier subscriber has %d messages", live)
				}
			}
		})
	}
}
