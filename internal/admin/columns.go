package admin

import (
	"bytes"
	"encoding/json"
	"strings"
)

// columns is the tree of the fields that were asked for. An empty one stands for all.
type columns map[string]columns

func parseColumns(text string) columns {
	if text == "" {
		return nil
	}
	root := columns{}
	for column := range strings.SplitSeq(text, ",") {
		node := root
		for _, name := range strings.SplitN(column, ".", 4) { // no answer has deeper fields
			if node[name] == nil {
				node[name] = columns{}
			}
			node = node[name]
		}
	}
	return root
}

func (c columns) wants(field string) bool { return len(c) == 0 || c[field] != nil }

// pick returns a value without the fields that were not asked for. It takes them out of an object in place.
func (c columns) pick(value any) any {
	if len(c) == 0 {
		return value
	}
	fields := fieldsOf(value)
	if fields == nil {
		return value
	}
	for name, field := range fields {
		if inner, wanted := c[name]; wanted {
			fields[name] = inner.pick(field)
		} else {
			delete(fields, name)
		}
	}
	return fields
}

// fieldsOf returns the fields of a value that is an object in JSON, or nil.
func fieldsOf(value any) object {
	fields, ok := value.(object)
	if !ok {
		data, _ := json.Marshal(value)
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		_ = decoder.Decode(&fields) // anything but an object leaves none
	}
	return fields
}
