package broker

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/leveretmq/leveret/proto"
)

// number reads an integer or a floating-point number.
func number(v proto.Value) (float64, bool) {
	if n, ok := v.Int(); ok {
		return float64(n), true
	}
	return v.Float()
}

// atom writes a name as Erlang does.
func atom(name string) string {
	if strings.Contains(name, "-") {
		return "'" + name + "'"
	}
	return name
}

// formatTerm is formatValue for the texts in which RabbitMQ shows strings as Erlang writes them.
func formatTerm(v proto.Value) string {
	switch {
	case v.Kind != proto.KindString && v.Kind != proto.KindBytes:
		return formatValue(v)
	case len(v.Data) == 0:
		return "<<>>"
	}
	return fmt.Sprintf("<<%q>>", v.Data)
}

func formatValue(v proto.Value) string {
	if n, ok := v.Int(); ok {
		return strconv.FormatInt(n, 10)
	}
	if on, ok := v.Bool(); ok {
		return strconv.FormatBool(on)
	}
	if f, ok := v.Float(); ok {
		return strconv.FormatFloat(f, 'g', -1, 64)
	}
	if seconds, ok := v.Timestamp(); ok {
		return strconv.FormatUint(seconds, 10)
	}
	switch v.Kind {
	case proto.KindVoid:
		return "undefined"
	case proto.KindArray, proto.KindTable:
		if len(v.Data) == 0 {
			return "[]"
		}
		return "[...]"
	}
	return string(v.Data)
}

// appendCanonical appends bytes that are equal for values that RabbitMQ takes as equal: numbers of
// any width, and strings and byte arrays.
func appendCanonical(dst []byte, v proto.Value) []byte {
	if n, ok := v.Int(); ok {
		return strconv.AppendInt(append(dst, byte(proto.KindInt64)), n, 10)
	}
	if f, ok := v.Float(); ok {
		return strconv.AppendFloat(append(dst, byte(proto.KindFloat64)), f, 'b', -1, 64)
	}
	if on, ok := v.Bool(); ok {
		return strconv.AppendBool(append(dst, byte(proto.KindBool)), on)
	}
	if v.Kind == proto.KindBytes {
		v.Kind = proto.KindString
	}
	return append(append(dst, byte(v.Kind)), v.Data...)
}
