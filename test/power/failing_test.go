//go:build root

package power

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sys/unix"

	"github.com/leveretmq/leveret/test/brokertest"
)

// awaitHealth waits until the health checks give a status, with a body that holds the phrase.
func awaitHealth(t *testing.T, b *brokertest.Broker, status int, phrase string) {
	t.Helper()
	for _, path := range []string{"/healthz", "/api/health/checks/alarms", "/api/health/checks/is-in-service"} {
		await(t, path+" to say "+phrase, func() bool {
			response, err := http.Get("http://guest:guest@" + b.HTTPAddr + path)
			must(t, err)
			answer, err := io.ReadAll(response.Body)
			must(t, err, response.Body.Close())
			return response.StatusCode == status && bytes.Contains(answer, []byte(phrase))
		})
	}
}

func TestHealthFailsWhileTheDiskTakesNoWrites(t *testing.T) {
	t.Parallel()
	for reason, fault := range map[string]struct{ program, on, off, path string }{
		"cannot be written": {"chattr", "+i", "-i", "data"},
		"does not answer":   {"fsfreeze", "--freeze", "--unfreeze", ""},
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			v := Mount(t, MakeImage(t, "ext4", smallDiskMiB))
			b := brokertest.StartIn(t, v.Path("data"))
			awaitHealth(t, b, http.StatusOK, "ok")
			func() {
				Run(t, fault.program, fault.on, v.Path(fault.path))
				defer Run(t, fault.program, fault.off, v.Path(fault.path))
				await(t, "a line in the log", func() bool { return strings.Contains(b.Logs(), reason) })
				awaitHealth(t, b, http.StatusServiceUnavailable, reason)
			}()
			awaitHealth(t, b, http.StatusOK, "ok")
		})
	}
}

// checkStatus returns the exit status and the output of "leveret check".
func checkStatus(t *testing.T, dir string) (int, string) {
	cmd := brokertest.Command(t.Context(), brokertest.Build(t, "cmd/leveret"), "check", dir)
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		must(t, err)
	}
	return cmd.ProcessState.ExitCode(), string(output)
}

func TestCheckRunsOnAReadOnlyMount(t *testing.T) {
	t.Parallel()
	v := Mount(t, MakeImage(t, "ext4", smallDiskMiB))
	brokertest.StartIn(t, v.Path("data")).Stop()
	Run(t, "mount", "-o", "remount,ro", v.dir)
	if status, output := checkStatus(t, v.Path("data")); status != 0 || !strings.Contains(output, "No damage") {
		t.Errorf("exit status %d: %s", status, output)
	}
}

// spoil changes the first block of the image that holds text. Btrfs then refuses to read that
// block, as a disk does a bad sector, unless the file is one that the broker made there.
func (v *Volume) spoil(text []byte) {
	must(v.t, unix.Unmount(v.dir, 0))
	image, err := os.OpenFile(v.image, os.O_RDWR, 0)
	must(v.t, err)
	data, err := io.ReadAll(image)
	must(v.t, err)
	_, err = image.WriteAt([]byte{^text[0]}, int64(bytes.Index(data, text)))
	must(v.t, err, image.Close())
	Run(v.t, "mount", "-o", "loop", v.image, v.dir)
}

func TestBadSectorsCostOnlyTheirMessages(t *testing.T) {
	t.Parallel()
	const messages, lost, bodyBytes = 20, 7, 32 << 10
	source := brokertest.Start(t)
	ch := source.Channel()
	_, err := ch.QueueDeclare("q", true, false, false, false, nil)
	must(t, err, ch.Tx())
	for n := range uint64(messages) {
		must(t, ch.Publish("", "q", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body(n, bodyBytes)}))
	}
	must(t, ch.TxCommit())
	source.Stop()

	v := Mount(t, MakeImage(t, "btrfs", 160))
	Run(t, "cp", "-r", source.Dir, v.Path("data"))
	v.spoil(body(lost, bodyBytes)[bodyBytes/2:][:16])
	v.spoil([]byte("LEVERIDX"))
	if status, output := checkStatus(t, v.Path("data")); status != 2 || !strings.Contains(output, "cannot read") {
		t.Errorf("the check's exit status is %d: %.2000s", status, output)
	}

	b := brokertest.StartIn(t, v.Path("data"))
	b.Restart()
	deliveries, err := b.Channel().Consume("q", "", true, false, false, false, nil)
	must(t, err)
	for n := range uint64(messages) {
		if n != lost && !bytes.Equal(brokertest.Receive(t, deliveries).Body, body(n, bodyBytes)) {
			t.Fatalf("message %d is missing or wrong", n)
		}
	}
	if !strings.Contains(b.Logs(), "rebuilding") {
		t.Error("the index was not rebuilt")
	}
}
