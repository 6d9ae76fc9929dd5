package amqp10

import "math"

// Descriptor is the number of a described type.
type Descriptor uint64

// Descriptors that are not on the wire.
const (
	NotDescribed      Descriptor = math.MaxUint64
	UnknownDescriptor Descriptor = math.MaxUint64 - 1 // a name that the specification does not define
)

// The described types of the specification.
const (
	Open        Descriptor = 0x10
	Begin       Descriptor = 0x11
	Attach      Descriptor = 0x12
	Flow        Descriptor = 0x13
	Transfer    Descriptor = 0x14
	Disposition Descriptor = 0x15
	Detach      Descriptor = 0x16
	End         Descriptor = 0x17
	Close       Descriptor = 0x18
	Error       Descriptor = 0x1d

	Received Descriptor = 0x23
	Accepted Descriptor = 0x24
	Rejected Descriptor = 0x25
	Released Descriptor = 0x26
	Modified Descriptor = 0x27
	Source   Descriptor = 0x28
	Target   Descriptor = 0x29

	DeleteOnClose             Descriptor = 0x2b
	DeleteOnNoLinks           Descriptor = 0x2c
	DeleteOnNoMessages        Descriptor = 0x2d
	DeleteOnNoLinksOrMessages Descriptor = 0x2e
	Coordinator               Descriptor = 0x30

	SASLMechanisms Descriptor = 0x40
	SASLInit       Descriptor = 0x41
	SASLChallenge  Descriptor = 0x42
	SASLResponse   Descriptor = 0x43
	SASLOutcome    Descriptor = 0x44

	SectionHeader                Descriptor = 0x70
	SectionDeliveryAnnotations   Descriptor = 0x71
	SectionMessageAnnotations    Descriptor = 0x72
	SectionProperties            Descriptor = 0x73
	SectionApplicationProperties Descriptor = 0x74
	SectionData                  Descriptor = 0x75
	SectionSequence              Descriptor = 0x76
	SectionValue                 Descriptor = 0x77
	SectionFooter                Descriptor = 0x78

	SQLFilter                   Descriptor = 0x120
	PropertiesFilter            Descriptor = 0x173
	ApplicationPropertiesFilter Descriptor = 0x174
)

// descriptorNames has the symbols that a peer may send in place of the numbers.
var descriptorNames = map[string]Descriptor{
	"amqp:open:list": Open, "amqp:begin:list": Begin, "amqp:attach:list": Attach, "amqp:flow:list": Flow,
	"amqp:transfer:list": Transfer, "amqp:disposition:list": Disposition, "amqp:detach:list": Detach,
	"amqp:end:list": End, "amqp:close:list": Close, "amqp:error:list": Error,

	"amqp:received:list": Received, "amqp:accepted:list": Accepted, "amqp:rejected:list": Rejected,
	"amqp:released:list": Released, "amqp:modified:list": Modified, "amqp:source:list": Source, "amqp:target:list": Target,

	"amqp:delete-on-close:list": DeleteOnClose, "amqp:delete-on-no-links:list": DeleteOnNoLinks,
	"amqp:delete-on-no-messages:list": DeleteOnNoMessages, "amqp:delete-on-no-links-or-messages:list": DeleteOnNoLinksOrMessages,
	"amqp:coordinator:list": Coordinator,

	"amqp:sasl-mechanisms:list": SASLMechanisms, "amqp:sasl-init:list": SASLInit, "amqp:sasl-challenge:list": SASLChallenge,
	"amqp:sasl-response:list": SASLResponse, "amqp:sasl-outcome:list": SASLOutcome,

	"amqp:header:list": SectionHeader, "amqp:delivery-annotations:map": SectionDeliveryAnnotations,
	"amqp:message-annotations:map": SectionMessageAnnotations, "amqp:properties:list": SectionProperties,
	"amqp:application-properties:map": SectionApplicationProperties, "amqp:data:binary": SectionData,
	"amqp:amqp-sequence:list": SectionSequence, "amqp:amqp-value:*": SectionValue, "amqp:footer:map": SectionFooter,

	"amqp:sql-filter": SQLFilter, "amqp:properties-filter": PropertiesFilter,
	"amqp:application-properties-filter": ApplicationPropertiesFilter,
}

// Described reports whether the value has a descriptor.
func (v Value) Described() bool { return len(v.prefix) > 0 }

// Descriptor returns the number of the value's described type, whether it was sent as a number or as a name.
func (v Value) Descriptor() Descriptor {
	if len(v.prefix) == 3 && Code(v.prefix[1]) == CodeSmallUlong {
		return Descriptor(v.prefix[2])
	}
	if !v.Described() {
		return NotDescribed
	}
	descriptor := v.DescriptorValue()
	if n, ok := descriptor.Uint(); ok && descriptor.Kind() == KindUlong {
		return min(Descriptor(n), UnknownDescriptor)
	}
	if known, ok := descriptorNames[string(descriptor.Data)]; ok && descriptor.Kind() == KindSymbol {
		return known
	}
	return UnknownDescriptor
}

// DescriptorValue returns the descriptor as it was sent, or null.
func (v Value) DescriptorValue() Value {
	if !v.Described() {
		return Value{}
	}
	descriptor, _, _ := Read(v.prefix[1:])
	return descriptor
}

// Plain returns the value without its descriptor.
func (v Value) Plain() Value { return Value{Code: v.Code, Data: v.Data} }
