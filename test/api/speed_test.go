package api

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func BenchmarkAmong100000Queues(b *testing.B) {
	n := start(b)
	queues := make([]string, 100_000)
	for i := range queues {
		queues[i] = fmt.Sprintf(`{"name":"queue-%d"}`, i)
	}
	n.want(204, "POST /api/definitions/%2F", `{"queues":[`+strings.Join(queues, ",")+`]}`)
	_, ch := n.dial("/")
	for i := range 2000 {
		must(b, ch.Publish("", fmt.Sprint("queue-", i*i%len(queues)), false, false, amqp.Publishing{}))
	}
	for name, path := range map[string]string{
		"first page":  "queues?page=1",
		"middle page": "queues?page=500&sort=name",
		"by messages": "queues?page=1&sort=messages&sort_reverse=true",
		"by rate":     "queues?page=1&sort=message_stats.publish_details.rate&sort_reverse=true",
		"by name":     "queues?page=1&name=77",
		"overview":    "overview",
	} {
		b.Run(name, func(b *testing.B) {
			n.t = b
			for b.Loop() {
				n.want(200, "GET /api/"+path, "")
			}
		})
	}
}
