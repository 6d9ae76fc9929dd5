package api

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// processorTime is what the broker and its client have used. Other work on the machine moves it less than the clock.
func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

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
			before := processorTime(b)
			for b.Loop() {
				n.want(200, "GET /api/"+path, "")
			}
			b.ReportMetric((processorTime(b)-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}
