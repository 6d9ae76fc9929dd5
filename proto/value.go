package proto

import (
	"encoding/binary"
	"fmt"
	"math"
)

// Kind is the type of a value in a table or array. The letters are RabbitMQ's,
// which differ from those in the AMQP 0-9-1 grammar.
type Kind byte

// The kinds of value.
const (
	KindBool      Kind = 't'
	KindInt8      Kind = 'b'
	KindUint8     Kind = 'B'
	KindInt16     Kind = 's'
	KindUint16    Kind = 'u'
	KindInt32     Kind = 'I'
	KindUint32    Kind = 'i'
	KindInt64     Kind = 'l'
	KindFloat32   Kind = 'f'
	KindFloat64   Kind = 'd'
	KindDecimal   Kind = 'D'
	KindString    Kind = 'S'
	KindBytes     Kind = 'x'
	KindArray     Kind = 'A'
	KindTimestamp Kind = 'T'
	KindTable     Kind = 'F'
	KindVoid      Kind = 'V'

	kindInt64Alias Kind = 'L' // read as KindInt64
)

// lengthPrefixed is the size of a kind whose values state their own.
const lengthPrefixed = -1

var kinds = [256]struct {
	name string // empty for a letter that is no kind
	size int
}{
	KindBool:      {"bool", 1},
	KindInt8:      {"byte", 1},
	KindUint8:     {"unsignedbyte", 1},
	KindInt16:     {"short", 2},
	KindUint16:    {"unsignedshort", 2},
	KindInt32:     {"signedint", 4},
	KindUint32:    {"unsignedint", 4},
	KindInt64:     {"long", 8},
	KindFloat32:   {"float", 4},
	KindFloat64:   {"double", 8},
	KindDecimal:   {"decimal", 5},
	KindString:    {"longstr", lengthPrefixed},
	KindBytes:     {"binary", lengthPrefixed},
	KindArray:     {"array", lengthPrefixed},
	KindTimestamp: {"timestamp", 8},
	KindTable:     {"table", lengthPrefixed},
	KindVoid:      {"void", 0},
}

func (k Kind) known() bool { return kinds[k].name != "" }

// String returns the name that RabbitMQ uses for the kind in error texts.
func (k Kind) String() string {
	if !k.known() {
		return fmt.Sprintf("unknown(0x%02x)", byte(k))
	}
	return kinds[k].name
}

// Value is one value of a table or array. Data is its encoding, without a
// length prefix. Each reader's second result says whether the value is of that kind.
type Value struct {
	Kind Kind
	Data []byte
}

// Bool returns a value of KindBool.
func Bool(b bool) Value { return Value{KindBool, []byte{bit(b)}} }

// Int32 returns a value of KindInt32.
func Int32(n int32) Value {
	return Value{KindInt32, binary.BigEndian.AppendUint32(make([]byte, 0, 4), uint32(n))}
}

// Int64 returns a value of KindInt64.
func Int64(n int64) Value { return eightByteValue(KindInt64, uint64(n)) }

// Float64 returns a value of KindFloat64.
func Float64(f float64) Value { return eightByteValue(KindFloat64, math.Float64bits(f)) }

// Timestamp returns a value of KindTimestamp from seconds since 1970.
func Timestamp(seconds uint64) Value { return eightByteValue(KindTimestamp, seconds) }

// String returns a value of KindString.
func String(s string) Value { return Value{KindString, []byte(s)} }

// Bytes returns a value of KindBytes that aliases b.
func Bytes(b []byte) Value { return Value{KindBytes, b} }

// TableValue returns a value of KindTable that aliases t.
func TableValue(t Table) Value { return Value{KindTable, t} }

// ArrayValue returns a value of KindArray that aliases a.
func ArrayValue(a Array) Value { return Value{KindArray, a} }

// Void returns the value of KindVoid.
func Void() Value { return Value{Kind: KindVoid} }

func eightByteValue(kind Kind, n uint64) Value {
	return Value{kind, binary.BigEndian.AppendUint64(make([]byte, 0, 8), n)}
}

// is reports whether v is a whole value of a kind with a fixed size.
func (v Value) is(kind Kind) bool { return v.Kind == kind && len(v.Data) == kinds[kind].size }

// Int reads an integer of any width.
func (v Value) Int() (int64, bool) {
	switch {
	case v.is(KindInt8):
		return int64(int8(v.Data[0])), true
	case v.is(KindUint8):
		return int64(v.Data[0]), true
	case v.is(KindInt16):
		return int64(int16(binary.BigEndian.Uint16(v.Data))), true
	case v.is(KindUint16):
		return int64(binary.BigEndian.Uint16(v.Data)), true
	case v.is(KindInt32):
		return int64(int32(binary.BigEndian.Uint32(v.Data))), true
	case v.is(KindUint32):
		return int64(binary.BigEndian.Uint32(v.Data)), true
	case v.is(KindInt64):
		return int64(binary.BigEndian.Uint64(v.Data)), true
	}
	return 0, false
}

// Float reads a KindFloat32 or KindFloat64.
func (v Value) Float() (float64, bool) {
	switch {
	case v.is(KindFloat32):
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v.Data))), true
	case v.is(KindFloat64):
		return math.Float64frombits(binary.BigEndian.Uint64(v.Data)), true
	}
	return 0, false
}

// Bool reads a KindBool.
func (v Value) Bool() (value, ok bool) {
	if !v.is(KindBool) {
		return false, false
	}
	return v.Data[0] != 0, true
}

// Timestamp reads a KindTimestamp as seconds since 1970.
func (v Value) Timestamp() (uint64, bool) {
	if !v.is(KindTimestamp) {
		return 0, false
	}
	return binary.BigEndian.Uint64(v.Data), true
}

// Text copies a KindString.
func (v Value) Text() (string, bool) {
	data, ok := v.dataOf(KindString)
	return string(data), ok
}

// Table reads a KindTable without copying it.
func (v Value) Table() (Table, bool) { return v.dataOf(KindTable) }

// Array reads a KindArray without copying it.
func (v Value) Array() (Array, bool) { return v.dataOf(KindArray) }

func (v Value) dataOf(kind Kind) ([]byte, bool) {
	if v.Kind != kind {
		return nil, false
	}
	return v.Data, true
}

// readValue treats an unknown kind like the end of the input, and returns the kind.
func readValue(b []byte, at int) (Value, int) {
	letter, at := readUint8(b, at)
	v := Value{Kind: Kind(letter)}
	if v.Kind == kindInt64Alias {
		v.Kind = KindInt64
	}
	switch size := kinds[v.Kind].size; {
	case size == lengthPrefixed:
		v.Data, at = readLongBytes(b, at)
	case v.Kind.known():
		v.Data, at = readBytes(b, at, size)
	default:
		at = len(b) + 1
	}
	return v, at
}

func appendValue(dst []byte, v Value) []byte {
	dst = append(dst, byte(v.Kind))
	if kinds[v.Kind].size == lengthPrefixed {
		return appendLong(dst, v.Data)
	}
	return append(dst, v.Data...)
}
