// Command leveret-bench measures AMQP 0-9-1, AMQP 1.0 and MQTT brokers side by side.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/leveretmq/leveret/bench"
)

type command struct {
	Brokers []string `arg:"" name:"url" help:"amqp[s]://USER:PASSWORD@HOST:PORT/VHOST, or the same with amqp10[s] or mqtt[s], with the optional parameters name, queue-type (classic or quorum), pid and ca."`

	Duration     *time.Duration `short:"d" placeholder:"5s" help:"The timed part of a round, after one second of warm-up."`
	Rounds       int            `short:"r" default:"3" help:"Rounds for each broker; the median is reported."`
	StallTimeout time.Duration  `default:"30s" help:"How long a broker may be silent before the run fails."`
	JSON         bool           `help:"Print JSON, with every round, instead of a table."`
	Chart        string         `placeholder:"FILE" help:"Also draw the medians in this SVG file."`

	bench.Selection `embed:""`
}

func (c *command) Validate() error {
	if c.Rounds <= 0 || c.StallTimeout <= 0 || (c.Duration != nil && *c.Duration <= 0) {
		return errors.New("--rounds, --duration and --stall-timeout must be positive")
	}
	return nil
}

func (c *command) Run() error {
	workloads, err := c.Workloads()
	if err != nil {
		return err
	}
	brokers := make([]bench.Broker, len(c.Brokers))
	for i, url := range c.Brokers {
		if brokers[i], err = bench.ParseBroker(url); err != nil {
			return err
		}
	}
	options := bench.Options{Rounds: c.Rounds, StallTimeout: c.StallTimeout, Progress: os.Stderr}
	if c.Duration != nil {
		options.Duration = *c.Duration
	}

	// The first signal starts the clean-up, and a second ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	report, err := bench.Run(ctx, brokers, workloads, options)
	if len(report.Results) == 0 {
		return err
	}
	if c.Chart != "" {
		var image bytes.Buffer
		err = errors.Join(err, report.WriteChart(&image), os.WriteFile(c.Chart, image.Bytes(), 0o644))
	}
	if c.JSON {
		return errors.Join(err, json.NewEncoder(os.Stdout).Encode(report))
	}
	return errors.Join(err, report.WriteTable(os.Stdout))
}

func main() {
	cli := kong.Parse(&command{},
		kong.Name("leveret-bench"),
		kong.Description("Measure AMQP 0-9-1, AMQP 1.0 and MQTT brokers in alternating rounds, checking every message."),
		kong.Vars{"workloads": bench.WorkloadNames()})
	cli.FatalIfErrorf(cli.Run())
}
