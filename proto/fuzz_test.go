package proto

import (
	"bytes"
	"testing"
)

// FuzzFrame checks that no input panics and that whatever parses survives being written again.
func FuzzFrame(f *testing.F) {
	for _, id := range knownIDs() {
		f.Add(NewMethod(id).Append(nil, 1))
	}
	for _, golden := range goldenMethods {
		f.Add(golden.method.Append(nil, 1))
	}
	f.Add(AppendContent(nil, 1, everyProperty.Append(nil), nil, MinFrameBytes))

	f.Fuzz(func(t *testing.T, wire []byte) {
		if frame, size, _ := ParseFrame(wire, MinFrameBytes); size > 0 {
			equal(t, size, len(frame.Payload)+FrameOverhead)
		}
		if len(wire) < FrameOverhead {
			return
		}
		// Ignoring the size field lets mutations that change the length reach the parsers.
		payload := wire[frameStartBytes : len(wire)-1]
		id, args, _ := SplitMethod(payload)
		if m := NewMethod(id); m != nil && m.Parse(args) == nil {
			equal(t, parseMethod(t, splitFrames(t, m.Append(nil, 1))[0].Payload), m)
		}
		var p Properties
		if _, _, raw, err := ParseContentHeader(payload); err == nil && p.Parse(raw) == nil {
			fields := p.Fields()
			equal(t, fields.Append(nil)[propertyFlagBytes:], raw[propertyFlagBytes:])
		}
	})
}

// FuzzTable checks that no table panics a reader and that edits keep a valid table valid.
func FuzzTable(f *testing.F) {
	f.Add([]byte(everyProperty.Headers))
	f.Add([]byte("\x01kF\x00\x00\x00\x08\x01kA\x00\x00\x00\x01V\x01aL12345678"))

	f.Fuzz(func(t *testing.T, wire []byte) {
		table := Table(wire)
		sorted, edited := table.Sorted(), table.With("k", Void())
		equal(t, outcome(edited.Get("k")), any(Void()))
		equal(t, outcome(edited.Without("k").Get("k")), nil)
		for v := range Array(wire).All() {
			equal(t, v.Kind.known(), true)
		}
		if table.Validate() != nil {
			return
		}
		succeeds(t, sorted.Validate())
		succeeds(t, edited.Validate())
		equal(t, len(sorted), len(table))
		equal(t, bytes.Equal(sorted.Sorted(), sorted), true)
	})
}
