package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

// client is a channel in confirm mode.
type client struct {
	*amqp.Channel
	t testing.TB
}

func connect(t testing.TB, b *brokertest.Broker) client {
	c := client{b.Channel(), t}
	must(t, c.Confirm(false))
	return c
}

func (c client) declare(queue string, arguments amqp.Table) client {
	_, err := c.QueueDeclare(queue, true, false, false, false, arguments)
	must(c.t, err)
	return c
}

func persistent(body string) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)}
}

func (c client) offer(exchange, key string, headers amqp.Table, body string) *amqp.DeferredConfirmation {
	message := persistent(body)
	message.Headers = headers
	confirmation, err := c.PublishWithDeferredConfirm(exchange, key, false, false, message)
	must(c.t, err)
	return confirmation
}

// acked waits for a confirm, a refusal or the end of the channel.
func (c client) acked(confirmation *amqp.DeferredConfirmation) bool {
	ctx, cancel := context.WithTimeout(c.t.Context(), brokertest.Patience)
	defer cancel()
	acked, err := confirmation.WaitContext(ctx)
	must(c.t, err)
	return acked
}

func (c client) publish(exchange, key string, headers amqp.Table, body string) {
	if !c.acked(c.offer(exchange, key, headers, body)) {
		c.t.Fatalf("%.20q was not confirmed", body)
	}
}

func (c client) send(queue string, bodies ...string) {
	for _, body := range bodies {
		c.publish("", queue, nil, body)
	}
}

func (c client) get(queue string) amqp.Delivery {
	d, found, err := c.Get(queue, false)
	if !found {
		c.t.Fatalf("got nothing from %s: %v", queue, err)
	}
	return d
}

func (c client) count(queue string) int {
	q, err := c.QueueDeclarePassive(queue, true, false, false, false, nil)
	must(c.t, err)
	return q.Messages
}

// expect takes all of a queue's messages, and does not acknowledge them.
func (c client) expect(queue string, want ...string) {
	var got []string
	for range c.count(queue) {
		got = append(got, string(c.get(queue).Body))
	}
	equal(c.t, got, want)
}

func (c client) consume(queue string, arguments amqp.Table) <-chan amqp.Delivery {
	must(c.t, c.Qos(1000, 0, false))
	deliveries, err := c.Consume(queue, "", false, false, false, false, arguments)
	must(c.t, err)
	return deliveries
}

var (
	asStream  = amqp.Table{"x-queue-type": "stream"}
	fromFirst = amqp.Table{"x-stream-offset": "first"}
)

// keep gives a broker a message, which expectKept looks for.
func keep(t testing.TB, b *brokertest.Broker) {
	connect(t, b).declare("kept", nil).send("kept", "precious")
}

func expectKept(t testing.TB, b *brokertest.Broker) {
	c := connect(t, b)
	c.expect("kept", "precious")
	must(t, c.Close())
}

// awaitRefusal waits until a node gives a reason to the clients of AMQP and of HTTP. It must serve none meanwhile.
func awaitRefusal(t testing.TB, n *node, reason string) {
	eventually(t, fmt.Sprintf("%s refuses clients with %q", n.Name, reason), func() bool {
		conn, err := amqp.Dial(n.URL)
		if err == nil {
			t.Fatal(n.Name, " serves clients", conn.Close())
		}
		status, text := request(t, http.DefaultClient, n.HTTPURL+"/api/overview", nil)
		equal(t, status, http.StatusServiceUnavailable)
		return strings.Contains(err.Error(), reason) && strings.Contains(text, reason)
	})
}

// request is a GET as guest.
func request(t testing.TB, c *http.Client, url string, header http.Header) (status int, text string) {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	if r.Close = true; header != nil {
		r.Header = header
	}
	r.SetBasicAuth("guest", "guest")
	response, err := c.Do(r)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(body)
}

func dial(t testing.TB, address string) net.Conn { return dialFrom(t, "127.0.0.1", address) }

func dialFrom(t testing.TB, host, address string) net.Conn {
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(host)}}).Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(brokertest.Patience)))
	return conn
}

// talk writes bytes, and wants exactly some others next.
func talk(t testing.TB, conn net.Conn, sent, want string) {
	if sent != "" {
		_, err := io.WriteString(conn, sent)
		must(t, err)
	}
	got := make([]byte, len(want))
	_, err := io.ReadFull(conn, got)
	must(t, err)
	equal(t, string(got), want)
}

func program(t testing.TB, name string, args ...string) *exec.Cmd {
	return brokertest.Command(t.Context(), brokertest.Build(t, "cmd/"+name), args...)
}

func ctl(t testing.TB, n *node, args ...string) *exec.Cmd {
	return program(t, "leveretctl", append([]string{"--data-dir", n.Dir}, args...)...)
}

func succeeds(t testing.TB, cmd *exec.Cmd, phrases ...string) { expectExit(t, cmd, true, phrases) }
func fails(t testing.TB, cmd *exec.Cmd, phrases ...string)    { expectExit(t, cmd, false, phrases) }

func expectExit(t testing.TB, cmd *exec.Cmd, success bool, phrases []string) {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	must(t, cmd.Start())
	defer time.AfterFunc(brokertest.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); (err == nil) != success || !cmd.ProcessState.Exited() {
		t.Fatalf("%s ended with %v:\n%s", cmd, err, &output)
	}
	expectIn(t, output.String(), phrases...)
}

// handOver returns when a node leads.
func (t *trial) handOver(to *node) {
	// A node that has just caught up may fall behind again for a moment.
	eventually(t, to.Name+" takes the lead", func() bool { return ctl(t, to, "hand_over", to.Name).Run() == nil })
	equal(t, t.Leader().Name, to.Name)
	t.settleOn(to)
}

// persist runs a client on one connection after another, until ctx is done.
func persist(ctx context.Context, url string, work func(*amqp.Channel) error) {
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		conn, err := amqp.DialConfig(url, amqp.Config{Dial: amqp.DefaultDial(brokertest.Patience / 10)})
		if err != nil {
			continue
		}
		hangUp := func() { _ = conn.CloseDeadline(time.Now()) }
		keep := context.AfterFunc(ctx, hangUp)
		if ch, err := conn.Channel(); err == nil && ch.Confirm(false) == nil {
			_ = work(ch) // it returns when the connection has failed
		}
		keep()
		hangUp()
	}
}
