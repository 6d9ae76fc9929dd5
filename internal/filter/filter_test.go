package filter

import (
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/proto/amqp10"
)

func str(s string) []byte { return amqp10.AppendString(nil, s) }
func sym(s string) []byte { return amqp10.AppendSymbol(nil, s) }
func long(n int64) []byte { return amqp10.AppendLong(nil, n) }

func describedMap(d amqp10.Descriptor, items ...[]byte) []byte {
	b, pairs := amqp10.OpenMap(amqp10.AppendDescriptor(nil, d))
	return pairs.Close(append(b, slices.Concat(items...)...), len(items))
}

func sqlFilter(sql string) amqp10.Value {
	return amqp10.Section(amqp10.AppendString(amqp10.AppendDescriptor(nil, amqp10.SQLFilter), sql))
}

func sample(t testing.TB) *message.Message {
	t.Helper()
	properties := amqp10.Properties{
		amqp10.MessageID: amqp10.Section(amqp10.AppendUlong(nil, math.MaxUint64)), amqp10.Subject: amqp10.String([]byte("order.new")),
		amqp10.CreationTime: amqp10.Section(amqp10.AppendTimestamp(nil, 5000)),
	}
	application := describedMap(amqp10.SectionApplicationProperties, str("colour"), str("grün"), str("n"), long(7), str("price"), amqp10.AppendDouble(nil, 2.5),
		str("ok"), amqp10.AppendBool(nil, true), str("void"), amqp10.AppendNull(nil), str("a [b]"), str("it's 5%"), str("amp"), str("&x"))
	var in message.AMQP10
	if err := in.Parse(slices.Concat(properties.Append(nil), application, amqp10.AppendDataStart(nil, 0))); err != nil {
		t.Fatal(err)
	}
	m := &message.Message{Body: in.Bare}
	new(message.Editor).Adopt(m, &in)
	return m
}

func compiled(t *testing.T, filters ...amqp10.Value) *Set {
	t.Helper()
	var s Set
	for _, filter := range filters {
		if known, err := s.Add(filter); !known || err != nil {
			t.Fatalf("%q: %v", filter.Data, err)
		}
	}
	return &s
}

func TestSQLHasThreeValues(t *testing.T) {
	m := sample(t)
	for want, expressions := range map[string][]string{
		"true": {
			"ok", "n = 7.0", "n != 8", "n <> 'x'", "price * 2 = 5", "n / 2 = 3.5", "n % 4 = 3", "-n + 2 * 4 = 1", "n >= 7 AND n <= 7", "1.5E1 = 15",
			"colour > 'blau'", `colour = "grün"`, "colour LIKE 'gr_n'", "colour NOT LIKE '%x%'", "colour IN ('rot', 'grün')", "n NOT IN (1, missing)",
			"[a [[b]]] LIKE 'it''s _!%' ESCAPE '!'", "amp = 0x2678", "missing IS NULL", "void IS NULL", "a.n IS NOT NULL", "missing OR ok",
			"NOT n = 8 AND ok", "FALSE AND FALSE OR TRUE", "h.priority = 4", "p.subject LIKE 'order.%'", "properties.creation_time < UTC() - 1000",
			"p.message_id = 18446744073709551615", "p.message_id > 18446744073709551614", "p.message_id % 10 = 5", "9223372036854775807 + n > 0",
			"9007199254740993 - 1 = 9007199254740992",
		},
		"false":   {"n = '7'", "n > 'a'", "ok > FALSE", "missing AND FALSE", "colour LIKE 'gr__n'", "colour LIKE ''", "NOT ok"},
		"unknown": {"missing = 1", "missing AND ok", "n / 0 = 1", "price % 2 = 0", "n LIKE '7'", "missing IN (1)", "colour + 1 = 1", "n", "p.to <> 'x'"},
	} {
		for _, sql := range expressions {
			got := "unknown"
			if compiled(t, sqlFilter(sql)).Matches(m) {
				got = "true"
			} else if compiled(t, sqlFilter("NOT ("+sql+")")).Matches(m) {
				got = "false"
			}
			if got != want {
				t.Errorf("%s is %s, want %s", sql, got, want)
			}
		}
	}
}

func TestBadSQLSaysWhy(t *testing.T) {
	for sql, want := range map[string]string{
		"": "ends too soon", "n = ": "ends too soon", "n = 1 = 1": `"=" cannot stand`, "n and ok": "reserved word", "date = 1": "[date]",
		"n = 'x": "cannot read", "p.colour = 1": "not a field", "n + 1 IS NULL": `"IS" cannot stand`, "n NOT 1": "cannot stand", "n IN ()": "cannot stand",
		"n LIKE 'a!' ESCAPE '!'": "ends with its escape", "n LIKE 'a' ESCAPE ''": "one character", "[a\nb] = 1": "control character", "n = 1.0E999": "out of range",
		strings.Repeat("(", 100) + "n" + strings.Repeat(")", 100): "200 tokens", "n = '" + strings.Repeat("é", MaxSQLCharacters) + "'": "4096 characters",
	} {
		var s Set
		if _, err := s.Add(sqlFilter(sql)); err == nil || !strings.Contains(err.Error(), want) || !s.Matches(sample(t)) {
			t.Errorf("%.40s: got %v, want %q", sql, err, want)
		}
	}
}

func TestLikeAgreesWithRegularExpressions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var pattern, subject string
		for range random.IntN(70) {
			letter := []string{"a", "b", "é", "語"}[random.IntN(4)]
			pattern += []string{letter, letter, "_", "%"}[random.IntN(4)]
			subject += strings.Repeat(letter, []int{0, 2, 1}[min(random.IntN(40), 2)])
		}
		like, err := compileLike(pattern, noEscape)
		want := regexp.MustCompile("^" + strings.NewReplacer("%", ".*", "_", ".").Replace(pattern) + "$").MatchString(subject)
		if err != nil || !like.match([]byte(subject)).is(want) {
			t.Fatalf("%q LIKE %q is not %v (%v)", subject, pattern, want, err)
		}
	}
}

func properties(items ...[]byte) amqp10.Value {
	return amqp10.Section(describedMap(amqp10.PropertiesFilter, items...))
}

func application(items ...[]byte) amqp10.Value {
	return amqp10.Section(describedMap(amqp10.ApplicationPropertiesFilter, items...))
}

func TestPropertyFilters(t *testing.T) {
	m, null := sample(t), amqp10.AppendNull(nil)
	for want, filters := range map[bool][]amqp10.Value{
		true: {
			properties(sym("subject"), str("&p:order"), sym("creation-time"), amqp10.AppendTimestamp(nil, 5000)), properties(sym("subject"), str("&s:.new")),
			application(str("n"), amqp10.AppendDouble(nil, 7), str("void"), null, str("colour"), null), application(str("amp"), str("&&x")),
		},
		false: {
			properties(sym("subject"), str("order")), properties(sym("to"), str("&p:")), properties(sym("message-id"), amqp10.AppendUlong(nil, math.MaxUint64-1)),
			application(str("n"), long(7), str("missing"), null), application(str("n"), str("&p:7")),
		},
	} {
		for _, filter := range filters {
			if compiled(t, filter).Matches(m) != want {
				t.Errorf("%q is not %v", filter.Data, want)
			}
		}
	}
	if compiled(t, properties(sym("subject"), str("order.new")), application(str("n"), long(8))).Matches(m) {
		t.Error("one of two filters was enough")
	}
}

func TestBadPropertyFiltersAreRefused(t *testing.T) {
	for _, filter := range []amqp10.Value{
		properties(), properties(sym("colour"), str("x")), properties(sym("subject"), long(1)), properties(str("subject"), str("x")), properties(sym("to"), str("&x")),
		application(str("a"), long(1)), sqlFilter("TRUE"),
	} {
		if known, err := compiled(t, application(str("n"), long(7))).Add(filter); !known || err == nil {
			t.Errorf("%q was accepted", filter.Data)
		}
	}
	if _, err := new(Set).Add(application(slices.Repeat([][]byte{str("a"), long(1)}, MaxFields+1)...)); err == nil {
		t.Error("too many fields were accepted")
	}
}

func TestMessagesOfBothProtocolsMatchWithoutAllocating(t *testing.T) {
	fields := proto.PropertyFields{
		Flags: proto.FlagHeaders | proto.FlagPriority | proto.FlagTimestamp, Priority: 4, Timestamp: 5,
		Headers: proto.Table{}.Append("colour", proto.String("grün")).Append("n", proto.Int32(7)),
	}
	s := compiled(t, sqlFilter("colour LIKE 'g%' AND n IN (6, 7) AND p.creation_time = 5000 AND h.priority = 4"))
	for _, m := range []*message.Message{sample(t), {Properties: fields.Append(nil)}} {
		matches := false
		if allocations := testing.AllocsPerRun(10, func() { matches = s.Matches(m) }); allocations > 0 || !matches {
			t.Errorf("%v allocations, and it matches: %v", allocations, matches)
		}
	}
}

func FuzzFilter(f *testing.F) {
	for _, filter := range []amqp10.Value{
		sqlFilter("NOT (n % 2 = -1 OR colour NOT LIKE 'g_!%%' ESCAPE '!') AND [a] IS NULL AND p.to IN (0x00, 1.0E3, UTC())"),
		properties(sym("subject"), str("&p:o")), application(str("n"), long(7)),
	} {
		f.Add(amqp10.AppendValue(nil, filter), string(filter.Data))
	}
	m := sample(f)
	f.Fuzz(func(t *testing.T, encoded []byte, sql string) {
		for _, filter := range []amqp10.Value{amqp10.Section(encoded), sqlFilter(sql)} {
			var s Set
			known, err := s.Add(filter)
			if matches := s.Matches(m); (!known || err != nil) && !matches {
				t.Fatal("a filter that was refused is in force")
			}
		}
	})
}
