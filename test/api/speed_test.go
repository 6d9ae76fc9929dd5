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
	queues, bindings := make([]string, 100_000), make([]string, 100_000)
	for i := range queues {
		queues[i] = fmt.Sprintf(`{"name":"queue-%d"}`, i)
		bindings[i] = fmt.Sprintf(`{"source":"amq.topic","destination":"queue-%d","destination_type":"queue","routing_key":"key.%[1]d"}`, i)
	}
	n.want(204, "POST /api/definitions/%2F", `{"queues":[`+strings.Join(queues, ",")+`],"bindings":[`+strings.Join(bindings, ",")+`]}`)
	_, ch := n.dial("/")
	for i := range 2000 {
		must(b, ch.Publish("", fmt.Sprint("queue-", i*i%len(queues)), false, false, amqp.Publishing{}))
	}
	must(b, publishConfirmed(ch, "", "queue-0"))
	for _, c := range []struct{ name, path string }{
		{"first page", "queues?page=1"},
		{"middle page", "queues?page=500&sort=name"},
		{"by messages", "queues?page=1&sort=messages&sort_reverse=true"},
		{"by rate", "queues?page=1&sort=message_stats.publish_details.rate&sort_reverse=true"},
		{"by durability", "queues?page=1&sort=durable"},
		{"by argument", "queues?page=1&sort=arguments.x-queue-type"},
		{"by name", "queues?page=1&name=77"},
		{"by pattern", "queues?page=1&name=e-.*77$&use_regex=true"},
		{"unpaged", "queues?columns=name,messages"},
		{"overview", "overview"},
		{"attention", "attention"},
		{"consumers", "consumers?page=1"},
		{"bindings", "exchanges/%2F/amq.topic/bindings/source?page=1&page_size=20"},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			n.t = b
			before := processorTime(b)
			for b.Loop() {
				n.want(200, "GET /api/"+c.path, "")
			}
			b.ReportMetric((processorTime(b)-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}
