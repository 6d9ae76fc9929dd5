package amqp10

import (
	"encoding/binary"
	"math"
)

// Value is one value, in place. The zero Value is a null that was never sent, such as a field past the end of a list.
type Value struct {
	// Data is what follows the format code and the size: the bytes of a number or a string, or a collection's count and items.
	Data   []byte
	prefix []byte // the descriptors, as encoded
	Code   Code
}

// Read returns the first value of b, and what follows it. It takes no longer for a large value, since
// it does not look inside collections: [Items] does as they are read, and [Value.Check] at once.
func Read(b []byte) (v Value, rest []byte, err error) {
	rest, err = v.read(b, 0)
	return v, rest, err
}

func (v *Value) read(b []byte, depth int) (rest []byte, err error) {
	if len(b) > 0 && kinds[b[0]] != kindUnknown { // most have no descriptor
		v.prefix, v.Code = nil, Code(b[0])
		return v.readData(b[1:])
	}
	b, err = v.readConstructor(b, depth)
	if err != nil {
		return nil, err
	}
	return v.readData(b)
}

// readConstructor reads the descriptors and the format code.
func (v *Value) readConstructor(b []byte, depth int) (rest []byte, err error) {
	rest = b
	for len(rest) > 0 && Code(rest[0]) == CodeDescribed {
		if depth++; depth > MaxDepth {
			return nil, errDeep
		}
		if len(rest) >= 3 && Code(rest[1]) == CodeSmallUlong {
			rest = rest[3:]
			continue
		}
		if rest, err = v.read(rest[1:], depth); err != nil {
			return nil, err
		}
	}
	if len(rest) == 0 {
		return nil, errShort
	}
	if kinds[rest[0]] == kindUnknown {
		return nil, malformed("%#02x is not a format code", rest[0])
	}
	v.prefix, v.Code = b[:len(b)-len(rest)], Code(rest[0])
	return rest[1:], nil
}

// readData reads what follows the format code.
func (v *Value) readData(b []byte) (rest []byte, err error) {
	n := uint64(v.Code.width())
	if n > uint64(len(b)) {
		return nil, errShort
	}
	if v.Code.sized() {
		n, b = bigEndian(b[:n]), b[n:]
		if n > uint64(len(b)) {
			return nil, errShort
		}
	}
	v.Data = b[:n:n]
	return b[n:], nil
}

func bigEndian(b []byte) uint64 {
	switch len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.BigEndian.Uint16(b))
	case 4:
		return uint64(binary.BigEndian.Uint32(b))
	case 8:
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// Check reports whether everything inside the value is well formed, and nests within [MaxDepth].
func (v Value) Check() error { return v.check(0) }

func (v Value) check(depth int) error {
	if v.Kind() < KindList {
		return nil
	}
	if depth >= MaxDepth {
		return errDeep
	}
	items := v.Items()
	if items.element.Code != 0 && items.element.Code.width() == 0 {
		items.left = 0 // they take no bytes, so nothing can be wrong with them
	}
	for items.left > 0 {
		if err := items.Next().check(depth + 1); err != nil {
			return err
		}
	}
	if items.err == nil && len(items.data) > 0 {
		return errCount
	}
	return items.err
}

// Kind returns the value's primitive type.
func (v Value) Kind() Kind { return max(kinds[v.Code], KindNull) }

// IsNull reports whether the value is null or absent.
func (v Value) IsNull() bool { return v.Kind() == KindNull }

// Bool returns a boolean.
func (v Value) Bool() (value, ok bool) {
	if v.Kind() != KindBool {
		return false, false
	}
	return v.Code == CodeTrue || bigEndian(v.Data) != 0, true
}

// Uint returns an unsigned integer of any width.
func (v Value) Uint() (n uint64, ok bool) {
	if kind := v.Kind(); kind < KindUbyte || kind > KindUlong {
		return 0, false
	}
	return bigEndian(v.Data), true
}

// Int returns an integer of any type, if it fits.
func (v Value) Int() (n int64, ok bool) {
	if kind := v.Kind(); kind >= KindByte && kind <= KindLong {
		unused := 64 - 8*len(v.Data)
		return int64(bigEndian(v.Data)) << unused >> unused, true
	}
	unsigned, ok := v.Uint()
	if !ok || unsigned > math.MaxInt64 {
		return 0, false
	}
	return int64(unsigned), true
}

// Float returns a float or a double.
func (v Value) Float() (f float64, ok bool) {
	switch v.Code {
	case CodeFloat:
		return float64(math.Float32frombits(uint32(bigEndian(v.Data)))), true
	case CodeDouble:
		return math.Float64frombits(bigEndian(v.Data)), true
	}
	return 0, false
}

// Timestamp returns a timestamp, in Unix milliseconds.
func (v Value) Timestamp() (ms int64, ok bool) {
	if v.Code != CodeTimestamp {
		return 0, false
	}
	return int64(bigEndian(v.Data)), true
}

// Text returns the bytes of a string or a symbol. They are not checked to be UTF-8.
func (v Value) Text() (text []byte, ok bool) {
	if kind := v.Kind(); kind != KindString && kind != KindSymbol {
		return nil, false
	}
	return v.Data, true
}

// Is reports whether the value is a string or a symbol with that text.
func (v Value) Is(text string) bool {
	data, ok := v.Text()
	return ok && string(data) == text
}

// String returns a string that aliases text.
func String(text []byte) Value { return sized(CodeString8, text) }

// Symbol returns a symbol that aliases text.
func Symbol(text []byte) Value { return sized(CodeSymbol8, text) }

// Binary returns a binary that aliases data.
func Binary(data []byte) Value { return sized(CodeBinary8, data) }

func sized(narrow Code, data []byte) Value {
	if len(data) > math.MaxUint8 {
		narrow += wide
	}
	return Value{Code: narrow, Data: data}
}
