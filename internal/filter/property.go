package filter

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/leveretmq/leveret/proto/amqp10"
)

var idKinds = []amqp10.Kind{amqp10.KindString, amqp10.KindUlong, amqp10.KindUUID, amqp10.KindBinary}

// propertyKinds has the types that each field of the properties section may be compared with.
var propertyKinds = [...][]amqp10.Kind{
	amqp10.MessageID: idKinds, amqp10.CorrelationID: idKinds, amqp10.UserID: {amqp10.KindBinary},
	amqp10.To: {amqp10.KindString}, amqp10.Subject: {amqp10.KindString}, amqp10.ReplyTo: {amqp10.KindString},
	amqp10.ContentType: {amqp10.KindSymbol}, amqp10.ContentEncoding: {amqp10.KindSymbol},
	amqp10.AbsoluteExpiryTime: {amqp10.KindTimestamp}, amqp10.CreationTime: {amqp10.KindTimestamp},
	amqp10.GroupID: {amqp10.KindString}, amqp10.GroupSequence: {amqp10.KindUint}, amqp10.ReplyToGroupID: {amqp10.KindString},
}

func compileProperties(fields amqp10.Value) ([]expression, error) {
	return compileFields(fields, amqp10.KindSymbol, func(name string, wanted amqp10.Value) (field, error) {
		i := slices.Index(amqp10.PropertyNames[:], name)
		if i < 0 {
			return nil, fmt.Errorf("%q is not a field of the properties section", name)
		}
		if !slices.Contains(propertyKinds[i], wanted.Kind()) {
			return nil, fmt.Errorf("%s cannot be a %s", name, wanted.Kind())
		}
		return func(f *facts) amqp10.Value { return f.properties[i] }, nil
	})
}

func (s *Set) compileApplicationProperties(fields amqp10.Value) ([]expression, error) {
	return compileFields(fields, amqp10.KindString, func(name string, _ amqp10.Value) (field, error) {
		slot := s.slot(name)
		return func(f *facts) amqp10.Value { return f.application[slot] }, nil
	})
}

// field finds a value in the message.
type field func(*facts) amqp10.Value

// compileFields returns a condition for each entry of a property filter.
func compileFields(fields amqp10.Value, keys amqp10.Kind, find func(name string, wanted amqp10.Value) (field, error)) ([]expression, error) {
	if len(fields.Data) > MaxFieldsBytes {
		return nil, fmt.Errorf("it takes %d bytes, and the limit is %d", len(fields.Data), MaxFieldsBytes)
	}
	if err := fields.Check(); err != nil {
		return nil, err
	}
	if items := fields.Items(); fields.Kind() != amqp10.KindMap || items.Len() == 0 || items.Len() > 2*MaxFields {
		return nil, fmt.Errorf("it must be a map of 1 to %d fields", MaxFields)
	}
	var conditions []expression
	for key, wanted := range fields.Pairs() {
		if key.Kind() != keys {
			return nil, fmt.Errorf("a key is a %s, and must be a %s", key.Kind(), keys)
		}
		read, err := find(string(key.Data), wanted)
		if err != nil {
			return nil, err
		}
		matches, err := compileMatch(wanted)
		if err != nil {
			return nil, err
		}
		conditions = append(conditions, func(f *facts) value { return truth(matches(read(f))) })
	}
	return conditions, nil
}

// compileMatch returns the test for a wanted value. A null asks only that the field be there, and a
// string that begins with &p: or &s: for a prefix or a suffix.
func compileMatch(wanted amqp10.Value) (func(amqp10.Value) bool, error) {
	if wanted.IsNull() {
		return func(v amqp10.Value) bool { return v.Code != 0 }, nil
	}
	want := valueOf(wanted)
	want.text = bytes.Clone(want.text)
	if wanted.Kind() == amqp10.KindString && bytes.HasPrefix(want.text, []byte("&")) {
		switch modified := want.text[1:]; {
		case bytes.HasPrefix(modified, []byte("p:")):
			return matchAffix(bytes.HasPrefix, modified[2:]), nil
		case bytes.HasPrefix(modified, []byte("s:")):
			return matchAffix(bytes.HasSuffix, modified[2:]), nil
		case bytes.HasPrefix(modified, []byte("&")):
			want.text = modified
		default:
			return nil, fmt.Errorf("%.40q begins with &, which p:, s: or another & must follow", want.text)
		}
	}
	return func(v amqp10.Value) bool { return equal(valueOf(v), want) }, nil
}

func matchAffix(has func(text, affix []byte) bool, affix []byte) func(amqp10.Value) bool {
	return func(v amqp10.Value) bool {
		got := valueOf(v)
		return got.kind == text && has(got.text, affix)
	}
}
