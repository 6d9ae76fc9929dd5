package amqp10

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
)

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func mustRead(t *testing.T, b []byte) Value {
	t.Helper()
	v, rest, err := Read(b)
	if err = errors.Join(err, v.Check()); err != nil || len(rest) > 0 {
		t.Fatalf("reading %x: %v, with %x left", b, err, rest)
	}
	return v
}

func TestAppendersUseTheShortestEncoding(t *testing.T) {
	empty, list := OpenList(nil)
	fields, described := OpenDescribedList(nil, Detach)
	fields = AppendNull(AppendBool(AppendNull(fields), true))
	for want, got := range map[string][]byte{
		"43":                          AppendUint(nil, 0),
		"52 ff":                       AppendUint(nil, 255),
		"70 00000100":                 AppendUint(nil, 256),
		"80 0000000000000100":         AppendUlong(nil, 256),
		"54 80":                       AppendInt(nil, -128),
		"71 00000080":                 AppendInt(nil, 128),
		"81 ffffffffffffff7f":         AppendLong(nil, -129),
		"60 0102":                     AppendUshort(nil, 258),
		"82 3ff8000000000000":         AppendDouble(nil, 1.5),
		"a1 02 6869":                  AppendString(nil, "hi"),
		"e0 07 01 b3 00000001 61":     AppendSymbols(nil, "a"),
		"45":                          list.Close(empty, 0),
		"00 53 16 c0 03 02 40 41":     described.CloseFields(fields),
		"00 53 70 c0 05 04 41404042":  (&Header{Durable: true}).Append(nil),
		"00 53 73 c0 05 02 40 a00175": (&Properties{UserID: Binary([]byte("u"))}).Append(nil),
	} {
		if !bytes.Equal(got, unhex(t, want)) {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func TestNumbersReadBack(t *testing.T) {
	for _, n := range []int64{0, 1, -1, 127, 128, -128, -129, math.MaxInt32, math.MinInt64, math.MaxInt64} {
		if got, ok := mustRead(t, AppendLong(nil, n)).Int(); !ok || got != n {
			t.Errorf("the long %d reads as %d", n, got)
		}
		if got, ok := mustRead(t, AppendInt(nil, int32(n))).Int(); !ok || got != int64(int32(n)) {
			t.Errorf("the int %d reads as %d", int32(n), got)
		}
		if _, fits := mustRead(t, AppendUlong(nil, uint64(n))).Int(); fits != (n >= 0) {
			t.Errorf("the ulong %d fits an int64: %v", uint64(n), fits)
		}
	}
}

func TestCollectionsOfEverySizeReadBack(t *testing.T) {
	for size := 240; size < 270; size++ {
		text := strings.Repeat("x", size)
		b, pairs := OpenMap([]byte{0xff})
		b = AppendString(AppendSymbol(b, "k"), text)
		if got := mustRead(t, pairs.Close(b, 2)[1:]).Get("k"); !got.Is(text) {
			t.Fatalf("a string of %d bytes reads as %v", size, got)
		}
	}
	var got []string
	for symbol := range mustRead(t, AppendSymbols(nil, "a", "", "bc")).All() {
		got = append(got, string(symbol.Data))
	}
	if !slices.Equal(got, []string{"a", "", "bc"}) {
		t.Errorf("the array reads as %q", got)
	}
}

func TestFieldsHaveDefaultsAndTypes(t *testing.T) {
	b := AppendSymbol([]byte{0}, "amqp:flow:list")
	v := mustRead(t, append(b, unhex(t, "c0 07 03 5207 40 a10161")...))
	fields := v.Items()
	if v.Descriptor() != Flow || fields.Uint32(1) != 7 || !fields.Bool(true) || string(fields.Text()) != "a" || fields.Uint16(9) != 9 || fields.Err() != nil {
		t.Errorf("the fields of %v read wrongly: %v", v, fields.Err())
	}
	fields = v.Items()
	fields.Binary()
	if err := fields.Err(); err == nil || !strings.Contains(err.Error(), "field 1 is a uint, and must be a binary") {
		t.Errorf("got %v", err)
	}
}

func TestMalformedValuesAreRefused(t *testing.T) {
	deep := AppendNull(nil)
	for range MaxDepth + 1 {
		b, list := OpenList(nil)
		deep = list.Close(append(b, deep...), 1)
	}
	for name, input := range map[string]string{
		"nothing":             "",
		"unknown code":        "46",
		"short number":        "70 0000",
		"size past the end":   "b0 ffffffff 00",
		"count past the size": "d0 00000005 ffffffff 40",
		"items left over":     "c0 03 01 40 40",
		"no count":            "c0 00",
		"odd map":             "c1 02 01 40",
		"endless nulls":       "f0 00000005 ffffffff 40",
		"deep lists":          hex.EncodeToString(deep),
		"deep descriptors":    strings.Repeat("00", 1000) + strings.Repeat("40", 1001),
		"many descriptors":    strings.Repeat("005301", 1000) + "40",
	} {
		v, _, err := Read(unhex(t, input))
		if err == nil {
			err = v.Check()
		}
		if !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

const (
	headerHex = "005370 c0 06 03 41 5005 5264"
	bodyHex   = "005375 a0 01 61 005375 a0 01 62"
	bareHex   = "005373 c0 04 01 a10169 005374 c1 05 02 a1016b 41" + bodyHex + "005378 c1 01 00"
)

func TestMessageSplitsInPlace(t *testing.T) {
	message := unhex(t, headerHex+"005372 c1 01 00"+bareHex)
	var s Sections
	var h Header
	var p Properties
	allocations := testing.AllocsPerRun(10, func() {
		if s.Split(message) != nil || h.Read(s.Header) != nil || p.Read(s.Properties) != nil || Section(s.ApplicationProperties).Get("k").Code != CodeTrue {
			t.Fatal("the message does not read")
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
	if !bytes.Equal(s.Bare, unhex(t, bareHex)) || !bytes.Equal(s.Body, unhex(t, bodyHex)) || !p[MessageID].Is("i") {
		t.Errorf("got %x", s)
	}
	if want := (Header{Durable: true, Priority: 5, HasPriority: true, TTL: 100, HasTTL: true}); h != want {
		t.Errorf("got %+v", h)
	}
}

func TestSectionsOutOfOrderAreRefused(t *testing.T) {
	for _, input := range []string{bodyHex + headerHex, headerHex + headerHex, bodyHex + "005377 40", "005377 40 005377 40", "005375 a10161", "a00161", "005310 45"} {
		if err := new(Sections).Split(unhex(t, input)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", input, err)
		}
	}
}

// walk reads a value in every way, and returns how many values it holds.
func walk(v Value) int {
	v.Bool()
	v.Int()
	v.Float()
	v.Descriptor()
	n := 1
	if v.Kind() >= KindList {
		for items := v.Items(); items.Len() > 0; {
			n += walk(items.Next())
		}
	}
	return n
}

func FuzzRead(f *testing.F) {
	f.Add(unhex(f, headerHex+bareHex))
	f.Add(AppendSymbols(nil, "a", "b"))
	f.Add(unhex(f, "e0 08 02 005301 c0 0100 0100"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var s Sections
		if s.Split(input) == nil {
			if whole := slices.Concat(s.Header, s.DeliveryAnnotations, s.MessageAnnotations, s.Properties, s.ApplicationProperties, s.Body, s.Footer); !bytes.Equal(whole, input) {
				t.Fatalf("the sections make %x", whole)
			}
			_, _ = new(Header).Read(s.Header), new(Properties).Read(s.Properties)
		}
		v, rest, err := Read(input)
		if err != nil {
			return
		}
		if again := append(AppendValue(nil, v), rest...); !bytes.Equal(again, input) {
			t.Fatalf("written back as %x", again)
		}
		if v.Check() == nil && walk(v) > len(input)*MaxEmptyElements {
			t.Fatal("it holds more values than its size allows")
		}
	})
}
