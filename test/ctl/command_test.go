package ctl_test

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/ctl/ctltest"
)

func TestFailuresHaveAStatusAndACause(t *testing.T) {
	b, ctl := start(t)
	fill(t, b.Channel(), "contents", nil, "one")
	for _, c := range []struct {
		status int
		text   string
		args   []string
	}{
		{64, "list_queues", []string{"list_queue"}},
		{64, "<read>", []string{"set_permissions", "guest", ".*", ".*"}},
		{64, "choose from: name, messages", []string{"list_queues", "colour"}},
		{64, "--url", []string{"-n", "rabbit@elsewhere", "ping"}},
		{64, "No such queue", []string{"delete_queue", "absent"}},
		{65, "Virtual host 'absent' does not exist", []string{"list_queues", "-p", "absent"}},
		{65, "Virtual host 'absent' does not exist", []string{"set_permissions", "-p", "absent", "guest", "", "", ""}},
		{65, "no queue 'absent'", []string{"purge_queue", "absent"}},
		{65, "must not be empty", []string{"purge_queue", ""}},
		{65, "not empty", []string{"delete_queue", "contents", "--if-empty"}},
		{65, "definition is not valid", []string{"set_policy", "p", ".*", "{"}},
		{65, "max-colour", []string{"set_policy", "p", ".*", `{"max-colour":1}`}},
		{65, "Password is not provided", []string{"add_user", "new"}},
		{67, `User "absent" does not exist`, []string{"set_permissions", "absent", "", "", ""}},
		{67, `User "absent" does not exist`, []string{"change_password", "absent", "x"}},
		{69, "Parameter does not exist", []string{"clear_policy", "absent"}},
		{69, "control.sock", []string{"ping", "--data-dir", t.TempDir()}},
		{70, "already exists", []string{"add_user", "guest", "other"}},
		{77, `refused user "guest"`, []string{"ping", "--url", "http://guest:secret@" + b.HTTPAddr}},
		{64, "must look like", []string{"ping", "--url", "http://guest:secret%zz@" + b.HTTPAddr}},
	} {
		if result := ctl.Fails(c.status, c.text, c.args...); strings.Contains(result.Stdout+result.Stderr, "secret") {
			t.Errorf("%q shows the password: %+v", c.args, result)
		}
	}
	ctl.Prints("contents\t1\n", "-s", "list_queues")
}

func TestSilentBrokerTimesOut(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	ctltest.New(t).Fails(75, "no answer", "--url", "http://"+listener.Addr().String(), "-t", "0.1", "ping")
}

func TestSocketIsFoundInTheWorkingDirectoryAndUnderALongPath(t *testing.T) {
	t.Parallel()
	parent := filepath.Join(t.TempDir(), strings.Repeat("d", 150))
	must(t, os.Mkdir(parent, 0o700))
	b := brokertest.StartIn(t, filepath.Join(parent, "leveret-data"))
	ctl := ctltest.New(t)
	ctl.Prints("Ping succeeded\n", "ping", "-q", "--data-dir", b.Dir)
	ctl.Dir = parent
	ctl.Prints("Ping succeeded\n", "-q", "-n", "rabbit", "ping")
	b.Kill()
	ctl.Fails(69, "connection refused", "ping", "--data-dir", b.Dir)
}

func TestURLNeedsATrustedCertificate(t *testing.T) {
	b, _ := start(t)
	target, err := url.Parse(b.HTTPURL)
	must(t, err)
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(target))
	defer front.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))

	ctl := ctltest.New(t, "LEVERET_URL="+front.URL)
	ctl.Fails(69, "certificate", "list_vhosts")
	ctl.Prints("/\n", "-s", "list_vhosts", "--ca-cert", ca)
}

func TestStatus(t *testing.T) {
	b, ctl := start(t)
	fill(t, b.Channel(), "one", nil)
	var status struct {
		PID     int
		Version string `json:"rabbitmq_version"`
		Totals  map[string]int
	}
	ctl.JSON(&status, "status")
	if status.PID != b.Pid || !strings.HasPrefix(status.Version, "4.") || status.Totals["queue_count"] != 1 || status.Totals["connection_count"] != 1 {
		t.Errorf("status is %+v", status)
	}
	_, port, _ := net.SplitHostPort(b.AMQPAddr)
	contains(t, ctl.Run("status"), "RabbitMQ version: 4.", "Node data directory: "+b.Dir, "port: "+port+", protocol: amqp\n", "Alarms\n\n(none)")
}

func TestFlagsGoBeforeOrAfterTheCommand(t *testing.T) {
	_, ctl := start(t)
	ctl.Run("add_vhost", "list_users")
	ctl.Run("-p", "list_users", "--priority", "-1", "set_policy", "p", "^a", `{"max-length":9}`, "--apply-to=queues")
	const row = "list_users\tp\t^a\tqueues\t{\"max-length\":9}\t-1\n"
	ctl.Prints(row, "-q", "--no-table-headers", "--vhost", "list_users", "list_policies")
	ctl.Prints(row, "list_policies", "-s", "-p", "list_users")
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	b, ctl := start(t)
	const name = "a\x1b[2J\tb\u009b\u202e/../?#%"
	fill(t, b.Channel(), name, nil, "\x1b]0;title\a")
	ctl.Prints(`a\033[2J\011b\302\233\342\200\256/../?#%`+"\t1\n", "-s", "list_queues")
	var queues []struct{ Name string }
	if ctl.JSON(&queues, "list_queues"); len(queues) != 1 || queues[0].Name != name {
		t.Errorf("JSON gives %q, want the name unchanged", queues)
	}
	for _, args := range [][]string{
		{"list_queues", "--formatter", "json"}, {"export_definitions", "-"}, {"list_bindings"},
		{"purge_queue", name}, {"purge_queue", name + "x"},
	} {
		result := ctl.Try(args...)
		output := result.Stdout + result.Stderr
		contains(t, output, "[2J")
		if strings.ContainsFunc(output, func(r rune) bool { return (unicode.IsControl(r) && r != '\n' && r != '\t') || r == '\u202e' }) {
			t.Errorf("%q prints %q", args, output)
		}
	}
	ctl.Prints("0\n", "-s", "list_queues", "messages")
}

func TestHelpAndCompletionNeedNoBroker(t *testing.T) {
	t.Parallel()
	contains(t, ctltest.New(t).Run("help", "set_policy"), "--apply-to")
	ctltest.New(t, "COMP_LINE=leveretctl list_q").Prints("list_queues\n")
}

func TestListThatIsCutShortPrintsNoRows(t *testing.T) {
	t.Parallel()
	for _, answer := range []string{``, `{}`, `[null]`, `[{"name":"a"}`, `[{"name":"a"},`, `[{"name":"a"},{"na`} {
		broker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, answer) }))
		if result := ctltest.New(t).Fails(69, "reading the answer", "--url", broker.URL, "-q", "list_queues"); result.Stdout != "" {
			t.Errorf("%s printed %q", answer, result.Stdout)
		}
		broker.Close()
	}
}
