package amqp10

// Code is a format code, which names a type and one of its encodings.
type Code byte

// The format codes.
const (
	CodeDescribed  Code = 0x00
	CodeNull       Code = 0x40
	CodeTrue       Code = 0x41
	CodeFalse      Code = 0x42
	CodeUint0      Code = 0x43
	CodeUlong0     Code = 0x44
	CodeList0      Code = 0x45
	CodeUbyte      Code = 0x50
	CodeByte       Code = 0x51
	CodeSmallUint  Code = 0x52
	CodeSmallUlong Code = 0x53
	CodeSmallInt   Code = 0x54
	CodeSmallLong  Code = 0x55
	CodeBool       Code = 0x56
	CodeUshort     Code = 0x60
	CodeShort      Code = 0x61
	CodeUint       Code = 0x70
	CodeInt        Code = 0x71
	CodeFloat      Code = 0x72
	CodeChar       Code = 0x73
	CodeDecimal32  Code = 0x74
	CodeUlong      Code = 0x80
	CodeLong       Code = 0x81
	CodeDouble     Code = 0x82
	CodeTimestamp  Code = 0x83
	CodeDecimal64  Code = 0x84
	CodeDecimal128 Code = 0x94
	CodeUUID       Code = 0x98
	CodeBinary8    Code = 0xa0
	CodeString8    Code = 0xa1
	CodeSymbol8    Code = 0xa3
	CodeBinary32   Code = 0xb0
	CodeString32   Code = 0xb1
	CodeSymbol32   Code = 0xb3
	CodeList8      Code = 0xc0
	CodeMap8       Code = 0xc1
	CodeList32     Code = 0xd0
	CodeMap32      Code = 0xd1
	CodeArray8     Code = 0xe0
	CodeArray32    Code = 0xf0
)

// Kind is a primitive type, whatever its encoding.
type Kind uint8

// The primitive types.
const (
	kindUnknown Kind = iota
	KindNull
	KindBool
	KindUbyte
	KindUshort
	KindUint
	KindUlong
	KindByte
	KindShort
	KindInt
	KindLong
	KindFloat
	KindDouble
	KindDecimal
	KindChar
	KindTimestamp
	KindUUID
	KindBinary
	KindString
	KindSymbol
	KindList
	KindMap
	KindArray
)

// String returns the type's name in the specification.
func (k Kind) String() string {
	return [...]string{
		"unknown", "null", "boolean", "ubyte", "ushort", "uint", "ulong", "byte", "short", "int", "long", "float", "double",
		"decimal", "char", "timestamp", "uuid", "binary", "string", "symbol", "list", "map", "array",
	}[k]
}

var kinds = [256]Kind{
	CodeNull: KindNull,
	CodeTrue: KindBool, CodeFalse: KindBool, CodeBool: KindBool,
	CodeUbyte: KindUbyte, CodeUshort: KindUshort,
	CodeUint0: KindUint, CodeSmallUint: KindUint, CodeUint: KindUint,
	CodeUlong0: KindUlong, CodeSmallUlong: KindUlong, CodeUlong: KindUlong,
	CodeByte: KindByte, CodeShort: KindShort,
	CodeSmallInt: KindInt, CodeInt: KindInt,
	CodeSmallLong: KindLong, CodeLong: KindLong,
	CodeFloat: KindFloat, CodeDouble: KindDouble,
	CodeDecimal32: KindDecimal, CodeDecimal64: KindDecimal, CodeDecimal128: KindDecimal,
	CodeChar: KindChar, CodeTimestamp: KindTimestamp, CodeUUID: KindUUID,
	CodeBinary8: KindBinary, CodeBinary32: KindBinary,
	CodeString8: KindString, CodeString32: KindString,
	CodeSymbol8: KindSymbol, CodeSymbol32: KindSymbol,
	CodeList0: KindList, CodeList8: KindList, CodeList32: KindList,
	CodeMap8: KindMap, CodeMap32: KindMap,
	CodeArray8: KindArray, CodeArray32: KindArray,
}

// width returns the bytes of a value of fixed size, or of the size that comes before any other.
func (c Code) width() int { return int(widths[c>>4]) }

var widths = [16]uint8{5: 1, 6: 2, 7: 4, 8: 8, 9: 16, 0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}

func (c Code) sized() bool { return c >= CodeBinary8 }
