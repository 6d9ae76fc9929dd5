// Command leveret is the broker.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/leveretmq/leveret"
)

type serve struct{ leveret.Config }

func (s *serve) Run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	// A loop that waits in epoll keeps its processor, and the syncer must not queue for one.
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 4)
	s.Logger = slog.New(slog.NewTextHandler(os.Stderr, nil))
	server, err := leveret.Start(s.Config)
	if err != nil {
		return err
	}
	for _, address := range server.AMQPAddresses() {
		fmt.Println("AMQP listening on", address)
	}
	for _, address := range server.HTTPAddresses() {
		fmt.Println("HTTP listening on", address)
	}
	fmt.Println("Leveret is ready")
	<-ctx.Done()
	return server.Close()
}

func main() {
	var cli struct {
		Serve serve `cmd:"" help:"Run the broker."`
	}
	ctx := kong.Parse(&cli, kong.Name("leveret"), kong.Description("An AMQP 0-9-1 broker whose confirms mean \"on disk\"."))
	ctx.FatalIfErrorf(ctx.Run())
}
