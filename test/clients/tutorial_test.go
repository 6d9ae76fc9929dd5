//go:build clients

package clients

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

// step matches a block of commands and, if one follows it, the block that they print.
var step = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?")

// blankLine matches what the tutorial's api function prints for an answer with no body.
var blankLine = regexp.MustCompile(`(?m)^\n`)

func TestTheTutorialPrintsWhatItSays(t *testing.T) {
	require(t, "apt install curl", "curl", "--version")
	page, err := os.ReadFile("../../docs/tutorial.md")
	brokertest.Must(t, err)
	b := brokertest.New(t, t.TempDir())
	steps := step.FindAllStringSubmatch(strings.ReplaceAll(string(page), "localhost:15672", b.HTTPAddr), -1)
	if len(steps) == 0 {
		t.Fatal("the tutorial has no commands")
	}
	programs := filepath.Dir(brokertest.Build(t, "cmd/leveretctl"))
	terminal := "export PATH='" + programs + "':$PATH LEVERET_DATA_DIR='" + b.Dir + "' no_proxy=127.0.0.1\n"
	for _, s := range steps {
		commands, want := s[1], s[2]
		run := func() string {
			return blankLine.ReplaceAllString(b.Run("sh", "-ec", terminal+commands), "")
		}
		switch {
		case commands == "leveret serve\n":
			if b.Running() {
				b.Kill()
			}
			b.Restart()
		case strings.HasPrefix(commands, "api()"):
			terminal += commands
		case strings.Contains(commands, "browse_queue"): // it only looks, and a dead letter moves a moment after its rejection
			brokertest.Eventually(t, commands+"prints\n"+want, func() bool { return run() == want })
		default:
			brokertest.Equal(t, run(), want)
		}
	}
}
