//go:build root

package cluster

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/power"
)

// isolated runs a test again in a network namespace of its own, so that the machine's network is
// neither changed nor reached. It reports whether this is that run.
func isolated(t *testing.T) bool {
	const marker = "TEST_IS_ISOLATED"
	if os.Getenv(marker) != "" {
		return true
	}
	t.Parallel()
	args := []string{"-test.v", "-test.run=^" + t.Name() + "$"}
	flag.Visit(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") {
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	cmd := brokertest.Command(t.Context(), os.Args[0], args...)
	cmd.Env = append(cmd.Env, marker+"=1")
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	must(t, cmd.Run())
	return false
}

// spread gives each node a network namespace, on a bridge in the test's.
func (t *trial) spread() {
	ip(t, nil, "link add switch up type bridge")
	t.Cleanup(func() { ip(t, nil, "link delete switch") })
	ip(t, nil, "address add 10.0.0.254/24 dev switch")
	for i, n := range t.Nodes {
		holder := brokertest.Command(context.Background(), "sleep", "infinity")
		holder.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
		must(t, holder.Start())
		t.Cleanup(func() { _, _ = holder.Process.Kill(), holder.Wait() })

		address := fmt.Sprint("10.0.0.", i+1)
		n.Wrapper = []string{"nsenter", "--net", "--target", fmt.Sprint(holder.Process.Pid)}
		n.AMQPAddr, n.HTTPAddr, n.ClusterAddr = address+":5672", address+":15672", address+":5679"
		n.URL, n.HTTPURL = "amqp://"+n.AMQPAddr, "http://"+n.HTTPAddr
		t.add(n, "--loopback-users=none")
		ip(t, nil, fmt.Sprintf("link add to%d up master switch type veth peer name eth0 netns %[1]d", holder.Process.Pid))
		ip(t, n, "address add "+address+"/24 dev eth0")
		ip(t, n, "link set eth0 up")
	}
}

// sever has what one node sends to another vanish, with no error, by giving it the wrong hardware address.
func sever(t testing.TB, from, to *node) (mend func()) {
	host, _, _ := strings.Cut(to.ClusterAddr, ":")
	ip(t, from, "neighbour replace "+host+" dev eth0 lladdr 02:00:00:00:00:01 nud permanent")
	return func() { ip(t, from, "neighbour delete "+host+" dev eth0") }
}

// ip runs a command in a node's namespace, or with no node in the test's.
func ip(t testing.TB, n *node, command string) {
	argv := strings.Fields("ip " + command)
	if n != nil {
		argv = slices.Concat(n.Wrapper, argv)
	}
	power.Run(t, argv[0], argv[1:]...)
}
