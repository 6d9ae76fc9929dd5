package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestManualListsEachSettingWithItsDefault(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	var listed, declared []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\|([^|]*)\\|").FindAllStringSubmatch(string(manual), -1) {
		listed = append(listed, row[1]+"="+strings.Trim(row[2], " `"))
	}
	cli, err := newParser().Parse([]string{"serve"})
	if err != nil {
		t.Fatal(err)
	}
	for _, flag := range cli.Selected().Flags {
		declared = append(declared, flag.Name+"="+flag.Default)
	}
	if diff := cmp.Diff(declared, listed); diff != "" {
		t.Errorf("-flags +manual:\n%s", diff)
	}
}
