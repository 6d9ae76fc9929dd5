package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode reads a JSON document, in UTF-8 or with a byte order mark in UTF-16, and words its errors for a person.
func Decode(data []byte, into any) error {
	data, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil {
		return err
	}
	err = json.Unmarshal(data, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("invalid JSON on line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return fmt.Errorf("a JSON %s cannot stand here", mismatch.Value)
		}
		return fmt.Errorf("'%s' cannot be a JSON %s", mismatch.Field, mismatch.Value)
	}
	return err
}

// The types below read the spellings that RabbitMQ's releases and tools use for one value.

// Flag is a boolean that may be quoted.
type Flag bool

func (f *Flag) UnmarshalJSON(data []byte) error {
	switch strings.Trim(string(data), `"`) {
	case "true":
		*f = true
	case "false":
		*f = false
	case "null":
	default:
		return fmt.Errorf("%.40s is neither true nor false", data)
	}
	return nil
}

// Number is a whole number that may be quoted.
type Number int64

func (n *Number) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	parsed, err := strconv.ParseInt(strings.Trim(string(data), `"`), 10, 64)
	if err != nil {
		return fmt.Errorf("%.40s is not a whole number", data)
	}
	*n = Number(parsed)
	return nil
}

// Tags is a list of words, or one string of them with commas between.
type Tags []string

func (t *Tags) UnmarshalJSON(data []byte) error {
	var joined string
	if json.Unmarshal(data, &joined) != nil {
		return json.Unmarshal(data, (*[]string)(t))
	}
	*t = Tags{}
	for tag := range strings.SplitSeq(joined, ",") {
		if tag = strings.TrimSpace(tag); tag != "" {
			*t = append(*t, tag)
		}
	}
	return nil
}

func (t Tags) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, t...)) }

// Object is a JSON object, or the list of [name, value] pairs that Erlang sometimes writes for one.
type Object[V any] map[string]V

func (o *Object[V]) UnmarshalJSON(data []byte) error {
	var pairs [][2]json.RawMessage
	if data[0] != '[' || json.Unmarshal(data, &pairs) != nil {
		return json.Unmarshal(data, (*map[string]V)(o))
	}
	*o = make(Object[V], len(pairs))
	for _, pair := range pairs {
		var name string
		var value V
		if json.Unmarshal(pair[0], &name) != nil || json.Unmarshal(pair[1], &value) != nil {
			return errors.New("a list stands where an object belongs")
		}
		(*o)[name] = value
	}
	return nil
}

func (o Object[V]) MarshalJSON() ([]byte, error) {
	if o == nil {
		return []byte("{}"), nil
	}
	return json.Marshal(map[string]V(o))
}
