package broker

import "testing"

func TestASubscriptionMadeWhileARetainedMessageIsStagedGetsIt(t *testing.T) {
	publisher := newFixture(t)
	retain := func(body string) error {
		return publisher.channel.PublishTopic(&TopicPublication{Topic: []byte("t"), Properties: []byte{0, 0}, Body: []byte(body), Retain: true})
	}
	publisher.do(func() error { return retain("old") })
	subscriber := publisher.another("/")
	subscriber.declare("q", nil)

	publisher.do(func() error {
		if err := retain("new"); err != nil {
			return err
		}
		var copying *RetainedCopy
		subscriber.do(func() error { return subscriber.client.Resubscribe("q", nil, &Subscription{Filter: "t"}) })
		subscriber.do(func() (err error) {
			copying, err = subscriber.client.CopyRetained("q", "t")
			return err
		})
		subscriber.do(copying.Advance)
		return nil
	})
	for _, want := range []string{"old", "new"} {
		if !subscriber.get("q") || subscriber.body != want {
			t.Fatalf("the last message is %q, want %q", subscriber.body, want)
		}
	}
}
