// Package ctl is leveretctl: rabbitmqctl's commands, flags and output, as a client of the HTTP API.
// A command runs on one goroutine.
package ctl

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"
)

// options are the flags of every command.
type options struct {
	DataDir      string   `help:"The data directory of a broker on this machine (default: $$LEVERET_DATA_DIR, or else ./leveret-data or /var/lib/leveret)." placeholder:"DIR" xor:"place"`
	URL          string   `help:"The HTTP API of a broker anywhere, as http[s]://user:password@host:15672 (default: $$LEVERET_URL)." placeholder:"URL" xor:"place"`
	CACert       string   `name:"ca-cert" help:"Trust only the certificate authorities in this PEM file." env:"LEVERET_CA_CERT" placeholder:"FILE"`
	Node         string   `short:"n" help:"For rabbitmqctl scripts. NAME or NAME@HOST means the broker on this machine; any other host, or node of its cluster, is refused." placeholder:"NODE"`
	Longnames    bool     `short:"l" help:"The host in --node has a domain after this machine's name."`
	Timeout      *float64 `short:"t" help:"Seconds to wait for each answer (default: 60); 0 waits for ever." placeholder:"SECONDS"`
	Quiet        bool     `short:"q" help:"Leave out informational lines."`
	Silent       bool     `short:"s" help:"Leave out informational lines and table headers."`
	TableHeaders bool     `help:"Print a table's column names." default:"true" negatable:""`
	Formatter    string   `help:"Output format: table or json." enum:"table,json" default:"table"`
}

type commands struct {
	options

	Node       nodeCommands       `embed:"" group:"Node"`
	Cluster    clusterCommands    `embed:"" group:"Cluster"`
	Checks     checkCommands      `embed:"" group:"Health checks"`
	Users      userCommands       `embed:"" group:"Users"`
	VHosts     vhostCommands      `embed:"" group:"Virtual hosts and limits"`
	Access     permissionCommands `embed:"" group:"Permissions"`
	Parameters parameterCommands  `embed:"" group:"Policies and parameters"`
	Topology   topologyCommands   `embed:"" group:"Queues, exchanges and bindings"`
	Messages   messageCommands    `embed:"" group:"Messages"`
	Clients    connectionCommands `embed:"" group:"Connections"`
	Shovels    shovelCommands     `embed:"" group:"Shovels"`
	Federation federationCommands `embed:"" group:"Federation"`
	Moving     definitionCommands `embed:"" group:"Definitions and migration"`

	Backup             backupCommand                `cmd:"" help:"Save a copy of the running broker, with its messages, for leveret restore."`
	Plugins            pluginCommands               `cmd:"" help:"The RabbitMQ plugins whose work is built in."`
	Help               help                         `cmd:"" help:"Show the commands, or explain one."`
	InstallCompletions kongplete.InstallCompletions `cmd:"" name:"install_completions" help:"Print the lines that set up completion in your login shell."`
}

type help struct {
	Command []string `arg:"" optional:""`
}

func (h *help) Run(parsed *kong.Context) error {
	topic, err := kong.Trace(parsed.Kong, h.Command)
	if err = cmp.Or(err, topic.Error); err != nil {
		return &failure{exitUsage, err}
	}
	return topic.PrintUsage(false)
}

// Main runs one command line and returns the exit status. The program may be a link with the name of one of RabbitMQ's tools.
func Main(program string, args []string, stdin, stdout, stderr *os.File) int {
	var cli commands
	parser := kong.Must(&cli, kong.Name("leveretctl"), kong.Description("Administers a running Leveret broker, with rabbitmqctl's commands."),
		kong.Writers(stdout, stderr), kong.WithHyphenPrefixedParameters(true), kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
	kongplete.Complete(parser)
	if filepath.Base(program) == "rabbitmq-plugins" {
		args = append([]string{"plugins"}, args...)
	}
	if len(args) == 0 {
		args = []string{"help"}
	}
	parsed, err := parser.Parse(commandFirst(parser.Model, args))
	if err != nil {
		return report(stderr, &failure{exitUsage, fmt.Errorf("%w (see leveretctl help)", err)})
	}
	s := &session{options: &cli.options, ctx: context.Background(), stdin: stdin, stdout: bufio.NewWriterSize(stdout, 64<<10), rawStdout: stdout, stderr: stderr}
	parsed.Bind(offline{s})
	// Only a command that asks for the session needs a broker.
	if err = parsed.BindSingletonProvider(s.connect); err == nil {
		err = parsed.Run()
	}
	if err == nil && s.api != nil && s.wantsJSON() && !s.answered {
		err = s.printOK(nil)
	}
	return report(stderr, cmp.Or(err, s.stdout.Flush()))
}

// commandFirst moves the command's name to the front, so that its own flags may come before it too.
func commandFirst(app *kong.Application, args []string) []string {
	takesValue := make(map[string]bool)
	for _, node := range append([]*kong.Node{app.Node}, app.Children...) {
		for _, flag := range node.Flags {
			takesValue["--"+flag.Name], takesValue["-"+string(flag.Short)] = !flag.IsBool(), !flag.IsBool()
		}
	}
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		if takesValue[args[i]] {
			i++
		} else if !strings.HasPrefix(args[i], "-") {
			return slices.Concat(args[i:i+1], args[:i], args[i+1:])
		}
	}
	return args
}
