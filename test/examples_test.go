package test

import (
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestExamplesPrintTheirDocumentedOutput(t *testing.T) {
	brokertest.CheckPatterns(t, func(t *testing.T, pattern string) []string {
		return []string{brokertest.Build(t, "examples/"+pattern)}
	})
}
