package daemon

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/leveretmq/leveret"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestCheckSaysWhatAStoppedBrokerHolds(t *testing.T) {
	t.Parallel()
	broker := brokertest.Start(t)
	fill(t, broker.Channel(), "orders\x1b", 3)
	prepare(t, nil, "check", broker.Dir).expectExit(false, "is in use")
	broker.Kill()
	prepare(t, nil, "check", broker.Dir).expectExit(true, "by a crash", "3 (15 B)", `"orders\x1b"`, "No damage")
	broker.Restart()
	broker.Stop()
	prepare(t, nil, "check", broker.Dir).expectExit(true, "cleanly", "3 (15 B)")
}

func TestCheckFindsAFlippedBit(t *testing.T) {
	t.Parallel()
	broker := brokertest.Start(t)
	fill(t, broker.Channel(), "orders", 3)
	broker.Stop()
	logs, err := filepath.Glob(filepath.Join(broker.Dir, "*.log"))
	must(t, err)
	file, err := os.OpenFile(logs[0], os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	head := make([]byte, 1<<20)
	_, err = file.Read(head)
	must(t, err)
	_, err = file.WriteAt([]byte("i"), int64(bytes.Index(head, []byte("hello"))))
	must(t, err)

	p := prepare(t, nil, "check", broker.Dir)
	p.expectExit(false, "is damaged", filepath.Base(logs[0]))
	if status := p.ProcessState.ExitCode(); status != 2 {
		t.Errorf("the exit status is %d, want 2", status)
	}
}

func TestCheckLeavesAnotherDirectoryAlone(t *testing.T) {
	t.Parallel()
	p := prepare(t, nil, "check", ".")
	p.expectExit(false, "holds no Leveret log")
	if made, _ := os.ReadDir(p.Dir); len(made) > 0 {
		t.Errorf("it made %v", made)
	}
}

func TestVersion(t *testing.T) {
	t.Parallel()
	prepare(t, nil, "version").expectExit(true, "leveret "+leveret.Version+" ")
}
