package ctl

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/leveretmq/leveret/internal/ctl/management"
	"github.com/leveretmq/leveret/internal/migrate"
)

type migrateCommand struct {
	From       string `required:"" env:"LEVERET_MIGRATE_FROM" help:"RabbitMQ's management API and an administrator's login, as http[s]://user:password@host:15672." placeholder:"URL"`
	FromCACert string `name:"from-ca-cert" help:"Trust only the certificate authorities in this PEM file for RabbitMQ." placeholder:"FILE"`
	Messages   bool   `help:"Also move the queued messages. They leave RabbitMQ."`
	FromAMQP   string `name:"from-amqp" help:"RabbitMQ's AMQP address, if it is not the one it reports, as amqp[s]://[user:password@]host:port." placeholder:"URL"`
	ToAMQP     string `name:"to-amqp" help:"Leveret's AMQP address, if it is not the one it reports, as amqp[s]://host:port." placeholder:"URL"`
	DryRun     bool   `help:"Show the plan and change nothing."`
	Yes        bool   `short:"y" help:"Do not ask before starting."`
}

func (c *migrateCommand) Run(s *session) error {
	if !c.Messages && c.FromAMQP+c.ToAMQP != "" {
		return failf(exitUsage, "--from-amqp and --to-amqp need --messages")
	}
	source, err := management.ForURL(c.From, c.FromCACert, s.timeout())
	if err != nil {
		return failf(exitUsage, "--from: %v", err)
	}
	plan, err := migrate.Survey(s.ctx, migrate.Options{
		Source: source, Destination: s.api, SourceAMQP: c.FromAMQP, DestinationAMQP: c.ToAMQP, Messages: c.Messages,
	})
	if err != nil {
		return err
	}
	summary := object{"steps": plan.Steps, "left_behind": plan.LeftBehind, "cautions": plan.Cautions}
	asks := !c.Yes && !c.DryRun && term.IsTerminal(int(s.stdin.Fd()))
	switch {
	case s.informs() || (c.DryRun && !s.wantsJSON()):
		showPlan(plan, s.printLine)
	case asks:
		showPlan(plan, s.warn)
	}
	if c.DryRun {
		return s.printResult("Dry run: nothing was changed", summary)
	}
	if err := s.stdout.Flush(); err != nil {
		return err
	}
	if asks {
		fmt.Fprint(s.stderr, "Go ahead? [y/N] ")
		if answer, _ := s.readLine(); !strings.EqualFold(answer, "y") && !strings.EqualFold(answer, "yes") {
			return failf(exitUsage, "not confirmed: nothing was changed")
		}
	}
	moved, err := s.carryOut(plan)
	if err != nil {
		return err
	}
	summary["moved"] = moved
	return s.printResult(fmt.Sprintf("Done: the definitions were copied and %s messages moved", humanize.Comma(moved)), summary)
}

func showPlan(plan *migrate.Plan, printLine func(string)) {
	section := func(title string, items []string) {
		if len(items) == 0 {
			return
		}
		printLine(title)
		for _, item := range items {
			printLine("  - " + item)
		}
		printLine("")
	}
	section("This will:", plan.Steps)
	section("What cannot carry over:", plan.LeftBehind)
	section("Take care:", plan.Cautions)
}

func (s *session) carryOut(plan *migrate.Plan) (int64, error) {
	ctx, stop := signal.NotifyContext(s.ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // the first signal finishes the messages under way, and a second one kills

	bar := s.progress(plan.Messages)
	defer func() { _ = bar.Clear() }()
	return plan.Run(ctx, migrate.Observer{
		Progress: func(moved int64) { advance(bar, moved, plan.Messages) },
		Notice: func(text string) {
			_ = bar.Clear()
			s.warn(text)
		},
	})
}
