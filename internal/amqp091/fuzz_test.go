package amqp091_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/disk/disktest"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/front/fronttest"
	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/test/protocol/wire"
)

// addConversations seeds the fuzzer with the client's side of the protocol tests' scenarios.
func addConversations(f *testing.F) {
	scenarios, err := wire.Load("../../test/protocol/testdata/*/*.txt")
	if err != nil {
		f.Fatal(err)
	}
	for i, scenario := range scenarios {
		var frames []byte
		for _, step := range scenario.Script {
			if address, line, _ := strings.Cut(step.Action, " "); strings.Contains(line, ".") && address != "api" {
				frames = append(frames, wire.Frames(min(uint16(address[1]-'0'), 2), strings.Split(line, " & ")...)...)
			}
		}
		f.Add(frames, uint8(i%2*37))
	}
	inPieces := wire.Parse(1, "basic.publish routing_key=q body=several-frames").Append(nil, proto.FrameOverhead+4)
	f.Add(slices.Concat(wire.Frames(1, "queue.declare queue=q durable", "basic.consume"), inPieces, proto.AppendHeartbeat(nil)), uint8(5))
}

// FuzzSession sends anything after a handshake, in reads of any size. The broker must not panic,
// write a malformed frame, leave a channel waiting, or keep memory for the connection once it has gone.
//
// Run it with -fuzzminimizetime=1x: the log's goroutines vary the coverage, so shrinking never settles.
func FuzzSession(f *testing.F) {
	addConversations(f)
	b := startBroker(f, disktest.New(1), store.Options{SegmentBytes: 64 << 10})
	f.Fuzz(func(t *testing.T, data []byte, readBytes uint8) {
		if err := errors.Join(b.Administer(deleteVHost), b.Administer(fronttest.Seed)); err != nil {
			t.Fatal(err)
		}
		c := connect(t, b, 0)
		size := int(readBytes)
		if size == 0 {
			size = len(data) + 1
		}
		for piece := range slices.Chunk(data, size) {
			c.write(piece)
			c.drain()
		}
		for ; c.session.Waits(); c.drain() {
			c.awaitWake()
		}
		c.disconnect()
		if held := b.Memory().Used(); held != 0 {
			t.Errorf("the closed connection still holds %d bytes", held)
		}
	})
}

func (c *conn) drain() {
	for m := c.poll(); m != nil; {
		m = c.poll()
	}
}

func deleteVHost(c *broker.Change) error {
	return c.DeleteVHost(c.VHost("/"))
}
