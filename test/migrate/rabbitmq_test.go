//go:build rabbitmq

package migrate_test

import (
	"context"
	"net/url"
	"os"
	"testing"

	"github.com/leveretmq/leveret/test/ctl/ctltest"
)

// rabbitMQ returns a RabbitMQ with the login guest:guest. A migration empties all of its queues,
// so the test refuses one that has any.
func rabbitMQ(t *testing.T) site {
	address, err := url.Parse(os.Getenv("RABBITMQ_URL"))
	httpURL := os.Getenv("RABBITMQ_HTTP_URL")
	if err != nil || address.Host == "" || httpURL == "" {
		t.Fatal("set RABBITMQ_URL and RABBITMQ_HTTP_URL to a RabbitMQ that nothing else uses")
	}
	s := site{ctltest.New(t, "LEVERET_URL="+httpURL), t, address.Host, httpURL}
	var status struct{ Totals map[string]int }
	if s.JSON(&status, "status"); status.Totals["queue_count"] > 0 {
		t.Fatalf("this RabbitMQ has %d queues, which the test would empty", status.Totals["queue_count"])
	}
	return s
}

func TestRabbitMQMigrationSurvivesAKill(t *testing.T) {
	checkKilledMigration(t, rabbitMQ(t), 50_000)
}

func TestRabbitMQStreamResumes(t *testing.T) {
	from := rabbitMQ(t)
	const vhost = "migrate-streams"
	from.Run("add_vhost", vhost)
	t.Cleanup(func() { must(t, from.Command(context.Background(), "delete_vhost", vhost).Run()) })
	from.Run("set_permissions", "-p", vhost, "guest", ".*", ".*", ".*")
	checkStreamResumes(t, from, from.channel("guest", "guest", vhost), vhost)
}
