package protocol

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/protocol/wire"
)

var update = flag.Bool("update", false, "write the broker's answers into the scenarios")

func TestMain(m *testing.M) { brokertest.Main(m) }

func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/*/*.txt")
	if len(files) == 0 {
		t.Fatal("found no scenarios")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			t.Parallel()
			scenarios, err := wire.Load(file)
			must(t, err)
			b := brokertest.Start(t)
			var paragraphs []string
			for _, scenario := range scenarios {
				t.Run(scenario.Title, func(t *testing.T) { must(t, play(b, scenario.Script)) })
				paragraphs = append(paragraphs, scenario.String())
			}
			if *update {
				must(t, os.WriteFile(file, []byte(strings.Join(paragraphs, "\n")), 0o644))
			}
		})
	}
}

func play(b *brokertest.Broker, script wire.Script) (err error) {
	player := wire.NewPlayer(b.URL)
	defer func() { err = errors.Join(err, player.Close()) }()
	player.API = b.HTTPURL
	player.Operate = func(how string) {
		if how == "kill" {
			b.Kill()
		}
		b.Restart()
	}
	if !*update {
		return player.Play(script, brokertest.Patience)
	}
	for i := 0; i < len(script) && err == nil; i++ {
		script[i], err = player.Do(script[i].Action)
	}
	return err
}

var must, eventually = brokertest.Must, brokertest.Eventually
