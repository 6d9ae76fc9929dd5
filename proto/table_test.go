package proto

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestValuesMatchGoldenBytes(t *testing.T) {
	for wire, v := range map[string]Value{
		"t\x01":                             Bool(true),
		"I\xff\xff\xff\xfe":                 Int32(-2),
		"l\x00\x00\x00\x00\x00\x00\x01\x02": Int64(258),
		"d\x3f\xf8\x00\x00\x00\x00\x00\x00": Float64(1.5),
		"T\x00\x00\x00\x00\x00\x00\x00\x09": Timestamp(9),
		"S\x00\x00\x00\x02hi":               String("hi"),
		"x\x00\x00\x00\x01\x00":             Bytes([]byte{0}),
		"F\x00\x00\x00\x03\x01kV":           TableValue(Table{}.Append("k", Void())),
		"A\x00\x00\x00\x02t\x00":            ArrayValue(Array{}.Append(Bool(false))),
	} {
		equal(t, string(Array{}.Append(v)), wire)
		equal(t, slices.Collect(Array(wire).All()), []Value{v})
	}
}

func TestIntegersOfEveryWidthKeepTheirSign(t *testing.T) {
	const ones = "\xff\xff\xff\xff\xff\xff\xff\xff"
	for wire, want := range map[string]int64{
		"b" + ones[:1]: -1, "s" + ones[:2]: -1, "I" + ones[:4]: -1, "l" + ones: -1, "L" + ones: -1,
		"B" + ones[:1]: 1<<8 - 1, "u" + ones[:2]: 1<<16 - 1, "i" + ones[:4]: 1<<32 - 1,
	} {
		v, _ := Table("\x01k" + wire).Get("k")
		equal(t, outcome(v.Int()), any(want))
	}
}

func TestCapitalLIsReadAndRewrittenAsLong(t *testing.T) {
	equal(t, Table("\x01kL12345678").Without(), Table("\x01kl12345678"))
}

func TestEachReaderAcceptsOnlyItsKind(t *testing.T) {
	for _, c := range []struct {
		value Value
		want  any
	}{
		{Int32(3), int64(3)},
		{Float64(1.5), 1.5},
		{Value{KindFloat32, []byte("\x3f\xc0\x00\x00")}, 1.5},
		{Value{KindBool, []byte{2}}, true},
		{Bool(false), false},
		{String("s"), "s"},
		{Timestamp(9), uint64(9)},
		{TableValue(Table("\x01kV")), Table("\x01kV")},
		{ArrayValue(Array("V")), Array("V")},
		{Bytes([]byte("s")), nil},
		{Value{KindInt64, []byte{1}}, nil},
		{Value{}, nil},
	} {
		v := c.value
		got := []any{
			outcome(v.Int()), outcome(v.Float()), outcome(v.Bool()), outcome(v.Text()),
			outcome(v.Timestamp()), outcome(v.Table()), outcome(v.Array()),
		}
		absent := func(x any) bool { return x == nil }
		equal(t, slices.DeleteFunc(got, absent), slices.DeleteFunc([]any{c.want}, absent))
	}
}

func outcome[T any](value T, ok bool) any {
	if !ok {
		return nil
	}
	return value
}

func TestKindsHaveRabbitMQsNames(t *testing.T) {
	equal(t, []string{KindString.String(), KindInt32.String(), Kind('?').String()},
		[]string{"longstr", "signedint", "unknown(0x3f)"})
}

func TestEditsReturnCopies(t *testing.T) {
	const wire = "\x01bb1" + "\x01ab2" + "\x01bb3"
	table := Table(wire)
	nine := Value{KindInt8, []byte("9")}

	equal(t, outcome(table.Get("b")), any(Value{KindInt8, []byte("1")}))
	equal(t, outcome(table.Get("c")), nil)
	equal(t, string(table.Without("b", "c")), "\x01ab2")
	equal(t, string(table.With("b", nine)), "\x01bb9\x01ab2")
	equal(t, string(table.With("c", nine)), wire+"\x01cb9")
	equal(t, string(table.Sorted()), "\x01ab2\x01bb1\x01bb3")
	equal(t, string(table), wire)
}

func TestInvalidTablesNameTheCause(t *testing.T) {
	for wire, cause := range map[string]string{
		"\x05ab":                        "is truncated",
		"\x01k":                         `table field "k" is truncated`,
		"\x01kS\xff\xff\xff\xffab":      `table field "k" is truncated`,
		"\x01kU\x00\x01":                `table field "k" has unknown type 0x55`,
		"\x01kA\x00\x00\x00\x01?":       "array element has unknown type 0x3f",
		"\x01kF\x00\x00\x00\x03\x01jb1": `table field "j" is truncated`,
	} {
		failsWith(t, Table(wire).Validate(), cause)
	}
}

func TestIterationStopsAtABadEntry(t *testing.T) {
	equal(t, Table("\x01aV\x01b?\x01cV").Without(), Table("\x01aV"))
	equal(t, slices.Collect(Array("V?V").All()), []Value{Void()})
}

func TestNestingIsLimited(t *testing.T) {
	for _, wrap := range []func(Value) Value{
		func(v Value) Value { return TableValue(Table{}.Append("k", v)) },
		func(v Value) Value { return ArrayValue(Array{}.Append(v)) },
	} {
		v := Void()
		for range MaxTableDepth - 1 {
			v = wrap(v)
		}
		succeeds(t, Table{}.Append("k", v).Validate())
		failsWith(t, Table{}.Append("k", wrap(v)).Validate(), "MaxTableDepth")
	}
}

func TestTablesYieldWhatWasAppended(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		var wantNames, names [][]byte
		var wantValues, values []Value
		for _, name := range rapid.SliceOf(shortBytes).Draw(t, "names") {
			v := drawValue(t, 3)
			table = table.Append(string(name), v)
			wantNames, wantValues = append(wantNames, name), append(wantValues, v)
		}
		succeeds(t, table.Validate())
		for name, v := range table.All() {
			names, values = append(names, name), append(values, v)
		}
		equal(t, names, wantNames)
		equal(t, values, wantValues)
	})
}

func drawTable(t *rapid.T, depth int) Table {
	var table Table
	for _, name := range rapid.SliceOfN(shortBytes, 0, 3).Draw(t, "names") {
		table = table.Append(string(name), drawValue(t, depth))
	}
	return table
}

func drawValue(t *rapid.T, depth int) Value {
	kind := rapid.SampledFrom([]Kind("tbBsuIilfdDSxATFV")).Draw(t, "kind")
	switch size := kinds[kind].size; {
	case size != lengthPrefixed:
		return Value{kind, rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "data")}
	case depth == 0:
		return Value{Kind: kind}
	case kind == KindTable:
		return TableValue(drawTable(t, depth-1))
	case kind == KindArray:
		return ArrayValue(Array{}.Append(drawValue(t, depth-1)).Append(drawValue(t, depth-1)))
	}
	return Value{kind, shortBytes.Draw(t, "data")}
}
