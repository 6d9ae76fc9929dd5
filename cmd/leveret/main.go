// Command leveret is the broker.
package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"

	"github.com/leveretmq/leveret"
)

type commands struct {
	Serve   serve   `cmd:"" help:"Run the broker."`
	Check   check   `cmd:"" help:"Verify a stopped broker's data directory, and say what it holds."`
	Restore restore `cmd:"" help:"Make a data directory from a backup."`
	Revive  revive  `cmd:"" help:"Let the last node of a cluster go on without the others."`
	Version version `cmd:"" help:"Print the version."`
}

type version struct{}

func (version) Run() error {
	_, err := fmt.Printf("leveret %s (%s, %s/%s)\n", leveret.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

func newParser() *kong.Kong {
	return kong.Must(&commands{},
		kong.Name("leveret"),
		kong.Description(`An AMQP, MQTT and STOMP broker whose confirms mean "on disk".`),
		kong.DefaultEnvars(variablePrefix),
		kong.Vars{"data_dir": "leveret-data", "amqp_listen": "localhost:5672", "http_listen": "localhost:15672"},
	)
}

func main() {
	parser := newParser()
	kongplete.Complete(parser, kongplete.WithPredictors(map[string]complete.Predictor{
		"file": complete.PredictFiles("*"), "directory": complete.PredictDirs("*"),
	}))
	ctx, err := parser.Parse(os.Args[1:])
	parser.FatalIfErrorf(err)
	parser.FatalIfErrorf(ctx.Run())
}
