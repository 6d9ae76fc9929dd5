package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/alecthomas/kong"
	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/leveretmq/leveret"
	"github.com/leveretmq/leveret/internal/rabbitconf"
)

const (
	// spareProcessors is added to GOMAXPROCS: a loop that waits in epoll keeps its processor, and
	// the syncer must not queue for one.
	spareProcessors = 4
	// gcPercent is low because the hot path makes no garbage, so a small heap costs little.
	gcPercent = 50
)

type serve struct {
	File           string `name:"config" placeholder:"FILE" predictor:"file" help:"A TOML file whose keys are the names of these flags."`
	RabbitMQConfig string `name:"rabbitmq-config" placeholder:"DIR" predictor:"directory" help:"Stand in for RabbitMQ: read its files in DIR and its variables, and listen where it would."`
	leveret.Config
	LogLevel  slog.Level `group:"Log" default:"info" help:"The least that is logged: debug, info, warn or error."`
	LogFormat string     `group:"Log" default:"text" enum:"text,json" help:"The log's format: ${enum}."`

	unhonoured []rabbitconf.Note
}

func (s *serve) Run(cli *kong.Context) error {
	stopping, restore := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer restore()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)

	trimLists(cli.Flags())
	s.Logger = s.newLogger()
	s.logUnhonoured()
	if err := errors.Join(checkVariables(cli.Flags(), s.Logger), s.inheritSockets(), s.settleZeros()); err != nil {
		return err
	}
	server, err := s.start()
	if err != nil {
		return err
	}
	s.announce(server)
	s.notify(daemon.SdNotifyReady)

	go releaseWhenIdle(stopping)
	var watchdog sync.WaitGroup
	watchdog.Go(func() { s.feedWatchdog(stopping, server) })
	for {
		select {
		case <-hangups:
			s.reload(server)
		case <-stopping.Done():
			restore() // a second signal ends the process at once
			s.notify(daemon.SdNotifyStopping)
			s.Logger.Info("stopping")
			watchdog.Wait()
			return server.Close()
		}
	}
}

func (s *serve) newLogger() *slog.Logger {
	s.LoggerLevel = new(slog.LevelVar)
	s.LoggerLevel.Set(s.LogLevel)
	options := &slog.HandlerOptions{Level: s.LoggerLevel}
	if s.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

// settleZeros deals with the settings whose zero the package would replace. Here one was asked for.
func (s *serve) settleZeros() (err error) {
	s.Heartbeat, s.DiskReserve = cmp.Or(s.Heartbeat, leveret.Off), cmp.Or(s.DiskReserve, leveret.Off)
	s.Loops = cmp.Or(s.Loops, runtime.GOMAXPROCS(0))
	noAMQP := len(s.AMQPListen)+len(s.AMQPSListen)+len(s.Listeners[leveret.AMQP])+len(s.Listeners[leveret.AMQPS]) == 0
	refuse := func(found bool, problem string) {
		if found {
			err = errors.Join(err, errors.New(problem))
		}
	}
	refuse(s.DataDir == "", "data-dir must not be empty")
	refuse(noAMQP, "amqp-listen and amqps-listen must not both be empty")
	refuse(s.MaxMessageSize == 0, "max-message-size must not be 0")
	refuse(s.ChannelMax == 0, "channel-max must not be 0")
	refuse(len(s.LoopbackUsers) == 0, "loopback-users must not be empty; none lets every user come from anywhere")
	refuse(s.LDAP.Timeout == 0 || s.LDAP.Cache == 0, "ldap-timeout and ldap-cache must not be 0")
	refuse(s.AckTimeout == 0, "ack-timeout must not be 0")
	refuse(s.HandshakeTimeout == 0, "handshake-timeout must not be 0")
	return err
}

// start starts the broker and gives it the process. GOGC and GOMEMLIMIT win if they are set, and
// the runtime has already raised the soft limit on descriptors to the hard one.
func (s *serve) start() (*leveret.Server, error) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	server, err := leveret.Start(s.Config)
	if err != nil {
		return nil, err
	}
	runtime.GOMAXPROCS(max(s.Loops, runtime.GOMAXPROCS(0)) + spareProcessors)
	limit := server.Config().MemoryLimit
	if _, err := memlimit.Set(memlimit.WithProvider(memlimit.Limit(uint64(limit)))); err != nil {
		return nil, errors.Join(err, server.Close())
	}
	s.Logger.Info("started", "version", leveret.Version, "data_dir", s.DataDir, "loops", s.Loops, "memory_limit", int64(limit))
	return server, nil
}

// announce prints the lines that scripts wait for.
func (s *serve) announce(server *leveret.Server) {
	for _, protocol := range leveret.Protocols() {
		for _, address := range server.Addresses(protocol) {
			fmt.Println(strings.ToUpper(string(protocol)), "listening on", address)
		}
	}
	if s.RabbitMQConfig != "" {
		announceAsRabbitMQ(server)
	}
	fmt.Println("Leveret is ready")
}
