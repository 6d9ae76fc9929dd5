package amqp10

import (
	"cmp"
	"encoding/binary"
)

// The two performatives that come with every message.

// TransferFrame carries a message, or a part of one.
type TransferFrame struct {
	Handle, DeliveryID uint32
	Format             uint32
	ReceiveMode        uint8

	HasDeliveryID          bool // only the first frame of a message needs one
	Settled, More, Aborted bool
}

// Read reads the performative.
func (t *TransferFrame) Read(v Value) error {
	fields := v.Items()
	var hasHandle bool
	t.Handle, hasHandle = fields.OptionalUint32()
	t.DeliveryID, t.HasDeliveryID = fields.OptionalUint32()
	fields.Skip(1) // the tag, which serves only to recover links
	t.Format, t.Settled, t.More, t.ReceiveMode = fields.Uint32(0), fields.Bool(false), fields.Bool(false), fields.Uint8(SettleFirst)
	fields.Skip(2)
	t.Aborted = fields.Bool(false)
	return cmp.Or(fields.Err(), require(hasHandle, "handle"))
}

// TransferHeadBytes is what [AppendTransferHead] appends.
const TransferHeadBytes = 33

// AppendTransferHead appends a transfer frame up to its payload, which must follow. The delivery's id is its tag too.
func AppendTransferHead(dst []byte, channel uint16, handle, id uint32, settled, more bool, payloadBytes int) []byte {
	const template = "\x00\x00\x00\x00\x02\x00\x00\x00" + // the frame's header
		"\x00\x53\x14\xc0\x14\x06" + // a transfer of six fields
		"\x70....\x70....\xa0\x04....\x43\x42\x42"
	dst = append(dst, template...)
	head := (*[TransferHeadBytes]byte)(dst[len(dst)-TransferHeadBytes:])
	binary.BigEndian.PutUint32(head[:], uint32(TransferHeadBytes+payloadBytes))
	binary.BigEndian.PutUint16(head[6:], channel)
	binary.BigEndian.PutUint32(head[15:], handle)
	binary.BigEndian.PutUint32(head[20:], id)
	binary.BigEndian.PutUint32(head[26:], id)
	if settled {
		head[31] = byte(CodeTrue)
	}
	if more {
		head[32] = byte(CodeTrue)
	}
	return dst
}

// DispositionFrame says what has become of the deliveries from First to Last.
type DispositionFrame struct {
	// State is a described list: [Accepted], [Rejected], [Released], [Modified] or [Received]. It may be null.
	State       Value
	First, Last uint32
	Receiver    bool // the role of whoever sends the frame
	Settled     bool
}

// Read reads the performative.
func (d *DispositionFrame) Read(v Value) error {
	fields := v.Items()
	var hasFirst bool
	d.Receiver = fields.Bool(false)
	d.First, hasFirst = fields.OptionalUint32()
	d.Last, d.Settled, d.State = fields.Uint32(d.First), fields.Bool(false), fields.Of(KindList)
	return cmp.Or(fields.Err(), require(hasFirst, "first"))
}

// Append appends the frame.
func (d *DispositionFrame) Append(dst []byte, channel uint16) []byte {
	dst, f := startFrame(dst, channel, Disposition)
	dst = AppendUint(AppendBool(dst, d.Receiver), d.First)
	dst = appendOptionalUint(dst, d.Last, d.Last != d.First)
	dst = AppendValue(AppendBool(dst, d.Settled), d.State)
	return f.sized(f.fields.Close(dst, 5))
}

// The outcomes that need no fields.
var (
	OutcomeAccepted = Encoded(append(AppendDescriptor(nil, Accepted), byte(CodeList0)))
	OutcomeReleased = Encoded(append(AppendDescriptor(nil, Released), byte(CodeList0)))
)

// OutcomeRejected returns that outcome. Its reason may be nil.
func OutcomeRejected(reason *Condition) Value {
	encoded, fields := OpenDescribedList(nil, Rejected)
	return Encoded(fields.CloseFields(reason.append(encoded)))
}

// Encoded returns the value that this package's appenders have written.
func Encoded(b []byte) Value { return Section(b) }

// Modification is the modified outcome.
type Modification struct {
	Failed, Undeliverable bool
	Annotations           Value
}

// Read reads the outcome.
func (m *Modification) Read(v Value) error {
	fields := v.Items()
	m.Failed, m.Undeliverable, m.Annotations = fields.Bool(false), fields.Bool(false), fields.Of(KindMap)
	return cmp.Or(fields.Err(), m.Annotations.Check())
}

// Value returns the outcome.
func (m *Modification) Value() Value {
	encoded, fields := OpenDescribedList(nil, Modified)
	encoded = AppendBool(AppendBool(encoded, m.Failed), m.Undeliverable)
	return Encoded(fields.CloseFields(AppendValue(encoded, m.Annotations)))
}
