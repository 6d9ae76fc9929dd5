package daemon

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/text/encoding/unicode"

	"github.com/leveretmq/leveret/test/brokertest"
)

func dial(t *testing.T, url string) *amqp.Connection {
	t.Helper()
	conn, err := amqp.Dial(url)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func openChannel(t *testing.T, url string) *amqp.Channel {
	t.Helper()
	ch, err := dial(t, url).Channel()
	must(t, err)
	return ch
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	t.Parallel()
	file := "LEVERET_CONFIG=" + writeFile(t, "channel-max = 11")
	for want, p := range map[uint16]*process{
		2047: prepare(t, nil, "serve"),
		11:   prepare(t, []string{file}, "serve"),
		12:   prepare(t, []string{file, "LEVERET_CHANNEL_MAX=12"}, "serve"),
		13:   prepare(t, []string{file, "LEVERET_CHANNEL_MAX=12"}, "serve", "--channel-max=13"),
	} {
		if got := dial(t, p.serve().url()).Config.ChannelMax; got != want {
			t.Errorf("channel-max is %d, want %d", got, want)
		}
	}
}

func TestFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	const plain = "heartbeat = \"7s\"\ndefault-vhost = \"café\"\nmetrics-listen = [\"127.0.0.1:0\"]\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	must(t, err)
	for _, text := range []string{plain, "\uFEFF" + plain, "\r\n" + strings.ReplaceAll(plain, "\n", "\r\n \r\n"), utf16} {
		p := serve(t, "--config", writeFile(t, text))
		if got := dial(t, p.url()+"/caf%C3%A9").Config.Heartbeat; got != 7*time.Second || p.address("METRICS") == "" {
			t.Errorf("%q gave a heartbeat of %v and metrics on %q", text, got, p.address("METRICS"))
		}
	}
}

func TestBadSettingStopsTheStartAndNamesItself(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ flag, variable, file, want string }{
		{file: `hartbeat = "1s"`, want: `unknown key "hartbeat"; did you mean "heartbeat"?`},
		{file: `data_dir = "x"`, want: `did you mean "data-dir"?`},
		{file: "[tls]\ncert = 'x'", want: `unknown key "tls"`},
		{file: `config = "other.toml"`, want: `unknown key "config"`},
		{file: `ack-timeout = 30`, want: "ack-timeout"},
		{file: `loops = 1.5`, want: "loops"},
		{file: `log-format = "xml"`, want: "log-format"},
		{file: `amqps-listen = [5671]`, want: "amqps-listen"},
		{file: "\n\nloops = ", want: "line 3"},
		{variable: "LEVERET_DATADIR=x", want: "unknown variable LEVERET_DATADIR; did you mean LEVERET_DATA_DIR?"},
		{variable: "LEVERET_DEFAULT_PASSWORD=x", want: "did you mean LEVERET_DEFAULT_PASS?"},
		{variable: "LEVERET_DISK_RESERVE=lots", want: "LEVERET_DISK_RESERVE"},
		{variable: "LEVERET_DATA_DIR=", want: "data-dir must not be empty"},
		{variable: "LEVERET_AMQP_LISTEN=", want: "amqp-listen"},
		{flag: "--config=missing.toml", want: "missing.toml"},
		{flag: "--max-message-size=129MiB", want: "max-message-size"},
		{flag: "--memory-limit=1,5GB", want: "memory-limit"},
		{flag: "--memory-limit=512", want: "memory-limit"},
		{flag: "--channel-max=0", want: "channel-max"},
		{flag: "--channel-max=65536", want: "channel-max"},
		{flag: "--heartbeat=500ms", want: "heartbeat"},
		{flag: "--log-level=loud", want: "log-level"},
		{flag: "--default-user=admin", want: "default-user needs default-pass"},
		{flag: "--amqps-listen=127.0.0.1:0", want: "tls-cert"},
		{flag: "--tls-client-ca=ca.pem", want: "tls-client-ca has no effect"},
		{flag: "--tls-client-auth=required", want: "needs tls-client-ca"},
	} {
		t.Run(c.flag+c.variable+c.file, func(t *testing.T) {
			args := append([]string{"serve", "--config", writeFile(t, c.file)}, strings.Fields(c.flag)...)
			p := prepare(t, strings.Fields(c.variable), args...)
			p.expectExit(false, c.want)
			if made, _ := os.ReadDir(p.Dir); len(made) > 0 {
				t.Errorf("it made %v", made)
			}
		})
	}
}

func TestOtherProgramsVariablesDoNotStopTheStart(t *testing.T) {
	t.Parallel()
	p := prepare(t, []string{
		"LEVERET_PORT=tcp://127.0.0.1:5672", "LEVERET_SERVICE_HOST=127.0.0.1", "LEVERET_SERVICE_PORT_AMQP=5672",
		"LEVERET_PORT_5672_TCP_ADDR=127.0.0.1", "LEVERET_CONFIG_PORT=1", "LEVERET_URL=http://127.0.0.1", "LEVERET_CA_CERT=x",
		"RABBITMQ_DEFAULT_USER=ann", "RABBITMQ_SSL_VERIFY=verify_peer",
	}, "serve").serve()
	dial(t, p.url())
}

func TestPasswordIsNeverPrinted(t *testing.T) {
	t.Parallel()
	const secret = "xyzzy"
	variables := []string{"LEVERET_DEFAULT_USER=ann", "LEVERET_DEFAULT_PASS=" + secret, "LEVERET_PASSWORD=" + secret}
	running := prepare(t, variables, "serve", "--log-level=debug").serve()
	dial(t, "amqp://ann:"+secret+"@"+running.address("AMQP"))
	running.stop()
	help := prepare(t, variables, "serve", "--help")
	help.expectExit(true, "LEVERET_DEFAULT_PASS")
	outputs := running.output() + help.output()
	for _, line := range []string{"default-pass = %s", "default-pass = [%q]", "default_pass = %s", "default-password = %q"} {
		p := prepare(t, nil, "serve", "--config", writeFile(t, fmt.Sprintf(line, secret)))
		p.expectExit(false, "pass")
		outputs += p.output()
	}
	if strings.Contains(outputs, secret) {
		t.Errorf("the password is in:\n%s", outputs)
	}
}

func TestLogCanBeJSON(t *testing.T) {
	t.Parallel()
	broker := brokertest.Start(t, "--log-format=json", "--log-level=warn")
	if _, err := amqp.Dial("amqp://nobody:x@" + broker.AMQPAddr); err == nil {
		t.Fatal("nobody logged in")
	}
	refusals := 0
	for line := range strings.Lines(broker.AwaitLogs("nobody", 1)) { // a busy machine may add warnings of its own
		var entry struct{ Level, User string }
		must(t, json.Unmarshal([]byte(line), &entry))
		if entry.Level != "WARN" {
			t.Errorf("logged %s", line)
		}
		if entry.User == "nobody" {
			refusals++
		}
	}
	if refusals != 1 {
		t.Errorf("the refusal was logged %d times", refusals)
	}
}

func TestLimitsReachClients(t *testing.T) {
	t.Parallel()
	t.Run("heartbeat off", func(t *testing.T) {
		if got := dial(t, serve(t, "--heartbeat=0").url()+"?heartbeat=600").Config.Heartbeat; got != 600*time.Second {
			t.Errorf("the heartbeat is %v, not the client's own", got)
		}
	})
	t.Run("max-message-size", func(t *testing.T) {
		ch := openChannel(t, serve(t, "--max-message-size=1KiB").url())
		closed := ch.NotifyClose(make(chan *amqp.Error, 1))
		must(t, ch.Publish("", "q", false, false, amqp.Publishing{Body: make([]byte, 1025)}))
		expectPhrases(t, brokertest.Receive(t, closed).Reason, "1024")
	})
	t.Run("ack-timeout", func(t *testing.T) {
		ch := openChannel(t, serve(t, "--ack-timeout=50ms").url())
		closed := ch.NotifyClose(make(chan *amqp.Error, 1))
		fill(t, ch, "q", 1)
		_, err := ch.Consume("q", "", false, false, false, false, nil)
		must(t, err)
		expectPhrases(t, brokertest.Receive(t, closed).Reason, "timed out")
	})
	t.Run("max-connections", func(t *testing.T) {
		url := serve(t, "--max-connections=1").url()
		dial(t, url)
		if _, err := amqp.Dial(url); err == nil {
			t.Error("a second client connected")
		}
	})
	t.Run("disk-reserve", func(t *testing.T) {
		conn := dial(t, serve(t, "--disk-reserve=1EiB").url())
		blocked := conn.NotifyBlocked(make(chan amqp.Blocking, 1))
		ch, err := conn.Channel()
		must(t, err)
		must(t, ch.Publish("", "q", false, false, amqp.Publishing{}))
		expectPhrases(t, brokertest.Receive(t, blocked).Reason, "disk")
		_ = conn.CloseDeadline(time.Now()) // a blocked connection is not read
	})
}

func TestSoftDescriptorLimitIsRaised(t *testing.T) {
	t.Parallel()
	p := prepare(t, nil, "serve").throughShell("ulimit -Sn 100; ulimit -Hn 1000").serve()
	limits, err := os.ReadFile(fmt.Sprintf("/proc/%d/limits", p.Process.Pid))
	must(t, err)
	if !regexp.MustCompile(`Max open files +(999|1000) `).Match(limits) {
		t.Errorf("the limits are:\n%s", limits)
	}
}

func TestDataDirectoryIsReportedInFull(t *testing.T) {
	t.Parallel()
	p := serve(t, "--data-dir=here")
	dir, err := filepath.EvalSymlinks(p.Dir)
	must(t, err)
	_, nodes := get(t, http.DefaultClient, "http://guest:guest@"+p.address("HTTP")+"/api/nodes")
	expectPhrases(t, nodes, filepath.Join(dir, "here"))
}
