package proto

import (
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

func TestPropertiesRoundTripAndRefuseOtherLengths(t *testing.T) {
	var p Properties // reused, as a connection reuses it
	rapid.Check(t, func(t *rapid.T) {
		var sent PropertyFields
		drawFields(t, &sent)
		raw := sent.Append(nil)

		want := sent
		want.Flags &= allProperties
		for i := range propertyCount {
			if want.Flags&(FlagContentType>>i) == 0 {
				reflect.ValueOf(&want).Elem().Field(1 + i).SetZero()
			}
		}
		for n := range raw {
			failsWith(t, p.Parse(raw[:n]), "truncated")
		}
		failsWith(t, p.Parse(append(raw, 0)), "after the last field")
		succeeds(t, p.Parse(raw))
		equal(t, p.Fields(), want)
	})
}

func TestHasMeansAnyOf(t *testing.T) {
	var p Properties
	succeeds(t, p.Parse([]byte("\x10\x00\x02")))
	equal(t, p.Has(FlagDeliveryMode|FlagUserID), true)
	equal(t, p.Has(FlagExpiration|FlagUserID), false)
	equal(t, p.DeliveryMode(), 2)
}

func TestUnusedFlagBitsAreIgnored(t *testing.T) {
	var p Properties
	succeeds(t, p.Parse([]byte("\x10\x03\x02")))
	equal(t, p.Fields(), PropertyFields{Flags: FlagDeliveryMode, DeliveryMode: 2})
}

func TestInvalidHeadersAreRefusedAndLeaveNoProperties(t *testing.T) {
	var p Properties
	succeeds(t, p.Parse([]byte("\x10\x00\x02")))
	failsWith(t, p.Parse([]byte("\x20\x00\x00\x00\x00\x03\x01kI")), `headers: table field "k" is truncated`)
	equal(t, p.Fields(), PropertyFields{})
}
