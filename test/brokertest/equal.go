package brokertest

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Equal ends the test if two values differ.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%.2000s", diff)
	}
}

// Contains fails the test for each phrase that a text lacks.
func Contains(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in %.2000q", phrase, text)
		}
	}
}
