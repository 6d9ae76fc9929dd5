package proto

import (
	"errors"
	"testing"
)

func TestFrameIsIncompleteUntilItsLastByte(t *testing.T) {
	wire := []byte("\x03\x01\x02\x00\x00\x00\x02hi\xce" + "next")
	for n := range 10 {
		_, size, err := ParseFrame(wire[:n], MinFrameBytes)
		succeeds(t, err)
		equal(t, size, 0)
	}
	f, size, err := ParseFrame(wire, MinFrameBytes)
	succeeds(t, err)
	equal(t, size, 10)
	equal(t, f, Frame{FrameBody, 258, []byte("hi")})
	equal(t, cap(f.Payload), 2) // appending to it must not overwrite the next frame
}

func TestOversizeFrameIsRefusedFromItsFirstSevenBytes(t *testing.T) {
	_, _, err := ParseFrame([]byte("\x03\x00\x05\x00\x00\x0f\xf8"), MinFrameBytes)
	succeeds(t, err)

	f, _, err := ParseFrame([]byte("\x03\x00\x05\x00\x00\x0f\xf9"), MinFrameBytes)
	tooLarge, _ := errors.AsType[*FrameTooLargeError](err)
	equal(t, tooLarge, &FrameTooLargeError{FrameBody, 4089, 4088})
	equal(t, f, Frame{Type: FrameBody, Channel: 5})

	_, _, err = ParseFrame([]byte("\x03\x00\x05\xff\xff\xff\xff"), MinFrameBytes)
	failsWith(t, err, "above the limit of 4088")
}

func TestWrongEndMarkerIsReported(t *testing.T) {
	f, _, err := ParseFrame([]byte("\x01\x00\x05\x00\x00\x00\x00\x2a"), MinFrameBytes)
	badEnd, _ := errors.AsType[*FrameEndError](err)
	equal(t, badEnd, &FrameEndError{42})
	equal(t, f, Frame{Type: FrameMethod, Channel: 5})
	failsWith(t, err, "byte 42")
}

func TestUnknownFrameTypeIsLeftToTheCaller(t *testing.T) {
	equal(t, splitFrames(t, []byte("\x63\x00\x00\x00\x00\x00\x00\xce")), []Frame{{Type: 99}})
}

func TestHeartbeatBytes(t *testing.T) {
	equal(t, string(AppendHeartbeat([]byte("x"))), "x\x08\x00\x00\x00\x00\x00\x00\xce")
}

// splitFrames parses wire, which must hold whole frames only.
func splitFrames(t failer, wire []byte) []Frame {
	t.Helper()
	var frames []Frame
	for len(wire) > 0 {
		f, size, err := ParseFrame(wire, len(wire))
		if size == 0 {
			t.Fatalf("no frame in %q: %v", wire, err)
		}
		frames, wire = append(frames, f), wire[size:]
	}
	return frames
}
