package amqp10

// Terminus is a link's source or its target.
type Terminus struct {
	Address      string
	HasAddress   bool
	Durable      uint32 // 0 for not at all
	ExpiryPolicy Value
	Timeout      uint32
	// Dynamic asks the other side to make a node, or says that it has.
	Dynamic        bool
	NodeProperties Value
	Capabilities   []string

	// Only a source has these.
	DistributionMode, Filter, DefaultOutcome Value
	Outcomes                                 []string
}

// Read reads a source or a target, which may be null.
func (t *Terminus) Read(v Value) error {
	fields := v.Items()
	address := fields.Text()
	*t = Terminus{Address: string(address), HasAddress: address != nil}
	t.Durable, t.ExpiryPolicy, t.Timeout = fields.Uint32(0), fields.Of(KindSymbol), fields.Uint32(0)
	t.Dynamic, t.NodeProperties = fields.Bool(false), fields.Of(KindMap)
	if v.Descriptor() == Source {
		t.DistributionMode, t.Filter, t.DefaultOutcome = fields.Of(KindSymbol), fields.Of(KindMap), fields.Next()
		t.Outcomes = readSymbols(fields.Next())
	}
	t.Capabilities = readSymbols(fields.Next())
	return fields.Err()
}

// As returns the terminus as a [Source] or a [Target].
func (t *Terminus) As(end Descriptor) Value {
	dst, fields := OpenDescribedList(nil, end)
	if t.HasAddress || t.Address != "" {
		dst = AppendString(dst, t.Address)
	} else {
		dst = AppendNull(dst)
	}
	dst = AppendUint(AppendValue(AppendUint(dst, t.Durable), t.ExpiryPolicy), t.Timeout)
	dst = AppendValue(AppendBool(dst, t.Dynamic), t.NodeProperties)
	if end == Source {
		dst = AppendValue(AppendValue(AppendValue(dst, t.DistributionMode), t.Filter), t.DefaultOutcome)
		dst = appendOptionalSymbols(dst, t.Outcomes)
	}
	return Encoded(fields.CloseFields(appendOptionalSymbols(dst, t.Capabilities)))
}
