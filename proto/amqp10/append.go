package amqp10

import (
	"encoding/binary"
	"math"
)

// Bytes is text or binary data, held either way.
type Bytes interface{ ~string | ~[]byte }

// AppendNull appends a null.
func AppendNull(dst []byte) []byte { return append(dst, byte(CodeNull)) }

// AppendBool appends a boolean.
func AppendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, byte(CodeTrue))
	}
	return append(dst, byte(CodeFalse))
}

// AppendUbyte appends a ubyte.
func AppendUbyte(dst []byte, n uint8) []byte { return append(dst, byte(CodeUbyte), n) }

// AppendUshort appends a ushort.
func AppendUshort(dst []byte, n uint16) []byte {
	return append(dst, byte(CodeUshort), byte(n>>8), byte(n))
}

// AppendUint appends a uint.
func AppendUint(dst []byte, n uint32) []byte {
	switch {
	case n == 0:
		return append(dst, byte(CodeUint0))
	case n <= math.MaxUint8:
		return append(dst, byte(CodeSmallUint), byte(n))
	}
	return append32(dst, CodeUint, n)
}

// AppendUlong appends a ulong.
func AppendUlong(dst []byte, n uint64) []byte {
	switch {
	case n == 0:
		return append(dst, byte(CodeUlong0))
	case n <= math.MaxUint8:
		return append(dst, byte(CodeSmallUlong), byte(n))
	}
	return append64(dst, CodeUlong, n)
}

// AppendInt appends an int.
func AppendInt(dst []byte, n int32) []byte {
	if n == int32(int8(n)) {
		return append(dst, byte(CodeSmallInt), byte(n))
	}
	return append32(dst, CodeInt, uint32(n))
}

// AppendLong appends a long.
func AppendLong(dst []byte, n int64) []byte {
	if n == int64(int8(n)) {
		return append(dst, byte(CodeSmallLong), byte(n))
	}
	return append64(dst, CodeLong, uint64(n))
}

// AppendDouble appends a double.
func AppendDouble(dst []byte, f float64) []byte {
	return append64(dst, CodeDouble, math.Float64bits(f))
}

// AppendTimestamp appends a time, given in Unix milliseconds.
func AppendTimestamp(dst []byte, ms int64) []byte { return append64(dst, CodeTimestamp, uint64(ms)) }

func append32(dst []byte, code Code, n uint32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, byte(code)), n)
}

func append64(dst []byte, code Code, n uint64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, byte(code)), n)
}

// AppendBinary appends a binary.
func AppendBinary[B Bytes](dst []byte, data B) []byte {
	return append(appendSize(dst, CodeBinary8, len(data)), data...)
}

// AppendString appends a string.
func AppendString[B Bytes](dst []byte, text B) []byte {
	return append(appendSize(dst, CodeString8, len(text)), text...)
}

// AppendSymbol appends a symbol.
func AppendSymbol[B Bytes](dst []byte, text B) []byte {
	return append(appendSize(dst, CodeSymbol8, len(text)), text...)
}

// wide is what turns a code with a size of 8 bits into that with one of 32.
const wide = CodeBinary32 - CodeBinary8

func appendSize(dst []byte, narrow Code, size int) []byte {
	if size <= math.MaxUint8 {
		return append(dst, byte(narrow), byte(size))
	}
	return append32(dst, narrow+wide, uint32(size))
}

// AppendSymbols appends an array of symbols.
func AppendSymbols(dst []byte, symbols ...string) []byte {
	dst, array := OpenArray(dst, CodeSymbol32)
	for _, symbol := range symbols {
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(symbol)))
		dst = append(dst, symbol...)
	}
	return array.Close(dst, len(symbols))
}

// AppendDescriptor appends what makes the next value a described one.
func AppendDescriptor(dst []byte, d Descriptor) []byte {
	return AppendUlong(append(dst, byte(CodeDescribed)), uint64(d))
}

// AppendValue appends a value in the encoding that it has.
func AppendValue(dst []byte, v Value) []byte {
	if v.Code == 0 {
		return AppendNull(dst)
	}
	dst = append(dst, v.prefix...)
	dst = append(dst, byte(v.Code))
	switch {
	case !v.Code.sized():
	case v.Code.width() == 1:
		dst = append(dst, byte(len(v.Data)))
	default:
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(v.Data)))
	}
	return append(dst, v.Data...)
}

// Collection is a list, map or array whose items are being appended: where it starts in the buffer.
type Collection int

// collectionHeaderBytes is the room that is kept for a code, a size and a count.
const collectionHeaderBytes = 9

func open(dst []byte, code Code) ([]byte, Collection) {
	return append(dst, byte(code), 0, 0, 0, 0, 0, 0, 0, 0), Collection(len(dst))
}

// OpenList begins a list. Append its items, then close it.
func OpenList(dst []byte) ([]byte, Collection) { return open(dst, CodeList32) }

// OpenDescribedList begins a list with a descriptor, such as a performative.
func OpenDescribedList(dst []byte, d Descriptor) ([]byte, Collection) {
	return OpenList(AppendDescriptor(dst, d))
}

// OpenMap begins a map. Its keys and its values each count as an item.
func OpenMap(dst []byte) ([]byte, Collection) { return open(dst, CodeMap32) }

// OpenArray begins an array. Its elements are appended without their format code.
func OpenArray(dst []byte, element Code) ([]byte, Collection) {
	dst, array := open(dst, CodeArray32)
	return append(dst, byte(element)), array
}

// Close ends a collection of count items. A small one moves up, into the shorter encoding.
func (c Collection) Close(dst []byte, count int) []byte {
	header, items := dst[c:], dst[c+collectionHeaderBytes:]
	switch {
	case count == 0 && Code(header[0]) == CodeList32:
		return append(dst[:c], byte(CodeList0))
	case len(items) < math.MaxUint8 && count <= math.MaxUint8:
		dst = append(dst[:c], header[0]-byte(wide), byte(len(items)+1), byte(count))
		return append(dst, items...)
	}
	binary.BigEndian.PutUint32(header[1:], uint32(len(items)+4))
	binary.BigEndian.PutUint32(header[5:], uint32(count))
	return dst
}

// CloseFields ends a list of fields. It counts them itself, and leaves out the nulls at the end.
func (c Collection) CloseFields(dst []byte) []byte {
	count, end := 0, int(c)+collectionHeaderBytes
	var field Value
	for n, rest := 1, dst[end:]; len(rest) > 0; n++ {
		rest, _ = field.read(rest, 0)
		if !field.IsNull() || field.Described() {
			count, end = n, len(dst)-len(rest)
		}
	}
	return c.Close(dst[:end], count)
}
