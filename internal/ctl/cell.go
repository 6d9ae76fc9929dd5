package ctl

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// jsonText is JSON that is shown as it is, and that the JSON formatter puts in a string.
type jsonText string

// entries is an AMQP table as rabbitmqctl shows it: name, type and value for each entry.
type entries [][3]any

func (t table) cell(c column, row object) any {
	var value any = row
	for _, name := range c.field {
		fields, _ := value.(object)
		value = fields[name]
	}
	fields, isObject := value.(object)
	switch {
	case t.embedsJSON && (c.name == "value" || c.name == "definition" || c.name == "limits"):
		return jsonText(toJSON(value))
	case value == nil:
		return ""
	case isObject && (c.name == "arguments" || c.name == "client_properties"):
		return entriesOf(fields)
	case isObject && c.name == "effective_policy_definition":
		pairs := []any{}
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			pairs = append(pairs, []any{key, fields[key]})
		}
		return pairs
	}
	return value
}

func entriesOf(fields object) entries {
	list := entries{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		kind, value := "void", fields[name]
		switch v := value.(type) {
		case string:
			kind = "longstr"
		case bool:
			kind = "bool"
		case json.Number:
			kind = "long"
			if strings.ContainsAny(string(v), ".eE") {
				kind = "double"
			}
		case []any:
			kind = "array"
		case object:
			kind, value = "table", entriesOf(v)
		}
		list = append(list, [3]any{name, kind, value})
	}
	return list
}

func cellText(value any) string {
	var parts []string
	switch v := value.(type) {
	case string:
		return strings.ReplaceAll(v, `\`, `\\`)
	case json.Number:
		return string(v)
	case bool:
		return strconv.FormatBool(v)
	case jsonText:
		return string(v)
	case []any:
		for _, item := range v {
			parts = append(parts, cellText(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case entries:
		for _, entry := range v {
			text := toJSON(entry[2])
			if nested, ok := entry[2].(entries); ok {
				text = cellText(nested)
			}
			parts = append(parts, "{"+toJSON(entry[0])+","+text+"}")
		}
		return "[" + strings.Join(parts, ",") + "]"
	}
	return toJSON(value)
}
