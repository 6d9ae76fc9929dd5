package conversion

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

type addresses struct{ url, mqtt, stomp string }

func startLeveret(t *testing.T) (*brokertest.Broker, addresses) {
	mqtt, stomp := brokertest.ReserveAddress(t), brokertest.ReserveAddress(t)
	b := brokertest.Start(t, "--mqtt-listen", mqtt, "--stomp-listen", stomp)
	return b, addresses{b.URL, mqtt, stomp}
}

func TestLeveretGivesWhatRabbitMQDoes(t *testing.T) {
	t.Parallel()
	_, leveret := startLeveret(t)
	playScenes(t, leveret, false, differences)
}

// differences has, for each scene, what RabbitMQ gives and what Leveret gives instead. docs/amqp10.md lists them.
var differences = map[string][]string{
	// A release counts as no attempt.
	"redeliveries": {`symbol "x-delivery-count": long 1, `, "", `"x-delivery-count": long 2`, `"x-delivery-count": long 1`},
	// MQTT is told the expiry, and its user properties are the headers that AMQP 0-9-1 gets.
	"from-amqp10": {
		`[], users [], ""`, `[expires], users [], ""`,
		` x-exchange="forged"`, "",
		`[], users [x-basic-type="type" x-basic-delivery-mode="2" x-basic-priority="3" x-basic-expiration="600000"]`, "[expires], users []",
		`symbol="s" `, `symbol="s" binary="b" `,
		"0000000000000000000e+00", "", "000000000000000000e+00", "",
		"4227d011>], users []", "4227d011>], users [x-message-id=<300 bytes, 4227d011>]",
	},
}

func playScenes(t *testing.T, broker addresses, record bool, differences map[string][]string) {
	for name, scene := range scenes {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, broker)
			scene(s)
			path := filepath.Join("testdata", name+".txt")
			if record {
				brokertest.Must(t, os.WriteFile(path, []byte(strings.Join(s.lines, "\n")+"\n"), 0o644))
			}
			recorded, err := os.ReadFile(path)
			brokertest.Must(t, err)
			want := strings.Split(strings.TrimSuffix(strings.NewReplacer(differences[name]...).Replace(string(recorded)), "\n"), "\n")
			for i := range min(len(want), len(s.lines)) {
				if s.lines[i] != want[i] {
					t.Errorf("%s:%d:\n got %s\nwant %s", path, i+1, s.lines[i], want[i])
				}
			}
			brokertest.Equal(t, len(s.lines), len(want))
		})
	}
}

// stage is a broker, and a record of what it has done in one scene.
type stage struct {
	addresses
	t       *testing.T
	channel *amqp.Channel
	lines   []string
}

func newStage(t *testing.T, broker addresses) *stage {
	conn, err := amqp.Dial(broker.url)
	brokertest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	brokertest.Must(t, err)
	return &stage{addresses: broker, t: t, channel: channel}
}

func (s *stage) note(format string, args ...any) {
	s.lines = append(s.lines, fmt.Sprintf(format, args...))
}

// declare makes a queue for this scene, and returns its name.
func (s *stage) declare(name string, arguments amqp.Table) string {
	name = "conversion-" + name
	_, err := s.channel.QueueDeclare(name, true, false, false, false, arguments)
	brokertest.Must(s.t, err)
	s.t.Cleanup(func() { _, _ = s.channel.QueueDelete(name, false, false, false) })
	return name
}

func (s *stage) bind(queue, exchange, key string, arguments amqp.Table) string {
	brokertest.Must(s.t, s.channel.QueueBind(queue, key, exchange, false, arguments))
	return queue
}

func (s *stage) publish(queue string, p amqp.Publishing) {
	brokertest.Must(s.t, s.channel.Publish("", queue, false, false, p))
}

// get waits for a message over AMQP 0-9-1.
func (s *stage) get(queue string) (d amqp.Delivery) {
	brokertest.Eventually(s.t, "a message in "+queue, func() (found bool) {
		var err error
		d, found, err = s.channel.Get(queue, true)
		brokertest.Must(s.t, err)
		return found
	})
	return d
}

func (s *stage) dialSTOMP() *brokertest.STOMP {
	c := brokertest.DialSTOMP(s.t, s.stomp)
	brokertest.Equal(s.t, c.Connect("login:guest", "passcode:guest", "host:/").Command, "CONNECTED")
	return c
}
