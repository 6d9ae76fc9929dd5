package filter

import (
	"bytes"
	"cmp"
	"math"

	"github.com/leveretmq/leveret/proto/amqp10"
)

type kind uint8

const (
	unknown kind = iota // SQL's null
	boolean
	text // strings, symbols, binaries and UUIDs alike
	integer
	huge // a ulong that no int64 holds, whose bits are in whole
	fraction
)

// value is what an expression comes to.
type value struct {
	text   []byte
	whole  int64
	approx float64 // of any number
	kind   kind
}

func truth(b bool) value {
	if b {
		return value{kind: boolean, whole: 1}
	}
	return value{kind: boolean}
}

func fromInt(n int64) value { return value{kind: integer, whole: n, approx: float64(n)} }

func fromUint(n uint64) value {
	if n <= math.MaxInt64 {
		return fromInt(int64(n))
	}
	return value{kind: huge, whole: int64(n), approx: float64(n)}
}

func fromFloat(f float64) value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return value{}
	}
	return value{kind: fraction, approx: f}
}

// valueOf returns unknown for what is not a simple value.
func valueOf(v amqp10.Value) value {
	if v.Described() {
		return value{}
	}
	switch v.Kind() {
	case amqp10.KindBool:
		b, _ := v.Bool()
		return truth(b)
	case amqp10.KindString, amqp10.KindSymbol, amqp10.KindBinary, amqp10.KindUUID:
		return value{kind: text, text: v.Data}
	case amqp10.KindUbyte, amqp10.KindUshort, amqp10.KindUint, amqp10.KindUlong:
		n, _ := v.Uint()
		return fromUint(n)
	case amqp10.KindByte, amqp10.KindShort, amqp10.KindInt, amqp10.KindLong:
		n, _ := v.Int()
		return fromInt(n)
	case amqp10.KindTimestamp:
		millis, _ := v.Timestamp()
		return fromInt(millis)
	case amqp10.KindFloat, amqp10.KindDouble:
		f, _ := v.Float()
		return fromFloat(f)
	}
	return value{}
}

func (v value) is(b bool) bool { return v.kind == boolean && (v.whole != 0) == b }

func (v value) isNumber() bool { return v.kind >= integer }

// order compares two numbers or two texts.
func order(a, b value) (sign int, ordered bool) {
	switch {
	case a.kind == text && b.kind == text:
		return bytes.Compare(a.text, b.text), true
	case !a.isNumber() || !b.isNumber():
		return 0, false
	case a.kind == fraction || b.kind == fraction:
		return cmp.Compare(a.approx, b.approx), true
	}
	return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.whole, b.whole)), true
}

func equal(a, b value) bool {
	if a.kind == boolean && b.kind == boolean {
		return a.whole == b.whole
	}
	sign, ordered := order(a, b)
	return ordered && sign == 0
}

// compare is unknown if either value is. Values of unlike types are unequal, and in no order.
func compare(operator string, a, b value) value {
	switch {
	case a.kind == unknown || b.kind == unknown:
		return value{}
	case operator == "=":
		return truth(equal(a, b))
	case operator == "<>":
		return truth(!equal(a, b))
	}
	sign, ordered := order(a, b)
	return truth(ordered && (sign < 0 && operator[0] == '<' || sign > 0 && operator[0] == '>' || sign == 0 && len(operator) == 2))
}

// calculate keeps integers exact while they fit. Division is never integer division.
func calculate(operator byte, a, b value) value {
	if !a.isNumber() || !b.isNumber() {
		return value{}
	}
	var whole int64
	var approx float64
	switch operator {
	case '+':
		whole, approx = a.whole+b.whole, a.approx+b.approx
	case '-':
		whole, approx = a.whole-b.whole, a.approx-b.approx
	case '*':
		whole, approx = a.whole*b.whole, a.approx*b.approx
	case '/':
		return fromFloat(a.approx / b.approx)
	default:
		return remainder(a, b)
	}
	// A result that has wrapped round is at least 2⁶³ away from the true one.
	if a.kind == integer && b.kind == integer && math.Abs(float64(whole)-approx) < 1<<62 {
		return fromInt(whole)
	}
	return fromFloat(approx)
}

func remainder(a, b value) value {
	switch {
	case b.kind != integer || b.whole == 0 || a.kind == fraction:
		return value{}
	case a.kind == huge:
		return fromUint(uint64(a.whole) % uint64(max(b.whole, -b.whole)))
	}
	return fromInt(a.whole % b.whole)
}
