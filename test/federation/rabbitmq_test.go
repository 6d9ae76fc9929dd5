//go:build rabbitmq

package federation

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

// rabbitMQ returns a new vhost of the RabbitMQ that the environment names.
func rabbitMQ(t testing.TB) *node {
	url, api, crash := os.Getenv("RABBITMQ_URL"), os.Getenv("RABBITMQ_HTTP_URL"), os.Getenv("RABBITMQ_CRASH")
	if url == "" || api == "" {
		t.Fatal("set RABBITMQ_URL and RABBITMQ_HTTP_URL to a RabbitMQ with rabbitmq_federation_management, as guest")
	}
	n := &node{t: t, url: strings.TrimSuffix(url, "/") + "/", api: api, crash: func() {
		if crash == "" {
			t.Fatal("set RABBITMQ_CRASH to a command that kills RabbitMQ, starts it again and waits until it is ready")
		}
		if output, err := brokertest.Command(t.Context(), "sh", "-c", crash).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", crash, err, output)
		}
	}}
	return n.sibling("federation-" + rand.Text()[:8])
}

func TestWithRabbitMQ(t *testing.T) {
	for name, check := range pairScenarios {
		t.Run(name+" from RabbitMQ", func(t *testing.T) { check(t, rabbitMQ(t), startLeveret(t, "down")) })
		t.Run(name+" to RabbitMQ", func(t *testing.T) { check(t, startLeveret(t, "up"), rabbitMQ(t)) })
	}
}

func TestRingThroughRabbitMQ(t *testing.T) {
	checkRing(t, startLeveret(t, "a"), rabbitMQ(t), startLeveret(t, "c"))
}

func TestClientsMoveFromRabbitMQAndBack(t *testing.T) {
	checkMove(t, rabbitMQ(t), startLeveret(t, "new"))
}
