package proto

import (
	"maps"
	"slices"
	"testing"
)

func TestErrorTextStartsWithTheCodesName(t *testing.T) {
	equal(t, Errorf(NotFound, "no queue '%s'", "q").Error(), "NOT_FOUND - no queue 'q'")
	equal(t, Errorf(999, "odd").Error(), "999 - odd")
}

func TestOnlyHardErrorsCloseTheConnection(t *testing.T) {
	var hard []uint16
	for _, code := range slices.Sorted(maps.Keys(replyNames)) {
		if (&Error{Code: code}).ClosesConnection() {
			hard = append(hard, code)
		}
	}
	equal(t, hard, []uint16{320, 402, 501, 502, 503, 504, 505, 506, 530, 540, 541})
}
