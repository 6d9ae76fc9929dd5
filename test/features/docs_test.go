package features

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

// example matches a block of Go and the block after it, which is what it prints.
var example = regexp.MustCompile("(?s)```go\n(.*?)```\n\n```text\n(.*?)```")

func TestExamplesPrintWhatThePagesSay(t *testing.T) {
	t.Parallel()
	source, err := os.ReadFile("testdata/examples.go")
	if err != nil {
		t.Fatal(err)
	}
	outputs := map[string]string{}
	for _, name := range []string{"features.md", "streams.md"} {
		data, err := os.ReadFile(filepath.Join("..", "..", "docs", name))
		if err != nil {
			t.Fatal(err)
		}
		for _, section := range strings.Split(string(data), "\n## ")[1:] {
			title, _, _ := strings.Cut(section, "\n")
			found := example.FindStringSubmatch(section)
			if found == nil || strings.Count(section, "```go") != 1 {
				t.Fatalf("%s: the section %q must have one example, followed by its output", name, title)
			}
			source = fmt.Appendf(source, "\nfunc init() {\nexamples[%q] = func() {\n%s}\n}\n", title, found[1])
			outputs[title] = found[2]
		}
	}
	program := filepath.Join(t.TempDir(), "examples")
	if err := os.WriteFile(program+".go", source, 0o600); err != nil {
		t.Fatal(err)
	}
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, program+".go").CombinedOutput(); err != nil {
		t.Fatalf("building the examples: %v\n%s", err, output)
	}
	for title, want := range outputs {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			b := brokertest.Start(t)
			equal(t, b.Run(program, title, b.HTTPURL), want)
		})
	}
}
