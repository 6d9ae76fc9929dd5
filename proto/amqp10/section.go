package amqp10

// Sections are the parts of a message, each as encoded, with its descriptor. One that is absent is empty.
type Sections struct {
	Header, DeliveryAnnotations, MessageAnnotations []byte

	Properties, ApplicationProperties []byte
	Body                              []byte // one amqp-value, or any number of data or of amqp-sequence sections
	Footer                            []byte

	// Bare runs from the properties to the end of the footer. No broker may change it.
	Bare []byte
}

// Split finds the sections of a message, and checks their order and types. It does not look inside them.
func (s *Sections) Split(message []byte) error {
	*s = Sections{}
	var last Descriptor
	var v Value
	for at := 0; at < len(message); {
		rest, err := v.read(message[at:], 0)
		if err != nil {
			return err
		}
		section := v.Descriptor()
		if err := checkSection(last, section, v.Kind()); err != nil {
			return err
		}
		if section >= SectionProperties && s.Bare == nil {
			s.Bare = message[at:]
		}
		end := len(message) - len(rest)
		part := s.part(section)
		*part = message[at-len(*part) : end] // a body grows by each of its sections
		at, last = end, section
	}
	return nil
}

func (s *Sections) part(section Descriptor) *[]byte {
	switch section {
	case SectionHeader:
		return &s.Header
	case SectionDeliveryAnnotations:
		return &s.DeliveryAnnotations
	case SectionMessageAnnotations:
		return &s.MessageAnnotations
	case SectionProperties:
		return &s.Properties
	case SectionApplicationProperties:
		return &s.ApplicationProperties
	case SectionFooter:
		return &s.Footer
	}
	return &s.Body
}

var sectionTypes = [...]struct {
	name string
	kind Kind
}{
	{"header", KindList}, {"delivery-annotations", KindMap}, {"message-annotations", KindMap}, {"properties", KindList},
	{"application-properties", KindMap}, {"data", KindBinary}, {"amqp-sequence", KindList}, {"amqp-value", kindUnknown}, {"footer", KindMap},
}

func checkSection(last, section Descriptor, kind Kind) error {
	if section < SectionHeader || section > SectionFooter {
		return malformed("a message holds a %s that is not a section", kind)
	}
	want := sectionTypes[section-SectionHeader]
	if kind != want.kind && kind != KindNull && section != SectionValue {
		return malformed("a message's %s section is a %s, and must be a %s", want.name, kind, want.kind)
	}
	repeats := section == last && (section == SectionData || section == SectionSequence)
	mixesBodies := last >= SectionData && section <= SectionValue
	if !repeats && (section <= last || mixesBodies) {
		return malformed("a message's %s section follows its %s section", want.name, sectionTypes[last-SectionHeader].name)
	}
	return nil
}

// Section returns the value of one of [Sections], which is null if it is absent.
func Section(encoded []byte) (v Value) {
	if len(encoded) > 0 {
		v, _, _ = Read(encoded)
	}
	return v
}

// AppendDataStart appends the start of a data section, which size bytes must follow.
func AppendDataStart(dst []byte, size int) []byte {
	return appendSize(AppendDescriptor(dst, SectionData), CodeBinary8, size)
}

// Header is a message's header section.
type Header struct {
	TTL           uint32 // in milliseconds
	DeliveryCount uint32 // of the deliveries that failed
	Priority      uint8

	Durable, FirstAcquirer bool
	HasPriority, HasTTL    bool
}

// Read reads a header section, which may be absent.
func (h *Header) Read(section []byte) error {
	fields := Section(section).Items()
	h.Durable = fields.Bool(false)
	priority, hasPriority := fields.Optional(255)
	h.Priority, h.HasPriority = uint8(priority), hasPriority
	h.TTL, h.HasTTL = fields.OptionalUint32()
	h.FirstAcquirer = fields.Bool(false)
	h.DeliveryCount = fields.Uint32(0)
	return fields.Err()
}

// Append appends the section.
func (h *Header) Append(dst []byte) []byte {
	dst, list := OpenDescribedList(dst, SectionHeader)
	dst = AppendBool(dst, h.Durable)
	if h.HasPriority {
		dst = AppendUbyte(dst, h.Priority)
	} else {
		dst = AppendNull(dst)
	}
	if h.HasTTL {
		dst = AppendUint(dst, h.TTL)
	} else {
		dst = AppendNull(dst)
	}
	dst = AppendBool(dst, h.FirstAcquirer)
	if h.DeliveryCount == 0 {
		return list.Close(dst, 4)
	}
	return list.Close(AppendUint(dst, h.DeliveryCount), 5)
}

// Property is the position of a field in the properties section.
type Property int

// The fields of the properties section.
const (
	MessageID Property = iota
	UserID
	To
	Subject
	ReplyTo
	CorrelationID
	ContentType
	ContentEncoding
	AbsoluteExpiryTime
	CreationTime
	GroupID
	GroupSequence
	ReplyToGroupID
	propertyCount
)

// PropertyNames has each field's name in the specification.
var PropertyNames = [propertyCount]string{
	"message-id", "user-id", "to", "subject", "reply-to", "correlation-id", "content-type", "content-encoding",
	"absolute-expiry-time", "creation-time", "group-id", "group-sequence", "reply-to-group-id",
}

// Of returns this one field of a properties section, which may be absent.
func (p Property) Of(section []byte) Value {
	if len(section) == 0 {
		return Value{}
	}
	fields := Section(section).Items()
	fields.Skip(int(p))
	return fields.Next()
}

// Properties is a message's properties section.
type Properties [propertyCount]Value

// Read reads a properties section, which may be absent. The fields' types are not checked.
func (p *Properties) Read(section []byte) error {
	fields := Section(section).Items()
	for i := range p {
		p[i] = fields.Next()
	}
	return fields.Err()
}

// Append appends the section.
func (p *Properties) Append(dst []byte) []byte {
	dst, list := OpenDescribedList(dst, SectionProperties)
	for i := range p {
		dst = AppendValue(dst, p[i])
	}
	return list.CloseFields(dst)
}
