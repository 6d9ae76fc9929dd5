package wire

import (
	"fmt"

	"github.com/leveretmq/leveret/proto"
)

// DefaultFrameMax is the frame size that brokers propose.
const DefaultFrameMax = 128 << 10

// Decoder turns what a broker writes into messages, and holds it to the rules of framing.
type Decoder struct {
	FrameMax   int
	Heartbeats int // how many have come

	pending   []byte
	partial   *Message
	bodyBytes int // of partial; -1 before its header
}

// Feed adds bytes.
func (d *Decoder) Feed(data []byte) { d.pending = append(d.pending, data...) }

// Next returns the next message, or nil if it has not all come.
func (d *Decoder) Next() (*Message, error) {
	for {
		f, size, err := proto.ParseFrame(d.pending, d.FrameMax)
		if size == 0 {
			return nil, err
		}
		d.pending = d.pending[size:]
		if err := d.add(f); err != nil {
			return nil, err
		}
		if m := d.partial; m != nil && (!m.hasContent() || len(m.Body) == d.bodyBytes) {
			d.partial = nil
			return m, nil
		}
	}
}

func (d *Decoder) add(f proto.Frame) error {
	switch m := d.partial; {
	case f.Type == proto.FrameHeartbeat:
		d.Heartbeats++
		return nil
	case f.Type == proto.FrameMethod && m == nil:
		if id, args, _ := proto.SplitMethod(f.Payload); id.Known() {
			d.partial, d.bodyBytes = &Message{Channel: f.Channel, Method: proto.NewMethod(id)}, -1
			return d.partial.Method.Parse(args)
		}
	case m == nil || m.Channel != f.Channel:
	case f.Type == proto.FrameHeader && d.bodyBytes < 0:
		_, bodyBytes, encoded, err := proto.ParseContentHeader(f.Payload)
		if err != nil {
			return err
		}
		var properties proto.Properties
		err = properties.Parse(encoded)
		m.Properties, d.bodyBytes = properties.Fields(), int(bodyBytes)
		return err
	case f.Type == proto.FrameBody && len(m.Body)+len(f.Payload) <= d.bodyBytes:
		m.Body = append(m.Body, f.Payload...)
		return nil
	}
	return fmt.Errorf("a frame of type %d is out of place on channel %d", f.Type, f.Channel)
}
