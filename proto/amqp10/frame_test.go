package amqp10

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
)

func performativeOf(t *testing.T, encoded []byte, want Descriptor) (v Value, payload []byte) {
	t.Helper()
	f, size, err := ReadFrame(encoded, 1<<20)
	if err != nil || size != len(encoded) {
		t.Fatalf("%x is a frame of %d bytes: %v", encoded, size, err)
	}
	if v, payload, err = Read(f.Body); errors.Join(err, v.Check()) != nil || v.Descriptor() != want {
		t.Fatalf("%x holds %#x, want %#x: %v", encoded, v.Descriptor(), want, err)
	}
	return v, payload
}

func readsBack[T any, P interface {
	*T
	Read(Value) error
	Append([]byte, uint16) []byte
}](t *testing.T, d Descriptor, sent T) {
	t.Helper()
	v, _ := performativeOf(t, P(&sent).Append(nil, 3), d)
	var got T
	if err := P(&got).Read(v); err != nil || !reflect.DeepEqual(P(&got).Append(nil, 3), P(&sent).Append(nil, 3)) {
		t.Errorf("got %+v and %v, want %+v", got, err, sent)
	}
}

func TestPerformativesReadBack(t *testing.T) {
	source := Terminus{Address: "/queues/q", Durable: 2, Outcomes: []string{"amqp:accepted:list"}, Capabilities: []string{"c"}}
	readsBack(t, Begin, BeginFrame{RemoteChannel: 7, Answers: true, NextOutgoingID: 1, IncomingWindow: 2, OutgoingWindow: 300, HandleMax: 4})
	readsBack(t, Attach, AttachFrame{Name: "l", Handle: 1, SendMode: SendSettled, Source: source.As(Source), InitialDeliveryCount: 9, MaxMessageSize: 5})
	readsBack(t, Flow, FlowFrame{NextIncomingID: 1, IncomingWindow: 2, Handle: 3, HasHandle: true, DeliveryCount: 4, LinkCredit: 5, Echo: true})
	readsBack(t, Disposition, DispositionFrame{Receiver: true, First: 1, Last: 70000, Settled: true, State: OutcomeRejected(&Condition{"a", "b"})})
	readsBack(t, Detach, DetachFrame{Handle: 2, Closed: true, Error: &Condition{"amqp:not-found", "no queue"}})

	v, payload := performativeOf(t, append(AppendTransferHead(nil, 1, 2, 300, true, true, 2), "hi"...), Transfer)
	var got TransferFrame
	want := TransferFrame{Handle: 2, DeliveryID: 300, HasDeliveryID: true, Settled: true, More: true}
	if err := got.Read(v); err != nil || got != want || string(payload) != "hi" {
		t.Errorf("got %+v, %q and %v", got, payload, err)
	}
}

func TestBadFrameHeaders(t *testing.T) {
	for _, header := range []string{"00000201 02000000", "00000008 01000000", "00000008 03000000", "00000000 02000000"} {
		if _, _, err := ReadFrame(unhex(t, header), MinFrameBytes); !errors.Is(err, ErrFraming) {
			t.Errorf("%s: got %v", header, err)
		}
	}
}

// FuzzUsualEncodings checks that whatever the quick readers take, the general ones read in the same way.
func FuzzUsualEncodings(f *testing.F) {
	accept := DispositionFrame{Receiver: true, First: 1, Last: 300, Settled: true, State: OutcomeAccepted}
	for _, body := range [][]byte{
		append(AppendTransferHead(nil, 0, 1, 2, true, false, 2)[FrameHeaderBytes:], "hi"...),
		unhex(f, "005314 d0 0000000b 00000004 43 5207 a00100 43 6869"),
		accept.Append(nil, 0)[FrameHeaderBytes:],
		unhex(f, "005315 d0 0000000c 00000005 41 43 40 41 00532445"),
	} {
		if _, ok := new(TransferFrame).ReadUsual(body); !ok && !new(DispositionFrame).ReadUsual(body) {
			f.Errorf("%x is not taken as usual", body)
		}
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		v, rest, err := Read(body)
		var quick, general TransferFrame
		if payload, ok := quick.ReadUsual(body); ok {
			if err = errors.Join(err, general.Read(v)); err != nil || v.Descriptor() != Transfer || quick != general || !bytes.Equal(payload, rest) {
				t.Errorf("got %+v, want %+v and %v", quick, general, err)
			}
		}
		var got, want DispositionFrame
		if got.ReadUsual(body) {
			if err = errors.Join(err, want.Read(v)); err != nil || v.Descriptor() != Disposition || !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v and %v", got, want, err)
			}
		}
	})
}
