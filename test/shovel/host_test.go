package shovel

import (
	"encoding/json"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/amqp091"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front"
	"github.com/leveretmq/leveret/internal/shovel"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/netpoll"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

const (
	local    = "amqp://"
	password = "s3cret-word"
)

type keys = map[string]any

// host is a broker in this process, with its shovels. The user "app" may do anything in it.
type host struct {
	t       *testing.T
	broker  *broker.Broker
	shovels *shovel.Supervisor
	url     string
	logPath string
	ch      *amqp.Channel
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startHost(t *testing.T, edits ...func(*broker.Options)) *host {
	h := &host{t: t, logPath: filepath.Join(t.TempDir(), "log")}
	logFile := must(os.Create(h.logPath))
	logger := slog.New(slog.NewTextHandler(logFile, nil))
	options := broker.Options{Store: store.Options{Logger: logger}, Seed: func(c *broker.Change) error {
		_, err := c.PutVHost("/", func(*broker.VHostMetadata) {})
		return err
	}}
	for _, edit := range edits {
		edit(&options)
	}
	h.broker = must(broker.Open(must(disk.Create(t.TempDir())), options))
	h.grant("app", ".*", ".*")
	loops := must(netpoll.NewServer(netpoll.Options{Loops: 1, Logger: logger}))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	sessions := &amqp091.Options{ChannelMax: amqp091.DefaultChannelMax}
	sessions.Options = front.Options{Broker: h.broker, Logger: logger, HandshakeTimeout: brokertest.Patience}
	sessions.Logins = auth.NewAuthenticator(auth.Options{Users: h.broker})
	var serving sync.WaitGroup
	serving.Go(func() {
		_ = loops.Serve(listener, func(c *netpoll.Conn) netpoll.Handler { return amqp091.New(c, sessions) })
	})
	h.shovels = shovel.Start(h.broker, logger)
	t.Cleanup(func() {
		h.shovels.Close()
		_ = listener.Close()
		serving.Wait()
		<-h.broker.Shutdown()
		brokertest.Must(t, loops.Close())
		brokertest.Must(t, h.broker.Close())
		brokertest.Must(t, logFile.Close())
		if t.Failed() {
			t.Log(h.logs())
		}
	})
	h.url = "amqp://app:" + password + "@" + listener.Addr().String()
	h.ch = dial(t, h.url)
	return h
}

func dial(t testing.TB, url string) *amqp.Channel {
	conn := must(amqp.Dial(url))
	t.Cleanup(func() { _ = conn.Close() })
	return must(conn.Channel())
}

func (h *host) logs() string { return string(must(os.ReadFile(h.logPath))) }

func (h *host) administer(edit func(*broker.Change) error) {
	h.t.Helper()
	brokertest.Must(h.t, h.broker.Administer(edit))
}

func (h *host) grant(user, read, write string) {
	h.administer(func(c *broker.Change) error {
		return c.PutUser(&auth.User{Name: user, Password: auth.PublicPassword(password), Permissions: map[string]*auth.Permissions{
			"/": {Configure: auth.Everything, Read: must(auth.ParsePattern(read)), Write: must(auth.ParsePattern(write))},
		}})
	})
}

// parameter defines a shovel from the local queue "from" to the local queue "to", except where changes
// say otherwise. A nil value removes a key.
func parameter(owner string, changes keys) broker.Parameter {
	value := keys{"src-uri": local, "src-queue": "from", "dest-uri": local, "dest-queue": "to", "reconnect-delay": 0.1}
	for key, change := range changes {
		if value[key] = change; change == nil {
			delete(value, key)
		}
	}
	return broker.Parameter{Component: shovel.Component, Name: "mover", Owner: owner, Value: must(json.Marshal(value))}
}

func (h *host) put(owner string, changes keys) {
	h.t.Helper()
	p := parameter(owner, changes)
	brokertest.Must(h.t, shovel.Validate(p))
	h.administer(func(c *broker.Change) error {
		_, err := c.PutParameter(c.VHost("/"), p)
		return err
	})
}

func (h *host) status() (status shovel.Status) {
	if all := h.shovels.Statuses(); len(all) > 0 {
		status = all[0]
	}
	return status
}

func (h *host) awaitState(state, reason string) {
	h.t.Helper()
	brokertest.Eventually(h.t, "it is "+state+" "+reason, func() bool {
		status := h.status()
		return status.State == state && strings.Contains(status.Reason, reason)
	})
}

// count returns how many messages a queue has, ready or unacknowledged.
func (h *host) count(queue string) int {
	return h.broker.VHost("/").Queue(queue).Info().Live
}

// eachDirection runs a test for each kind of source and destination. A remote one is the same broker, over TCP.
func eachDirection(t *testing.T, test func(t *testing.T, h *host, uris keys)) {
	for _, name := range []string{"local-local", "local-remote", "remote-local", "remote-remote"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := startHost(t)
			uri := map[string]string{"local": local, "remote": h.url}
			from, to, _ := strings.Cut(name, "-")
			test(t, h, keys{"src-uri": uri[from], "dest-uri": uri[to]})
		})
	}
}

func with(base keys, pairs ...any) keys {
	for i := 0; i < len(pairs); i += 2 {
		base[pairs[i].(string)] = pairs[i+1]
	}
	return base
}

func declare(ch *amqp.Channel, queue string, arguments amqp.Table) {
	must(ch.QueueDeclare(queue, true, false, false, false, arguments))
}

func length(ch *amqp.Channel, queue string) int {
	return must(ch.QueueDeclarePassive(queue, true, false, false, false, nil)).Messages
}

// publish sends persistent messages whose ids count from first, and waits for their confirms.
func publish(t testing.TB, ch *amqp.Channel, exchange, key string, first, count, bodyBytes int) {
	t.Helper()
	brokertest.Must(t, ch.Confirm(false))
	body, confirms := make([]byte, bodyBytes), make([]*amqp.DeferredConfirmation, count)
	for i := range confirms {
		confirms[i] = must(ch.PublishWithDeferredConfirm(exchange, key, false, false,
			amqp.Publishing{MessageId: strconv.Itoa(first + i), DeliveryMode: amqp.Persistent, Body: body}))
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			t.Fatal("a publish was refused")
		}
	}
}

func fill(t testing.TB, ch *amqp.Channel, count, bodyBytes int) {
	t.Helper()
	declare(ch, "from", nil)
	publish(t, ch, "", "from", 0, count, bodyBytes)
}

func consume(ch *amqp.Channel, queue string) <-chan amqp.Delivery {
	return must(ch.Consume(queue, "", true, false, false, false, nil))
}

func expectInOrder(t testing.TB, deliveries <-chan amqp.Delivery, first, count int) {
	t.Helper()
	for i := first; i < first+count; i++ {
		if id := brokertest.Receive(t, deliveries).MessageId; id != strconv.Itoa(i) {
			t.Fatalf("got message %s, want %d", id, i)
		}
	}
}

// expectAll allows repeats, and any order.
func expectAll(t testing.TB, deliveries <-chan amqp.Delivery, count int) {
	t.Helper()
	for seen := map[string]bool{}; len(seen) < count; {
		seen[brokertest.Receive(t, deliveries).MessageId] = true
	}
}

// holdsHalf is the arguments of a destination that stops a shovel halfway until it is read, so that
// no machine is fast enough to finish before a kill.
func holdsHalf(count int) keys {
	return keys{"x-max-length": count / 2, "x-overflow": "reject-publish"}
}
