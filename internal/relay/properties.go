package relay

import (
	"fmt"

	"github.com/leveretmq/leveret/proto"
)

// Prepend puts an entry at the front of a header that lists where a message or a binding has been.
// An earlier value that is no list is replaced.
func Prepend(headers proto.Table, name string, entry proto.Table) proto.Table {
	entries := proto.Array(nil).Append(proto.TableValue(entry))
	if earlier, _ := headers.Get(name); earlier.Kind == proto.KindArray {
		entries = append(entries, earlier.Data...)
	}
	return headers.With(name, proto.ArrayValue(entries))
}

// EditProperties returns a message's properties as edit leaves them.
func EditProperties(raw []byte, edit func(*proto.PropertyFields)) ([]byte, error) {
	var properties proto.Properties
	if err := properties.Parse(raw); err != nil {
		return nil, fmt.Errorf("cannot decode a message's properties: %w", err)
	}
	fields := properties.Fields()
	edit(&fields)
	if len(fields.Headers) > 0 {
		fields.Flags |= proto.FlagHeaders
	}
	return fields.Append(nil), nil
}
