package peer

import (
	"errors"
	"fmt"
	"strings"

	wire "github.com/leveretmq/leveret/proto/amqp10"
)

// Frame is what the broker has sent.
type Frame struct {
	// Text is one of these, among others. An error follows as ": amqp:condition: description".
	//
	//	attach HANDLE ADDRESS, attach HANDLE refused, detach HANDLE, end, close
	//	flow session, flow HANDLE count=N credit=N [available=N] [drain]
	//	accepted FIRST-LAST, and so for the other outcomes
	//	transfer HANDLE #ID BODY, transfer HANDLE #ID more
	Text         string
	Channel      uint16
	Size         int
	Performative wire.Value
	Terminus     wire.Terminus // the broker's, in an attach
	Message      wire.Sections // in the last transfer of one
	Header       wire.Header
}

func (p *Peer) describe(data []byte) (f Frame, err error) {
	frame, size, err := wire.ReadFrame(data, len(data))
	if f.Channel, f.Size = frame.Channel, size; err != nil || len(frame.Body) == 0 {
		return Frame{Text: "heartbeat"}, err
	}
	v, payload, err := wire.Read(frame.Body)
	if err = errors.Join(err, v.Check()); err != nil {
		return f, err
	}
	f.Performative = v
	fields := v.Items()
	switch kind := v.Descriptor(); kind { //nolint:exhaustive // the rest is not for a broker to send
	case wire.SASLOutcome:
		f.Text = fmt.Sprint("sasl-outcome ", fields.Uint8(0))
	case wire.SASLMechanisms:
		f.Text = "sasl-mechanisms"
		for mechanism := range fields.Next().All() {
			f.Text += " " + string(mechanism.Data)
		}
	case wire.SASLChallenge, wire.Open, wire.Begin:
		f.Text = names[kind]
	case wire.Attach:
		err = f.describeAttach()
	case wire.Flow:
		err = p.describeFlow(&f)
	case wire.Transfer:
		err = p.describeTransfer(&f, payload)
	case wire.Disposition:
		var d wire.DispositionFrame
		err = d.Read(v)
		f.Text = fmt.Sprintf("%s %d-%d", names[d.State.Descriptor()], d.First, d.Last)
		if d.State.Descriptor() == wire.Rejected {
			f.Text += reason(wire.ReadReason(d.State))
		}
	case wire.Detach:
		var d wire.DetachFrame
		err = d.Read(v)
		f.Text = fmt.Sprint("detach ", d.Handle) + reason(d.Error, nil)
	case wire.End, wire.Close:
		f.Text = names[kind] + reason(wire.ReadReason(v))
	default:
		err = fmt.Errorf("the broker has sent %x", data)
	}
	return f, err
}

var names = map[wire.Descriptor]string{
	wire.SASLChallenge: "sasl-challenge", wire.Open: "open", wire.Begin: "begin", wire.End: "end", wire.Close: "close",
	wire.Accepted: "accepted", wire.Rejected: "rejected", wire.Released: "released", wire.Modified: "modified",
}

func reason(condition *wire.Condition, err error) string {
	if condition != nil {
		err = condition
	}
	if err == nil {
		return ""
	}
	return ": " + err.Error()
}

func (f *Frame) describeAttach() error {
	var a wire.AttachFrame
	err := a.Read(f.Performative)
	theirs := a.Source
	if a.Receiver {
		theirs = a.Target
	}
	err = errors.Join(err, f.Terminus.Read(theirs))
	if f.Text = fmt.Sprint("attach ", a.Handle, " ", f.Terminus.Address); theirs.IsNull() {
		f.Text += "refused"
	}
	return err
}

func (p *Peer) describeFlow(f *Frame) error {
	var flow wire.FlowFrame
	err := flow.Read(f.Performative)
	if f.Text = "flow session"; flow.HasHandle {
		f.Text = fmt.Sprintf("flow %d count=%d credit=%d", flow.Handle, flow.DeliveryCount, flow.LinkCredit)
		p.counts[flow.Handle] = flow.DeliveryCount
	}
	if flow.HasAvailable {
		f.Text += fmt.Sprint(" available=", flow.Available)
	}
	if flow.Drain {
		f.Text += " drain"
	}
	return err
}

func (p *Peer) describeTransfer(f *Frame, payload []byte) error {
	var t wire.TransferFrame
	err := t.Read(f.Performative)
	p.got++
	p.pending = append(p.pending, payload...)
	if f.Text = fmt.Sprintf("transfer %d #%d ", t.Handle, t.DeliveryID); t.More {
		f.Text += "more"
		return err
	}
	p.counts[t.Handle]++
	err = errors.Join(err, f.Message.Split(p.pending), f.Header.Read(f.Message.Header))
	body := f.Body()
	p.pending, f.Text = nil, f.Text+strings.ToValidUTF8(body[:min(len(body), 40)], "?")
	return err
}

// Body returns the data of a message.
func (f *Frame) Body() string { return string(wire.Section(f.Message.Body).Data) }

// Annotation returns one of a message's annotations.
func (f *Frame) Annotation(name string) wire.Value {
	return wire.Section(f.Message.MessageAnnotations).Get(name)
}
