package brokertest

import (
	"errors"
	"testing"
)

// Must ends the test if there is any error.
func Must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
