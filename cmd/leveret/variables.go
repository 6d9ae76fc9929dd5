package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

const variablePrefix = "LEVERET"

// serviceVariable matches what Kubernetes sets for a service whose name starts with "leveret".
var serviceVariable = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?)$`)

// checkVariables refuses a variable that is a misspelt setting. Others may be another program's,
// such as leveretctl's, so they are only logged.
func checkVariables(flags []*kong.Flag, logger *slog.Logger) (err error) {
	var known []string
	for _, flag := range flags {
		known = append(known, flag.Envs...)
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, variablePrefix+"_") || slices.Contains(known, name) || serviceVariable.MatchString(name) {
			continue
		}
		if meant := nearest(name, known); meant != "" {
			err = errors.Join(err, fmt.Errorf("unknown variable %s; did you mean %s?", name, meant))
		} else {
			logger.Info("a variable is not one of the broker's settings", "variable", name)
		}
	}
	return err
}

// nearest returns the name that typed is within two slips of, or merely spells out further, or "".
func nearest(typed string, names []string) (best string) {
	const maxSlips = 2
	fewest := maxSlips + 1
	for _, name := range names {
		slips := editDistance(strings.ToLower(typed), strings.ToLower(name))
		if strings.HasPrefix(typed, name) {
			slips = min(slips, maxSlips)
		}
		if slips < fewest {
			best, fewest = name, slips
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal, row[j+1] = row[j+1], min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
