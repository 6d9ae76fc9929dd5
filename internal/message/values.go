package message

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"unicode/utf8"

	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/proto/amqp10"
)

// numberTypes pairs the types that both protocols encode alike, at their full width.
var numberTypes = [...]struct {
	field proto.Kind
	kind  amqp10.Kind
	code  amqp10.Code
	width int
}{
	{proto.KindInt64, amqp10.KindLong, amqp10.CodeLong, 8},
	{proto.KindInt32, amqp10.KindInt, amqp10.CodeInt, 4},
	{proto.KindUint32, amqp10.KindUint, amqp10.CodeUint, 4},
	{proto.KindInt16, amqp10.KindShort, amqp10.CodeShort, 2},
	{proto.KindUint16, amqp10.KindUshort, amqp10.CodeUshort, 2},
	{proto.KindInt8, amqp10.KindByte, amqp10.CodeByte, 1},
	{proto.KindUint8, amqp10.KindUbyte, amqp10.CodeUbyte, 1},
	{proto.KindFloat64, amqp10.KindDouble, amqp10.CodeDouble, 8},
	{proto.KindFloat32, amqp10.KindFloat, amqp10.CodeFloat, 4},
	{proto.KindInt64, amqp10.KindUlong, amqp10.CodeUlong, 8},
}

// FieldOf converts a checked AMQP 1.0 value, if a field table has a type for it. Text is not copied.
func FieldOf(v amqp10.Value) (_ proto.Value, ok bool) {
	if isText(v) {
		return stringValue(v.Data), true
	}
	encoded, ok := appendField(nil, v, MaxPropertiesBytes)
	for value := range proto.Array(encoded).All() {
		return value, ok
	}
	return proto.Value{}, false
}

// TableOf converts a checked map, without the entries that a field table cannot hold.
func TableOf(pairs amqp10.Value) proto.Table {
	value, _ := FieldOf(pairs)
	table, _ := value.Table()
	return table
}

func isText(v amqp10.Value) bool {
	kind := v.Kind()
	return !v.Described() && (kind == amqp10.KindString || kind == amqp10.KindSymbol || kind == amqp10.KindBinary)
}

// appendField appends a value as a field array holds it, or nothing if it has no such type. Since an
// array of nulls or zeros grows a thousandfold, it gives up once dst is longer than limit.
func appendField(dst []byte, v amqp10.Value, limit int) (_ []byte, ok bool) {
	if f, isFloat := v.Float(); v.Described() || len(dst) > limit || isFloat && (math.IsNaN(f) || math.IsInf(f, 0)) {
		return dst, false
	}
	switch kind := v.Kind(); kind {
	case amqp10.KindNull:
		return append(dst, byte(proto.KindVoid)), true
	case amqp10.KindBool:
		on, _ := v.Bool()
		return proto.Array(dst).Append(proto.Bool(on)), true
	case amqp10.KindTimestamp:
		millis, _ := v.Timestamp()
		return binary.BigEndian.AppendUint64(append(dst, byte(proto.KindTimestamp)), uint64(millis/1000)), true
	case amqp10.KindString, amqp10.KindSymbol, amqp10.KindBinary:
		return proto.Array(dst).Append(stringValue(v.Data)), true
	case amqp10.KindUUID:
		var room [urnBytes]byte
		return proto.Array(dst).Append(stringValue(appendURN(room[:0], v.Data))), true
	case amqp10.KindList, amqp10.KindArray, amqp10.KindMap:
		return appendCollectionField(dst, v, limit)
	}
	return appendNumberField(dst, v)
}

func appendNumberField(dst []byte, v amqp10.Value) (_ []byte, ok bool) {
	for _, number := range numberTypes {
		if number.kind != v.Kind() {
			continue
		}
		data := v.Data
		if len(data) < number.width {
			var wide [8]byte
			n, _ := v.Int()
			binary.BigEndian.PutUint64(wide[:], uint64(n))
			data = wide[8-number.width:]
		}
		return append(append(dst, byte(number.field)), data...), true
	}
	return dst, false
}

func appendCollectionField(dst []byte, v amqp10.Value, limit int) (_ []byte, ok bool) {
	start := len(dst)
	dst = append(dst, byte(proto.KindArray), 0, 0, 0, 0)
	isMap := v.Kind() == amqp10.KindMap
	if isMap {
		dst[start] = byte(proto.KindTable)
	}
	for items := v.Items(); items.Len() > 0 && len(dst) <= limit; {
		item := items.Next()
		if !isMap {
			dst, _ = appendField(dst, item, limit)
		} else if value := items.Next(); isText(item) {
			dst = appendEntry(dst, item.Data, value, limit)
		}
	}
	binary.BigEndian.PutUint32(dst[start+1:], uint32(len(dst)-start-5))
	return dst, len(dst) <= limit
}

// appendEntry appends an entry of a field table, unless the name is too long or the value has no such type.
// If the result is longer than limit, the entry is not whole.
func appendEntry(dst, name []byte, v amqp10.Value, limit int) []byte {
	if len(name) > math.MaxUint8 {
		return dst
	}
	start := len(dst)
	dst, ok := appendField(append(append(dst, byte(len(name))), name...), v, limit)
	if !ok && len(dst) <= limit {
		return dst[:start]
	}
	return dst
}

// maxStringBytes is the longest header that RabbitMQ examines. It takes a longer one for a binary.
const maxStringBytes = 4096

// AppendAMQP10Value appends a field's value in AMQP 1.0's encoding. A table becomes a map with symbols as its keys.
func AppendAMQP10Value(dst []byte, v proto.Value) []byte {
	switch v.Kind {
	case proto.KindString:
		if len(v.Data) <= maxStringBytes && isPlainText(v.Data) {
			return amqp10.AppendString(dst, v.Data)
		}
		return amqp10.AppendBinary(dst, v.Data)
	case proto.KindBytes:
		return amqp10.AppendBinary(dst, v.Data)
	case proto.KindBool:
		on, _ := v.Bool()
		return amqp10.AppendBool(dst, on)
	case proto.KindTimestamp:
		seconds, _ := v.Timestamp()
		return amqp10.AppendTimestamp(dst, int64(seconds)*1000)
	case proto.KindArray:
		return appendList(dst, v.Data)
	case proto.KindTable:
		return appendMap(dst, v.Data)
	}
	for _, number := range numberTypes {
		if number.field == v.Kind {
			return append(append(dst, byte(number.code)), v.Data...)
		}
	}
	return amqp10.AppendNull(dst)
}

func appendList(dst []byte, array proto.Array) []byte {
	dst, list := amqp10.OpenList(dst)
	items := 0
	for value := range array.All() {
		dst = AppendAMQP10Value(dst, value)
		items++
	}
	return list.Close(dst, items)
}

func appendMap(dst []byte, table proto.Table) []byte {
	dst, pairs := amqp10.OpenMap(dst)
	items := 0
	for name, value := range table.All() {
		dst = AppendAMQP10Value(amqp10.AppendSymbol(dst, name), value)
		items += 2
	}
	return pairs.Close(dst, items)
}

func isPlainText(text []byte) bool { return utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 }

// A UUID stands in AMQP 0-9-1 and MQTT as its URN.
const (
	urnPrefix = "urn:uuid:"
	urnBytes  = len(urnPrefix) + 36
)

var uuidGroupBytes = [...]int{4, 2, 2, 2, 6}

func appendURN(dst, uuid []byte) []byte {
	dst = append(dst, urnPrefix...)
	for _, size := range uuidGroupBytes {
		dst = append(hex.AppendEncode(dst, uuid[:size]), '-')
		uuid = uuid[size:]
	}
	return dst[:len(dst)-1]
}

// appendUUID appends the UUID that a URN stands for, or nothing if it is none.
func appendUUID(dst, urn []byte) (_ []byte, ok bool) {
	rest, ok := bytes.CutPrefix(urn, []byte(urnPrefix))
	if !ok || len(urn) != urnBytes {
		return dst, false
	}
	uuid := append(dst, byte(amqp10.CodeUUID)) //nolint:gocritic // dst is what is returned if it fails
	for _, size := range uuidGroupBytes {
		var group []byte
		var err error
		group, rest, _ = bytes.Cut(rest, []byte("-"))
		if uuid, err = hex.AppendDecode(uuid, group); err != nil || len(group) != 2*size {
			return dst, false
		}
	}
	return uuid, true
}
