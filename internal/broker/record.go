package broker

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/leveretmq/leveret/proto"
)

// record is a table whose absent fields have their zero value: a stored definition, arguments or headers.
type record proto.Table

// newRecord has room for most definitions. It is inlined, so that room is on the caller's stack.
func newRecord() record { return make(record, 0, 256) }

func (r record) with(name string, v proto.Value) record {
	return record(proto.Table(r).Append(name, v))
}

func (r record) withText(name, text string) record { return r.with(name, proto.String(text)) }

func (r record) withFlag(name string, on bool) record {
	if !on {
		return r
	}
	return r.with(name, proto.Bool(true))
}

func (r record) withTable(name string, t proto.Table) record {
	if len(t) == 0 {
		return r
	}
	return r.with(name, proto.TableValue(t))
}

// withJSON takes a value made of maps, strings and numbers, which cannot fail to encode.
func (r record) withJSON(value any) record {
	data, _ := json.Marshal(value)
	return r.with("json", proto.Bytes(data))
}

func (r record) as(kind byte) []byte { return slices.Concat([]byte{kind}, r) }

func (r record) get(name string) proto.Value {
	v, _ := proto.Table(r).Get(name)
	return v
}

func (r record) text(name string) string { return string(r.get(name).Data) }

func (r record) flag(name string) bool {
	on, _ := r.get(name).Bool()
	return on
}

func (r record) table(name string) proto.Table { return bytes.Clone(r.get(name).Data) }

func (r record) json(into any) error { return json.Unmarshal(r.get("json").Data, into) }
