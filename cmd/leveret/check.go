package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"syscall"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/broker"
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
	dir := disk.OS(c.Dir)
	switch lock, err := shareLock(dir); {
	case err == nil:
		defer lock.Close()
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}

	bar := progressbar.NewOptions64(1,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetDescription("Checking"), progressbar.OptionShowBytes(true), progressbar.OptionClearOnFinish())
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	report, err := broker.Inspect(dir, logger, func(done, total int64) {
		bar.ChangeMax64(total)
		_ = bar.Set64(done) // a terminal that cannot be drawn on does not spoil the check
	})
	_ = bar.Finish()
	if err != nil {
		return err
	}
	if err := printReport(report); err != nil {
		return err
	}
	if report.Damage > 0 {
		return damageError(report.Damage)
	}
	_, err = fmt.Println("\nNo damage was found.")
	return err
}

// shareLock keeps a broker from starting. Unlike the broker's own lock, it works in a read-only copy.
func shareLock(dir disk.OS) (*os.File, error) {
	lock, err := os.Open(dir.Path("lock"))
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB); err == nil {
		return lock, nil
	}
	_ = lock.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("data directory %s is in use; stop the broker, or check a snapshot", dir)
	}
	return nil, fmt.Errorf("locking %s: %w", lock.Name(), err)
}

func printReport(r *broker.Report) error {
	var messages, bytes int64
	for _, q := range r.Queues {
		messages, bytes = messages+int64(q.Messages), bytes+q.Bytes
	}
	ending := "by a crash, or copied while running"
	if r.Clean {
		ending = "cleanly"
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "Stopped\t%s\nLog\t%s\n", ending, humanize.IBytes(uint64(r.LogBytes)))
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
