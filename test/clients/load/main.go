// Command load measures brokers under stock client libraries. Run it in test/clients.
//
// Each process of a library has a durable queue. It publishes persistent messages of 256 bytes, waits for the confirms
// after every 500, and holds back at 5,000 undelivered. It consumes them with a prefetch of 1,000, acks each, and prints a
// byte for every 100. pika's blocking connection waits for each confirm, as it always does.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/alecthomas/kong"

	"github.com/leveretmq/leveret/bench"
)

type measure struct {
	Brokers   []string      `arg:"" name:"url" help:"An amqp:// URL as leveret-bench takes it, with a pid."`
	Clients   []string      `short:"c" default:"java,go,node,pika" enum:"java,go,node,pika" help:"The libraries: ${enum}."`
	Processes int           `short:"p" default:"4" help:"Processes of each library."`
	WarmUp    time.Duration `default:"3s" help:"From when every process has had deliveries until the timing starts."`
	Duration  time.Duration `short:"d" default:"3s" help:"The timed part of a round."`
	Rounds    int           `short:"r" default:"1" help:"Rounds for each broker; the one with the median rate is reported."`
}

func (m *measure) Validate() error {
	if m.Processes <= 0 || m.Rounds <= 0 || m.Duration <= 0 || m.WarmUp < 0 {
		return errors.New("--processes, --rounds and the times must be positive")
	}
	return nil
}

func (m *measure) Run() error {
	brokers := make([]bench.Broker, len(m.Brokers))
	for i, text := range m.Brokers {
		b, err := bench.ParseBroker(text)
		if err != nil {
			return err
		}
		if b.PID == 0 || b.TLS != nil || b.MQTT {
			return fmt.Errorf("the URL of %s must start with amqp:// and have a pid", b.Name)
		}
		brokers[i] = b
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	defer table.Flush()
	fmt.Fprintln(table, "client\tbroker\tmsgs/s\tbroker µs/msg\tbroker cores\t")
	for _, client := range m.Clients {
		rounds := make([][]figures, len(brokers))
		for range m.Rounds {
			for i := range brokers {
				f, err := m.round(client, &brokers[i])
				if err != nil {
					return fmt.Errorf("%s on %s: %w", client, brokers[i].Name, err)
				}
				rounds[i] = append(rounds[i], f)
			}
		}
		for i, all := range rounds {
			slices.SortFunc(all, func(a, b figures) int { return cmp.Compare(a.rate, b.rate) })
			f := all[len(all)/2]
			fmt.Fprintf(table, "%s\t%s\t%.0f\t%.1f\t%.2f\t\n", client, brokers[i].Name, f.rate, f.cores/f.rate*1e6, f.cores)
		}
	}
	return nil
}

// clientURL leaves out the parameters, which the libraries would not know.
func clientURL(b *bench.Broker) string {
	u := url.URL{Scheme: "amqp", User: url.UserPassword(b.User, b.Password), Host: b.Address}
	return u.String() + "/" + url.PathEscape(b.Vhost)
}

func main() {
	var commands struct {
		Measure  measure  `cmd:"" default:"withargs" help:"Measure brokers under stock client libraries."`
		GoClient goClient `cmd:"" hidden:""`
	}
	cli := kong.Parse(&commands)
	cli.FatalIfErrorf(cli.Run())
}
