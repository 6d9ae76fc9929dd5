package leveret

import (
	"log/slog"
)

// Config says how a broker runs.
type Config struct {
	DataDir    string   `help:"Directory for messages and definitions." default:"leveret-data" placeholder:"DIR"`
	AMQPListen []string `name:"amqp-listen" help:"Addresses for AMQP." default:"localhost:5672" placeholder:"HOST:PORT"`
	HTTPListen []string `name:"http-listen" help:"Addresses for HTTP." default:"localhost:15672" placeholder:"HOST:PORT"`

	Logger *slog.Logger `kong:"-"`
}
