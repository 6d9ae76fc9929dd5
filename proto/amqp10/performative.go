package amqp10

import (
	"cmp"
	"math"
)

// Each performative has a Read, which takes the described list at the start of a frame's body, and
// an Append, which appends a whole frame. Fields that no broker acts on are left out.

// require is the error for a mandatory field, if that is missing.
func require(present bool, field string) error {
	if present {
		return nil
	}
	return malformed("the mandatory field %s is missing", field)
}

func appendOptionalUint(dst []byte, n uint32, present bool) []byte {
	if !present {
		return AppendNull(dst)
	}
	return AppendUint(dst, n)
}

func appendOptionalString(dst []byte, text string) []byte {
	if text == "" {
		return AppendNull(dst)
	}
	return AppendString(dst, text)
}

func appendOptionalSymbols(dst []byte, symbols []string) []byte {
	if len(symbols) == 0 {
		return AppendNull(dst)
	}
	return AppendSymbols(dst, symbols...)
}

func readSymbols(v Value) (symbols []string) {
	for item := range v.All() {
		symbols = append(symbols, string(item.Data))
	}
	return symbols
}

// OpenFrame opens a connection.
type OpenFrame struct {
	ContainerID, Hostname string
	MaxFrameSize          uint32
	ChannelMax            uint16
	IdleTimeout           uint32 // in milliseconds, or 0
	OfferedCapabilities   []string
	Properties            Value
}

// Read reads the performative.
func (o *OpenFrame) Read(v Value) error {
	fields := v.Items()
	o.ContainerID, o.Hostname = string(fields.Text()), string(fields.Text())
	o.MaxFrameSize, o.ChannelMax, o.IdleTimeout = fields.Uint32(math.MaxUint32), fields.Uint16(math.MaxUint16), fields.Uint32(0)
	fields.Skip(2) // the locales
	o.OfferedCapabilities = readSymbols(fields.Next())
	fields.Skip(1)
	o.Properties = fields.Of(KindMap)
	return fields.Err()
}

// Append appends the frame.
func (o *OpenFrame) Append(dst []byte) []byte {
	dst, f := startFrame(dst, 0, Open)
	dst = appendOptionalString(AppendString(dst, o.ContainerID), o.Hostname)
	dst = AppendUshort(AppendUint(dst, o.MaxFrameSize), o.ChannelMax)
	dst = appendOptionalUint(dst, o.IdleTimeout, o.IdleTimeout > 0)
	dst = AppendNull(AppendNull(dst))
	dst = AppendNull(appendOptionalSymbols(dst, o.OfferedCapabilities))
	return f.end(AppendValue(dst, o.Properties))
}

// BeginFrame begins a session.
type BeginFrame struct {
	RemoteChannel                  uint16
	Answers                        bool // it has a RemoteChannel
	NextOutgoingID                 uint32
	IncomingWindow, OutgoingWindow uint32
	HandleMax                      uint32
}

// Read reads the performative.
func (b *BeginFrame) Read(v Value) error {
	fields := v.Items()
	remote, answers := fields.Optional(math.MaxUint16)
	b.RemoteChannel, b.Answers = uint16(remote), answers
	b.NextOutgoingID, b.IncomingWindow, b.OutgoingWindow = fields.Uint32(0), fields.Uint32(0), fields.Uint32(0)
	b.HandleMax = fields.Uint32(math.MaxUint32)
	return fields.Err()
}

// Append appends the frame.
func (b *BeginFrame) Append(dst []byte, channel uint16) []byte {
	dst, f := startFrame(dst, channel, Begin)
	if b.Answers {
		dst = AppendUshort(dst, b.RemoteChannel)
	} else {
		dst = AppendNull(dst)
	}
	for _, n := range [...]uint32{b.NextOutgoingID, b.IncomingWindow, b.OutgoingWindow, b.HandleMax} {
		dst = AppendUint(dst, n)
	}
	return f.end(dst)
}

// The modes in which a link's sender settles, and its receiver.
const (
	SendUnsettled = 0
	SendSettled   = 1
	SendMixed     = 2

	SettleFirst  = 0
	SettleSecond = 1
)

// AttachFrame attaches a link.
type AttachFrame struct {
	Name                  string
	Handle                uint32
	Receiver              bool // the role of whoever sends the frame
	SendMode, ReceiveMode uint8
	Source, Target        Value // see [Terminus]
	Recovers              bool  // it has the state of earlier deliveries. Append leaves that out.
	InitialDeliveryCount  uint32
	MaxMessageSize        uint64 // 0 means no limit
	OfferedCapabilities   []string
	Properties            Value
}

// Read reads the performative.
func (a *AttachFrame) Read(v Value) error {
	fields := v.Items()
	var hasHandle bool
	a.Name = string(fields.Text())
	a.Handle, hasHandle = fields.OptionalUint32()
	a.Receiver, a.SendMode, a.ReceiveMode = fields.Bool(false), fields.Uint8(SendMixed), fields.Uint8(SettleFirst)
	a.Source, a.Target = fields.Of(KindList), fields.Of(KindList)
	unsettled := fields.Of(KindMap).Items()
	a.Recovers = fields.Bool(false) || unsettled.Len() > 0
	a.InitialDeliveryCount, a.MaxMessageSize = fields.Uint32(0), fields.Uint64(0)
	a.OfferedCapabilities = readSymbols(fields.Next())
	fields.Skip(1)
	a.Properties = fields.Of(KindMap)
	if a.SendMode > SendMixed || a.ReceiveMode > SettleSecond {
		return malformed("a link's settle modes cannot be %d and %d", a.SendMode, a.ReceiveMode)
	}
	return cmp.Or(fields.Err(), require(hasHandle, "handle"))
}

// Append appends the frame.
func (a *AttachFrame) Append(dst []byte, channel uint16) []byte {
	dst, f := startFrame(dst, channel, Attach)
	dst = AppendBool(AppendUint(AppendString(dst, a.Name), a.Handle), a.Receiver)
	dst = AppendUbyte(AppendUbyte(dst, a.SendMode), a.ReceiveMode)
	dst = AppendValue(AppendValue(dst, a.Source), a.Target)
	dst = AppendNull(AppendNull(dst))
	dst = appendOptionalUint(dst, a.InitialDeliveryCount, !a.Receiver)
	if a.MaxMessageSize > 0 {
		dst = AppendUlong(dst, a.MaxMessageSize)
	} else {
		dst = AppendNull(dst)
	}
	dst = AppendNull(appendOptionalSymbols(dst, a.OfferedCapabilities))
	return f.end(AppendValue(dst, a.Properties))
}

// FlowFrame gives the state of a session and, if it has a handle, of a link.
type FlowFrame struct {
	NextIncomingID, IncomingWindow uint32
	NextOutgoingID, OutgoingWindow uint32

	Handle, DeliveryCount, LinkCredit, Available uint32
	Drain, Echo                                  bool

	HasHandle, HasLinkCredit, HasAvailable bool
}

// Read reads the performative. The two counts that a peer leaves out until it has heard from us are 0, where ours start.
func (w *FlowFrame) Read(v Value) error {
	fields := v.Items()
	w.NextIncomingID, w.IncomingWindow = fields.Uint32(0), fields.Uint32(0)
	w.NextOutgoingID, w.OutgoingWindow = fields.Uint32(0), fields.Uint32(0)
	w.Handle, w.HasHandle = fields.OptionalUint32()
	w.DeliveryCount = fields.Uint32(0)
	w.LinkCredit, w.HasLinkCredit = fields.OptionalUint32()
	w.Available, w.HasAvailable = fields.OptionalUint32()
	w.Drain, w.Echo = fields.Bool(false), fields.Bool(false)
	return fields.Err()
}

// Append appends the frame.
func (w *FlowFrame) Append(dst []byte, channel uint16) []byte {
	dst, f := startFrame(dst, channel, Flow)
	for _, n := range [...]uint32{w.NextIncomingID, w.IncomingWindow, w.NextOutgoingID, w.OutgoingWindow} {
		dst = AppendUint(dst, n)
	}
	for _, n := range [...]uint32{w.Handle, w.DeliveryCount, w.LinkCredit} {
		dst = appendOptionalUint(dst, n, w.HasHandle)
	}
	dst = appendOptionalUint(dst, w.Available, w.HasAvailable)
	return f.sized(f.fields.Close(AppendBool(AppendBool(dst, w.Drain), w.Echo), 10))
}

// DetachFrame detaches a link.
type DetachFrame struct {
	Handle uint32
	Closed bool
	Error  *Condition
}

// Read reads the performative.
func (d *DetachFrame) Read(v Value) (err error) {
	fields := v.Items()
	var hasHandle bool
	d.Handle, hasHandle = fields.OptionalUint32()
	d.Closed = fields.Bool(false)
	d.Error, err = readCondition(fields.Next())
	return cmp.Or(fields.Err(), err, require(hasHandle, "handle"))
}

// Append appends the frame.
func (d *DetachFrame) Append(dst []byte, channel uint16) []byte {
	dst, f := startFrame(dst, channel, Detach)
	return f.end(d.Error.append(AppendBool(AppendUint(dst, d.Handle), d.Closed)))
}

// AppendEnd appends the frame that ends a session. Its reason may be nil.
func AppendEnd(dst []byte, channel uint16, reason *Condition) []byte {
	dst, f := startFrame(dst, channel, End)
	return f.end(reason.append(dst))
}

// AppendClose appends the frame that closes a connection. Its reason may be nil.
func AppendClose(dst []byte, reason *Condition) []byte {
	dst, f := startFrame(dst, 0, Close)
	return f.end(reason.append(dst))
}

// ReadReason returns the error in an end, a close or a rejected outcome, or nil if that has none.
func ReadReason(v Value) (*Condition, error) {
	fields := v.Items()
	reason, err := readCondition(fields.Next())
	return reason, cmp.Or(fields.Err(), err)
}

// Condition is an error as AMQP sends it.
type Condition struct {
	Name        string // such as "amqp:not-found"
	Description string
}

func (c *Condition) Error() string { return c.Name + ": " + c.Description }

func readCondition(v Value) (*Condition, error) {
	if v.IsNull() {
		return nil, nil //nolint:nilnil // there is no error of either kind
	}
	fields := v.Items()
	c := &Condition{Name: string(fields.Text()), Description: string(fields.Text())}
	return c, fields.Err()
}

func (c *Condition) append(dst []byte) []byte {
	if c == nil {
		return AppendNull(dst)
	}
	dst, fields := OpenDescribedList(dst, Error)
	return fields.CloseFields(appendOptionalString(AppendSymbol(dst, c.Name), c.Description))
}
