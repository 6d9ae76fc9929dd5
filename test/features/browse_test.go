package features

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

type page struct {
	Items  []struct{ ID, Payload, State string }
	Cursor string
}

func (p page) bodies() (bodies []string) {
	for _, item := range p.Items {
		bodies = append(bodies, item.Payload)
	}
	return bodies
}

func (c *client) browse(queue, query string) (p page) {
	c.t.Helper()
	c.api("GET", "queues/%2F/"+queue+"/messages?"+query, "", &p)
	return p
}

func TestBrowsePagesInDeliveryOrderAndChangesNothing(t *testing.T) {
	c := start(t)
	c.declare("q", amqp.Table{"x-max-priority": 2})
	bodies := numbers(1200)
	urgent := message("urgent", nil)
	urgent.Priority = 2
	c.publish("", "q", append(plain(bodies...), urgent)...)
	want := append([]string{"urgent"}, bodies...)

	p := c.browse("q", "limit=70")
	equal(t, len(p.Items), 70)
	browsed := p.bodies()
	for p.Cursor != "" {
		p = c.browse("q", "limit=70&cursor="+p.Cursor)
		browsed = append(browsed, p.bodies()...)
	}
	equal(t, browsed, want)
	deliveries := c.consume("q", nil)
	for _, body := range want {
		d := c.next(deliveries)
		equal(t, []any{string(d.Body), d.Redelivered}, []any{body, false})
	}
}

func TestBrowseFilters(t *testing.T) {
	c := start(t)
	c.declare("q", nil)
	c.must(c.ch.QueueBind("q", "", "amq.fanout", false, nil))
	c.publish("amq.fanout", "eu", message("red apple", amqp.Table{"shop": 1}), message("red plum", amqp.Table{"shop": 2}))
	c.publish("amq.fanout", "us", message("green apple", amqp.Table{"trail": []any{amqp.Table{"via": "sea"}}}))
	for query, want := range map[string][]string{
		"routing_key=eu":            {"red apple", "red plum"},
		"header=shop%3D2":           {"red plum"},
		"header=trail%3Dsea":        {"green apple"},
		"text=apple":                {"red apple", "green apple"},
		"text=apple&routing_key=us": {"green apple"},
		"text=pear":                 nil,
	} {
		equal(t, c.browse("q", query).bodies(), want)
	}
	c.apiRefuses("guest", "GET", "queues/%2F/q/messages?cursor=soon", "", "cursor")
}

func TestBrowseShowsStatesAndDeleteSparesTheUnacked(t *testing.T) {
	c := start(t)
	c.declare("q", amqp.Table{"x-delayed-retry-min": never})
	c.publish("", "q", plain("waiting", "unacked", "ready")...)
	c.must(c.get("q").Nack(false, true))
	c.get("q")
	items := c.browse("q", "").Items
	equal(t, len(items), 3)
	for _, item := range items {
		equal(t, item.State, item.Payload)
	}
	var answer struct{ Deleted int }
	c.api("DELETE", "queues/%2F/q/messages", fmt.Sprintf(`{"ids":[%q,%q,%q]}`, items[0].ID, items[1].ID, items[2].ID), &answer)
	equal(t, answer.Deleted, 2)
	c.crash()
	equal(t, c.browse("q", "").bodies(), []string{"unacked"})
}

func TestBrowseReplayAndChangeObeyPermissions(t *testing.T) {
	c := start(t)
	c.kill("work", "job")
	c.api("PUT", "users/ann", `{"password":"ann","tags":"management"}`, nil)
	c.api("PUT", "permissions/%2F/ann", `{"configure":"^$","write":"^$","read":"^work$"}`, nil)
	for _, request := range [][3]string{
		{"GET", "dead/messages", ""}, {"DELETE", "dead/messages", `{"ids":["0"]}`}, {"POST", "dead/replay", "{}"},
		{"POST", "work/replay", `{"destination":"dead"}`}, {"PATCH", "work", `{"arguments":{"x-max-length":1}}`},
	} {
		c.apiRefuses("ann", request[0], "queues/%2F/"+request[1], request[2], "refused")
	}
	c.api("PUT", "permissions/%2F/ann", `{"configure":"^$","write":"^$","read":".*"}`, nil)
	status, _ := c.request("ann", "POST", "queues/%2F/dead/replay", "{}")
	equal(t, []int{status, c.ready("dead"), c.ready("work")}, []int{200, 1, 0})
}
