package message

import (
	"bytes"
	"hash/maphash"

	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/proto/amqp10"
)

// A message from AMQP 1.0 is stored with its bare message and footer as the body. Its properties hold
// only its delivery mode, its priority, and the headers that the broker adds, which stand above its
// annotations. So the core handles it as any other, and converts it only for a reader in another protocol.

const (
	// noteBare marks a message whose body is a bare message.
	noteBare = "bare"
	// noteAnnotations is a map of message annotations. A consumer may add them to a message of any protocol.
	noteAnnotations = "annotations"

	ccAnnotation = "x-cc"
)

var bareNotes = proto.Table{}.Append(noteBare, proto.Bool(true))

// AMQP10 is a message as an AMQP 1.0 client sends it.
type AMQP10 struct {
	amqp10.Sections
	header      amqp10.Header
	annotations amqp10.Value
	copies      amqp10.Value // the x-cc annotation
	// Headers is what the broker has added to a message that it moves on. A client's has none.
	Headers proto.Table
}

// CopyAMQP10 returns a stored message in a form that can be published again, or nil if it did not come from AMQP 1.0.
func CopyAMQP10(m *Message) *AMQP10 {
	if !isBare(m) {
		return nil
	}
	fields := fieldsOf(m)
	in := &AMQP10{Headers: bytes.Clone(fields.Headers)}
	_ = in.Split(bytes.Clone(m.Body))
	in.header = amqp10.Header{
		Durable:  fields.DeliveryMode == PersistentMode,
		Priority: fields.Priority, HasPriority: fields.Flags&proto.FlagPriority != 0,
		TTL: headerTTL(m.TTL), HasTTL: m.HasTTL,
	}
	in.annotations = amqp10.Section(bytes.Clone(note(m, noteAnnotations)))
	if copies := in.annotations.Get(ccAnnotation); isListOfStrings(copies) {
		in.copies = copies
	}
	return in
}

// Size is about how much memory the message takes.
func (in *AMQP10) Size() int { return len(in.Bare) + len(in.annotations.Data) + len(in.Headers) }

// Parse reads and checks a transfer's payload, which it then aliases. Like RabbitMQ it does not look inside the body.
func (in *AMQP10) Parse(payload []byte) error {
	if err := in.Split(payload); err != nil {
		return errUndecodable(err)
	}
	if len(in.Body) == 0 {
		return refusal.New(refusal.Malformed, "message has no body")
	}
	if size := len(in.MessageAnnotations) + len(in.Properties) + len(in.ApplicationProperties); size > MaxPropertiesBytes {
		return refusal.New(refusal.Precondition, "the annotations and properties take %d bytes, and the limit is %d", size, MaxPropertiesBytes)
	}
	if err := in.header.Read(in.Header); err != nil {
		return errUndecodable(err)
	}
	for _, section := range [...][]byte{in.MessageAnnotations, in.Properties, in.ApplicationProperties} {
		if len(section) == 0 {
			continue
		}
		if err := amqp10.Section(section).Check(); err != nil {
			return errUndecodable(err)
		}
	}
	in.annotations, in.copies = amqp10.Section(in.MessageAnnotations).Plain(), amqp10.Value{}
	return in.readAnnotations()
}

func errUndecodable(err error) error {
	return refusal.New(refusal.Malformed, "cannot decode the message: %v", err)
}

// readAnnotations finds the further routing keys, and what bridges from AMQP 0-9-1 send in place of a header.
func (in *AMQP10) readAnnotations() error {
	h := &in.header
	for key, value := range in.annotations.Pairs() {
		n, isNumber := value.Uint()
		switch {
		case key.Is(ccAnnotation):
			if !isListOfStrings(value) {
				return refusal.New(refusal.Precondition, "bad value for '%s' message-annotation: it must be a list of strings", ccAnnotation)
			}
			in.copies = value
		case key.Is("x-basic-delivery-mode") && len(in.Header) == 0:
			h.Durable = n == PersistentMode
		case key.Is("x-basic-priority") && isNumber && !h.HasPriority:
			h.Priority, h.HasPriority = uint8(min(n, 255)), true
		case key.Is("x-basic-expiration") && !h.HasTTL:
			millis, err := ParseExpiration(value.Data)
			if err != nil {
				return err
			}
			h.TTL, h.HasTTL = headerTTL(millis), true
		}
	}
	return nil
}

func isListOfStrings(v amqp10.Value) bool {
	for item := range v.All() {
		if item.Kind() != amqp10.KindString {
			return false
		}
	}
	return v.Kind() == amqp10.KindList
}

// Adopt gives a message the properties, notes and time to live of one from AMQP 1.0, whose bare
// message is its body. It reports whether it has further routing keys.
func (e *Editor) Adopt(m *Message, in *AMQP10) (hasCopies bool) {
	fields := proto.PropertyFields{DeliveryMode: PersistentMode, Priority: in.header.Priority, Headers: in.Headers}
	if len(in.Headers) > 0 {
		fields.Flags |= proto.FlagHeaders
	}
	if in.header.Durable {
		fields.Flags |= proto.FlagDeliveryMode
	}
	if in.header.HasPriority {
		fields.Flags |= proto.FlagPriority
	}
	e.setProperties(m, &fields)
	m.TTL, m.HasTTL, m.Notes = int64(in.header.TTL), in.header.HasTTL, bareNotes
	if in.annotations.IsNull() {
		return false
	}
	e.encoded = amqp10.AppendValue(e.encoded[:0], in.annotations)
	e.setNote(m, noteAnnotations, proto.Bytes(e.encoded))
	if in.copies.IsNull() {
		return false
	}
	e.keys = e.keys[:0]
	for key := range in.copies.All() {
		e.keys = e.keys.Append(stringValue(key.Data))
	}
	e.setNote(m, noteCC, proto.ArrayValue(e.keys))
	return true
}

// isBare reports whether the body of a message is an AMQP 1.0 bare message.
func isBare(m *Message) bool { return len(m.Notes) > 0 && field.Flag(m.Notes, noteBare) }

func annotationsOf(m *Message) amqp10.Value { return amqp10.Section(note(m, noteAnnotations)) }

// sectionsOf splits a bare message, which was checked when it was published.
func sectionsOf(m *Message) (sections amqp10.Sections) {
	_ = sections.Split(m.Body)
	return sections
}

// Header returns one header of a message of any protocol, without converting the rest.
func Header(m *Message, name string) (value proto.Value, found bool) {
	if value, found = Headers(m).Get(name); found || len(m.Notes) == 0 {
		return value, found
	}
	v, found := annotationsOf(m).Lookup(name)
	if !found && isBare(m) {
		v, found = amqp10.Section(sectionsOf(m).ApplicationProperties).Lookup(name)
	}
	if !found {
		return proto.Value{}, false
	}
	return FieldOf(v)
}

// Annotate adds annotations to a message of any protocol, in place of those or the headers of the same names.
func (e *Editor) Annotate(m *Message, annotations amqp10.Value) {
	e.encoded = e.names.merge(e.encoded[:0], annotationsOf(m), annotations)
	e.setNote(m, noteAnnotations, proto.Bytes(e.encoded))

	e.names.reset()
	for key := range annotations.Pairs() {
		e.names.add(key.Data)
	}
	fields := fieldsOf(m)
	e.headers = e.headers[:0]
	for name, value := range fields.Headers.All() {
		if !e.names.has(name) || string(name) == noteDeaths { // the history is what ends a cycle
			e.headers = e.headers.Append(string(name), value)
		}
	}
	fields.Headers = e.headers
	e.setProperties(m, &fields)
}

// MergeAnnotations appends the map of the newer annotations, and of those older ones that they do not replace.
func MergeAnnotations(dst []byte, older, newer amqp10.Value) []byte {
	return new(nameSet).merge(dst, older, newer)
}

func (s *nameSet) merge(dst []byte, older, newer amqp10.Value) []byte {
	s.reset()
	dst, merged := amqp10.OpenMap(dst)
	dst, first := s.appendNew(dst, newer)
	dst, second := s.appendNew(dst, older)
	return merged.Close(dst, first+second)
}

// appendNew appends the pairs of a map whose keys are not yet in the set, and returns how many items those are.
func (s *nameSet) appendNew(dst []byte, pairs amqp10.Value) (_ []byte, items int) {
	for key, value := range pairs.Pairs() {
		if s.add(key.Data) {
			dst = amqp10.AppendValue(amqp10.AppendValue(dst, key), value)
			items += 2
		}
	}
	return dst, items
}

// nameSet keeps each name from being written twice, in time that does not grow with their number.
type nameSet struct{ hashes map[uint64]struct{} }

var nameSeed = maphash.MakeSeed()

func (s *nameSet) reset() {
	const maxKeptNames = 256 // clearing takes as long as the map is large
	if len(s.hashes) > maxKeptNames {
		s.hashes = nil
	}
	clear(s.hashes)
}

func (s *nameSet) has(name []byte) bool {
	_, found := s.hashes[maphash.Bytes(nameSeed, name)]
	return found
}

// add reports whether the name is new.
func (s *nameSet) add(name []byte) bool {
	if s.hashes == nil {
		s.hashes = make(map[uint64]struct{})
	}
	before := len(s.hashes)
	s.hashes[maphash.Bytes(nameSeed, name)] = struct{}{}
	return len(s.hashes) > before
}
