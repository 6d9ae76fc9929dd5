//go:build rabbitmq

package conversion

import (
	"flag"
	"os"
	"testing"
)

var update = flag.Bool("update", false, "write what RabbitMQ gives to testdata")

func TestRabbitMQGivesWhatIsRecorded(t *testing.T) {
	rabbit := addresses{os.Getenv("RABBITMQ_URL"), os.Getenv("RABBITMQ_MQTT"), os.Getenv("RABBITMQ_STOMP")}
	if rabbit.url == "" || rabbit.mqtt == "" || rabbit.stomp == "" {
		t.Fatal("set RABBITMQ_URL to the vhost / of a RabbitMQ, as guest, and RABBITMQ_MQTT and RABBITMQ_STOMP to its plugins' HOST:PORT")
	}
	playScenes(t, rabbit, *update, nil)
}
