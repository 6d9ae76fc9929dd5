package federation

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

// startPair returns two vhosts of one broker, of which the second has the queue "q" bound to "x".
func startPair(t *testing.T) (up, down *node) {
	t.Parallel()
	down = startLeveret(t, "both")
	down.subscribe("q", "#")
	return down.sibling("up"), down
}

var inProcess = keys{"uri": "amqp:///up"}

func (n *node) ctl(args ...string) string {
	n.t.Helper()
	return n.leveret.Run(brokertest.Build(n.t, "cmd/leveretctl"), append([]string{"--data-dir", n.leveret.Dir, "-s"}, args...)...)
}

func (n *node) awaitFailure(reason string) {
	n.t.Helper()
	brokertest.Eventually(n.t, "a link fails with "+reason, func() bool {
		links := n.links()
		return len(links) == 1 && links[0].Status == "error" && strings.Contains(links[0].Error, reason)
	})
}

func TestPoliciesChooseUpstreams(t *testing.T) {
	up, down := startPair(t)
	for _, name := range []string{"east", "eastern", "west"} {
		down.setUpstream(name, up, inProcess)
	}
	down.must("PUT", "parameters/federation-upstream-set/VHOST/pair", keys{"value": []keys{{"upstream": "west", "exchange": "far"}, {"upstream": "absent"}}})
	for _, c := range []struct{ key, value, want string }{
		{"federation-upstream", "east", "east\tx\n"},
		{"federation-upstream-pattern", "^east", "east\tx\neastern\tx\n"},
		{"federation-upstream-set", "all", "east\tx\neastern\tx\nwest\tx\n"},
		{"federation-upstream-set", "pair", "west\tfar\n"},
	} {
		down.setPolicy("exchanges", "^x$", keys{c.key: c.value})
		brokertest.Eventually(t, "the links are "+c.want, func() bool { return down.ctl("federation_status", "upstream", "upstream_exchange") == c.want })
	}
	down.awaitLinks("running")
	up.send("far", "key", numbered(0, 1)...)
	brokertest.Equal(t, expectInOrder(t, down.consume(0), 0, 1).Exchange, "x")
}

func TestLinksComeAndGoWithWhatIsFederated(t *testing.T) {
	up, down := startPair(t)
	down.setUpstream("up", up, inProcess)
	down.setPolicy("all", "^new", keys{"federation-upstream": "up"})
	_, err := down.ch().QueueDeclare("new-exclusive", false, false, true, false, nil)
	brokertest.Must(t, err, down.ch().ExchangeDeclare("new-internal", "fanout", true, false, true, false, nil))
	down.declareQueue("new-stream", amqp.Table{"x-queue-type": "stream"})
	down.declareQueue("new-queue", amqp.Table{"x-queue-type": "quorum"})
	down.awaitLinks("running")
	up.declareQueue("new-queue", amqp.Table{"x-queue-type": "quorum"}) // the link has declared it alike
	brokertest.Must(t, down.ch().ExchangeDeclare("new-exchange", "fanout", false, false, false, false, nil))
	down.awaitLinks("running", "running")
	_, err = down.ch().QueueDelete("new-queue", false, false, false)
	brokertest.Must(t, err)
	down.awaitLinks("running")

	brokertest.Equal(t, len(up.linkQueues()), 1)
	down.kill() // which is the end of a transient exchange
	brokertest.Eventually(t, "the link's queue is deleted", func() bool { return len(up.linkQueues()) == 0 })
}

func TestPausedLinkMissesNothingAndDropsOldBindings(t *testing.T) {
	up, down := startPair(t)
	down.subscribe("q", "stale")
	down.federate("exchanges", up, keys{"queue-type": "quorum", "message-ttl": 3_600_000, "expires": 7_200_000})
	var queue struct{ Arguments keys }
	decode(t, up.must("GET", "queues/VHOST/"+url.PathEscape(up.linkQueues()[0]), nil), &queue)
	brokertest.Equal(t, []any{queue.Arguments["x-queue-type"], queue.Arguments["x-message-ttl"], queue.Arguments["x-expires"]}, []any{"quorum", 3.6e6, 7.2e6})

	down.ctl("pause_federation_upstream", "up")
	id := down.awaitLinks("paused")[0].ID
	brokertest.Equal(t, down.ctl("federation_status", "--only-down", "id"), id+"\n")
	up.send("x", "key", numbered(0, 20)...)
	brokertest.Must(t, down.ch().QueueUnbind("q", "stale", "x", nil))
	down.must("PUT", "cluster-name", keys{"name": "renamed"})
	down.leveret.Restart()
	up.connection, down.connection = nil, nil
	down.awaitLinks("paused")
	down.setUpstream("up", up, nil) // with other arguments for its queue
	deliveries := down.consume(0)
	expectInOrder(t, deliveries, 0, 20)
	up.awaitCopies("#")
	brokertest.Equal(t, down.ctl("federation_status", "--only-down"), "")
	if metrics := down.leveret.API("GET", "/metrics", ""); !strings.Contains(metrics, `rabbitmq_federation_links{status="running"} 1`) {
		t.Error("the metrics do not show the link")
	}

	down.ctl("restart_federation_link", id)
	down.leveret.AwaitLogs("federation link connected", 3)
	up.send("x", "key", numbered(20, 1)...)
	expectInOrder(t, deliveries, 20, 1)
}

func TestRemovedLinkKeepsWhatItHasNotMoved(t *testing.T) {
	up, down := startPair(t)
	down.federate("exchanges", up, inProcess)
	down.ctl("pause_federation_upstream", "up")
	down.awaitLinks("paused")
	up.send("x", "key", numbered(0, 3)...)
	down.must("DELETE", "parameters/federation-upstream/VHOST/up", nil)
	down.leveret.AwaitLogs("unbound but kept", 1)
	up.send("x", "key", numbered(100, 1)...)

	down.federate("exchanges", up, keys{"uri": "amqp:///up", "resource-cleanup-mode": "never"})
	deliveries := down.consume(0)
	expectInOrder(t, deliveries, 0, 3)
	down.must("DELETE", "policies/VHOST/exchanges", nil)
	down.awaitLinks()
	up.send("x", "key", numbered(3, 3)...)
	down.federate("exchanges", up, inProcess)
	expectInOrder(t, deliveries, 3, 3)
}

func TestFullQueueHoldsTheLinkUp(t *testing.T) {
	up, down := startPair(t)
	down.setPolicy("queues", "^q$", keys{"max-length": 5, "overflow": "reject-publish"})
	down.federate("exchanges", up, inProcess)
	up.send("x", "key", numbered(0, 30)...)
	brokertest.Eventually(t, "the link is held up", func() bool { return down.links()[0].BlockedStatus == "flow" })
	tally{}.await(t, down.consume(0), 30, anyDelivery)
}

func TestWaitingMessageObeysALowerMaxHops(t *testing.T) {
	up, down := startPair(t)
	down.federate("exchanges", up, keys{"max-hops": 2})
	down.ctl("pause_federation_upstream", "up")
	down.awaitLinks("paused")
	up.send("x", "key", amqp.Publishing{MessageId: "far", Headers: amqp.Table{"x-received-from": []any{amqp.Table{"cluster-name": "third"}}}})
	brokertest.Equal(t, up.ready(up.linkQueues()[0]), 1)
	down.setUpstream("up", up, nil)
	brokertest.Eventually(t, "it is acknowledged", func() bool { return down.links()[0].Forwarded == 1 })
	brokertest.Equal(t, down.ready("q"), 0)
}

func TestHeadersBindingsAreCopied(t *testing.T) {
	up, down := startPair(t)
	brokertest.Must(t,
		down.ch().QueueBind("q", "plain", "amq.match", false, amqp.Table{"colour": "red"}),
		down.ch().QueueBind("q", "with-x", "amq.match", false, amqp.Table{"x-match": "all-with-x", "x-size": "large"}))
	down.setUpstream("up", up, nil)
	down.setPolicy("exchanges", "^amq.match$", keys{"federation-upstream": "up"})
	down.awaitLinks("running")
	up.send("amq.match", "",
		amqp.Publishing{MessageId: "other", Headers: amqp.Table{"colour": "blue", "x-size": "small"}},
		amqp.Publishing{MessageId: "0", Headers: amqp.Table{"colour": "red"}},
		amqp.Publishing{MessageId: "1", Headers: amqp.Table{"x-size": "large"}})
	expectInOrder(t, down.consume(0), 0, 2)
}

func TestBrokersOfOneNameDoNotShareAQueue(t *testing.T) {
	t.Parallel()
	up, first, second := startLeveret(t, "same"), startLeveret(t, "same"), startLeveret(t, "same")
	for _, down := range []*node{first, second} {
		down.subscribe("q", "#")
		down.federate("exchanges", up, keys{"uri": "amqp://" + up.leveret.AMQPAddr}) // guest's, to the vhost of the same name
	}
	up.send("x", "key", numbered(0, 10)...)
	expectInOrder(t, first.consume(0), 0, 10)
	expectInOrder(t, second.consume(0), 0, 10)
	first.setUpstream("up", up, keys{"max-hops": 2})
	first.awaitFailure("set_cluster_name")
	first.setUpstream("up", up, keys{"uri": "amqp://"})
	first.awaitFailure("its own upstream")
	second.setUpstream("up", second, nil) // by its host and port
	second.awaitFailure("its own upstream")
}

func TestLinkActsAsTheUpstreamsOwner(t *testing.T) {
	up, down := startPair(t)
	const all = ".*"
	for _, user := range []string{"maker", "colleague"} {
		down.must("PUT", "users/"+user, keys{"password": user, "tags": "policymaker"})
		down.must("PUT", "permissions/VHOST/"+user, keys{"configure": all, "write": "^q$", "read": all})
	}
	put := func(value keys) (int, string) {
		value["reconnect-delay"] = 0.1
		return down.request("maker", "PUT", "parameters/federation-upstream/VHOST/up", keys{"value": value})
	}
	for uri, want := range map[string]string{
		up.url:                                 "only guest or an operator",
		"amqp://" + down.leveret.AMQPAddr:      "no default login",
		"amqps://a:b@127.0.0.1:1?cacertfile=f": "only an operator",
	} {
		if status, answer := put(keys{"uri": uri}); status != http.StatusBadRequest || !strings.Contains(answer, want) {
			t.Errorf("%s: got %d %s, want %q", uri, status, answer, want)
		}
	}
	put(keys{"uri": "amqp:///up", "trust-user-id": true})
	down.setPolicy("exchanges", "^x$", keys{"federation-upstream": "up"})
	down.awaitFailure("access to vhost 'up' refused for user 'maker'")
	up.must("PUT", "permissions/VHOST/maker", keys{"configure": all, "write": all, "read": all})
	down.awaitLinks("running")
	up.send("x", "key", amqp.Publishing{MessageId: "0", UserId: "guest"})
	down.awaitFailure("write access to exchange 'x'")
	down.must("PUT", "permissions/VHOST/maker", keys{"configure": all, "write": all, "read": all})
	down.awaitFailure("user_id")
	down.must("PUT", "users/maker", keys{"password": "maker", "tags": "policymaker,impersonator"})
	brokertest.Equal(t, expectInOrder(t, down.consume(0), 0, 1).UserId, "guest")

	const secret = "s3cret-word"
	put(keys{"uri": []string{"amqp://maker:" + secret + "@" + down.leveret.AMQPAddr + "/up"}})
	down.awaitFailure("ACCESS_REFUSED")
	_, own := down.request("maker", "GET", "parameters", nil)
	_, others := down.request("colleague", "GET", "parameters", nil)
	shown := others + down.must("GET", "federation-links", nil) + down.must("GET", "events", nil) + down.must("GET", "global-parameters", nil) + down.leveret.Logs()
	if !strings.Contains(own, secret) || !strings.Contains(others, "amqp://maker@") || strings.Contains(shown, secret) {
		t.Errorf("the owner is shown %s, and others %s", own, shown)
	}
}

func TestBadDefinitionsAreRefused(t *testing.T) {
	t.Parallel()
	n := startLeveret(t, "one")
	const upstream, set, policy = "parameters/federation-upstream/VHOST/u", "parameters/federation-upstream-set/VHOST/", "policies/VHOST/p"
	value := func(v any) keys { return keys{"value": v} }
	definition := func(d keys) keys { return keys{"pattern": "", "definition": d} }
	for _, c := range []struct {
		path string
		body keys
		want string
	}{
		{upstream, value(keys{}), "Validation failed: uri: a URI or a list"},
		{upstream, value([]int{1}), "must be a JSON object"},
		{upstream, value(keys{"uri": "http://"}), "must start with amqp"},
		{upstream, value(keys{"uri": "amqp://", "max-hops": 0}), "max-hops: must be a whole number from 1"},
		{upstream, value(keys{"uri": "amqp://", "queue-type": "stream"}), "queue-type: must be one of"},
		{upstream, value(keys{"uri": "amqp://", "max-hop": 2}), "max-hop"},
		{set + "s", value(keys{"upstream": "u"}), "must be a list"},
		{set + "s", value([]keys{{"upstream": "u"}, {}}), "member 2: upstream"},
		{set + "s", value([]keys{{"upstream": "u", "uri": "amqp://"}}), "unsupported keys"},
		{set + "all", value([]keys{}), "built in"},
		{policy, definition(keys{"federation-upstream": 1}), "must be a string"},
		{policy, definition(keys{"federation-upstream-pattern": "("}), "invalid federation-upstream-pattern"},
		{policy, definition(keys{"federation-upstream": "u", "federation-upstream-set": "all"}), "only one of"},
	} {
		if status, answer := n.request("guest", "PUT", c.path, c.body); status != http.StatusBadRequest || !strings.Contains(answer, c.want) {
			t.Errorf("%v: got %d %s, want %q", c.body, status, answer, c.want)
		}
	}
	if err := n.ch().ExchangeDeclare("gate", "x-federation-upstream", true, true, true, false, nil); err == nil || !strings.Contains(err.Error(), "x-max-hops") {
		t.Errorf("a gate without a limit: %v", err)
	}
}

func TestMigrateCopiesUpstreamsPausedAndNoLinksQueue(t *testing.T) {
	t.Parallel()
	third, old, fresh := startLeveret(t, "third"), startLeveret(t, "old"), startLeveret(t, "fresh")
	old.subscribe("q", "#")
	third.subscribe("q", "#")
	old.federate("exchanges", third, nil)
	third.federate("exchanges", old, nil)
	old.must("PUT", "parameters/federation-upstream-set/VHOST/one", keys{"value": []keys{{"upstream": "up"}}})
	old.setPolicy("exchanges", "^x$", keys{"federation-upstream-set": "one"})
	old.setUpstream("peer", fresh, nil)
	fresh.setUpstream("peer", old, nil)

	fresh.ctl("migrate", "--from", strings.Replace(old.api, "//", "//guest:guest@", 1), "--messages", "--yes")
	fresh.awaitLinks("paused")
	brokertest.Equal(t, len(fresh.linkQueues()), 0)
	if peer := fresh.must("GET", "parameters/federation-upstream/VHOST/peer", nil); !strings.Contains(peer, old.leveret.AMQPAddr) {
		t.Errorf("the destination's own upstream has become %s", peer)
	}
	fresh.ctl("resume_federation_upstream", "up")
	fresh.awaitLinks("running")
	third.send("x", "key", numbered(0, 3)...)
	expectInOrder(t, fresh.consume(0), 0, 3)
	expectInOrder(t, old.consume(0), 0, 3)
}

func TestConsumerThatNeverAcknowledgesKeepsItsDemand(t *testing.T) {
	up, down := startPair(t)
	down.federate("queues", up, keys{"uri": "amqp:///up", "prefetch-count": 1})
	deliveries, err := down.ch().Consume("q", "", true, false, false, false, nil)
	brokertest.Must(t, err)
	for _, m := range numbered(0, 3) {
		m.Body = make([]byte, 5<<20) // more than is set aside for a consumer
		up.send("", "q", m)
		brokertest.Equal(t, brokertest.Receive(t, deliveries).MessageId, m.MessageId)
	}
}
