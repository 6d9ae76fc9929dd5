package conversion

import (
	"slices"

	"github.com/leveretmq/leveret/proto/amqp10"
)

// Short ways to write AMQP 1.0's values and sections.

func str(s string) []byte   { return amqp10.AppendString(nil, s) }
func sym(s string) []byte   { return amqp10.AppendSymbol(nil, s) }
func bin(s string) []byte   { return amqp10.AppendBinary(nil, s) }
func long(n int64) []byte   { return amqp10.AppendLong(nil, n) }
func stamp(ms int64) []byte { return amqp10.AppendTimestamp(nil, ms) }

func list(items ...[]byte) []byte {
	b, open := amqp10.OpenList(nil)
	return open.Close(append(b, slices.Concat(items...)...), len(items))
}

func pairs(items ...[]byte) []byte {
	b, open := amqp10.OpenMap(nil)
	return open.Close(append(b, slices.Concat(items...)...), len(items))
}

func described(d amqp10.Descriptor, value []byte) []byte {
	return append(amqp10.AppendDescriptor(nil, d), value...)
}

func annotations(items ...[]byte) []byte {
	return described(amqp10.SectionMessageAnnotations, pairs(items...))
}

func application(items ...[]byte) []byte {
	return described(amqp10.SectionApplicationProperties, pairs(items...))
}

func data(body string) []byte { return described(amqp10.SectionData, bin(body)) }

type fields map[amqp10.Property][]byte

func (f fields) section() []byte {
	var properties amqp10.Properties
	for property, value := range f {
		properties[property] = amqp10.Encoded(value)
	}
	return properties.Append(nil)
}

var durable = slices.Clip((&amqp10.Header{Durable: true}).Append(nil))

func modified(failed, undeliverable bool, items ...[]byte) amqp10.Value {
	return (&amqp10.Modification{Failed: failed, Undeliverable: undeliverable, Annotations: amqp10.Encoded(pairs(items...))}).Value()
}
