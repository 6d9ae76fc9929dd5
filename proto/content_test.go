package proto

import (
	"bytes"
	"testing"
)

func TestContentMatchesGoldenBytes(t *testing.T) {
	equal(t, string(AppendContent([]byte("x"), 1, []byte("\x10\x00\x02"), []byte("hi"), MinFrameBytes)),
		"x\x02\x00\x01\x00\x00\x00\x0f\x00\x3c\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x10\x00\x02\xce"+
			"\x03\x00\x01\x00\x00\x00\x02hi\xce")
}

func TestBodyIsSplitAtTheFrameLimit(t *testing.T) {
	const room = MinFrameBytes - FrameOverhead
	for bodyBytes, wantSizes := range map[int][]int{
		0: nil, 1: {1}, room: {room}, room + 1: {room, 1}, 3 * room: {room, room, room},
	} {
		body := bytes.Repeat([]byte("abcdefg"), bodyBytes)[:bodyBytes]
		frames := splitFrames(t, AppendContent(nil, 9, nil, body, MinFrameBytes))

		class, announced, properties, err := ParseContentHeader(frames[0].Payload)
		succeeds(t, err)
		equal(t, class, ClassBasic)
		equal(t, announced, uint64(bodyBytes))
		equal(t, properties, []byte{0, 0})

		var sizes []int
		var joined []byte
		for _, f := range frames[1:] {
			sizes, joined = append(sizes, len(f.Payload)), append(joined, f.Payload...)
		}
		equal(t, sizes, wantSizes)
		equal(t, string(joined), string(body))
	}
}

func TestContentHeaderWithoutFlagsIsRefused(t *testing.T) {
	_, _, _, err := ParseContentHeader(make([]byte, 13))
	failsWith(t, err, "too short")
}
