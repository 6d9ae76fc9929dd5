package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/foreground"
)

// listedQueues is how many of the fullest queues the report names.
const listedQueues = 20

type check struct {
	Dir string `arg:"" type:"existingdir" predictor:"directory" help:"A stopped broker's data directory."`
}

// damageError counts the cases found. Its exit status tells it from a check that could not be made.
type damageError int64

func (n damageError) Error() string {
	return fmt.Sprintf("the directory is damaged; cases reported above: %d", int64(n))
}

func (damageError) ExitCode() int { return 2 }

func (c *check) Run() error {
	dir := disk.ReadOnly{OS: disk.OS(c.Dir)}
	lock, err := dir.Share()
	if errors.Is(err, disk.ErrInUse) {
		return fmt.Errorf("%w; stop the broker, or check a snapshot", err)
	}
	if err != nil {
		return err
	}
	defer lock.Close()

	node, err := cluster.ReadOwner(dir)
	if err != nil {
		return err
	}
	if node.Installing {
		return fmt.Errorf("node %s stopped while it took in a new copy; start it to finish that", node.Name)
	}

	bar := foreground.NewBar(os.Stderr, true)
	report, err := broker.Inspect(dir, warnings(), bar.Stage("Checking"))
	bar.Clear()
	if err != nil {
		return err
	}
	if err := printReport(report, node); err != nil {
		return err
	}
	if report.Damage > 0 {
		return damageError(report.Damage)
	}
	_, err = fmt.Println("\nNo damage was found.")
	return err
}

// warnings is the logger of a command that works on a stopped broker's files.
func warnings() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func printReport(r *broker.Report, node cluster.Owner) error {
	var messages, bytes int64
	for _, q := range r.Queues {
		messages, bytes = messages+int64(q.Messages), bytes+q.Bytes
	}
	ending := "by a crash, or copied while running"
	if r.Clean {
		ending = "cleanly"
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	if node.Cluster != "" { // its log is the whole cluster's, and does not say how one node stopped
		fmt.Fprintf(out, "Node\t%s of cluster %s; other nodes may have more\n", node.Name, node.Cluster)
	} else {
		fmt.Fprintf(out, "Stopped\t%s\n", ending)
	}
	fmt.Fprintf(out, "Log\t%s\n", humanize.IBytes(uint64(r.LogBytes)))
	fmt.Fprintf(out, "Vhosts\t%d\nUsers\t%d\nExchanges\t%d\nBindings\t%d\nQueues\t%d\n", r.VHosts, r.Users, r.Exchanges, r.Bindings, len(r.Queues))
	fmt.Fprintf(out, "Messages\t%s (%s)\n", humanize.Comma(messages), humanize.IBytes(uint64(bytes)))

	slices.SortFunc(r.Queues, func(a, b broker.QueueReport) int {
		return cmp.Or(cmp.Compare(b.Messages, a.Messages), cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name))
	})
	if len(r.Queues) > 0 {
		fmt.Fprint(out, "\nVHOST\tQUEUE\tTYPE\tMESSAGES\tSIZE\n")
	}
	for _, q := range r.Queues[:min(len(r.Queues), listedQueues)] {
		fmt.Fprintf(out, "%q\t%q\t%s\t%s\t%s\n", q.VHost, q.Name, q.Type, humanize.Comma(int64(q.Messages)), humanize.IBytes(uint64(q.Bytes)))
	}
	if rest := len(r.Queues) - listedQueues; rest > 0 {
		fmt.Fprintf(out, "and %d more\n", rest)
	}
	return out.Flush()
}
