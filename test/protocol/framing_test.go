package protocol

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/proto"
	"github.com/leveretmq/leveret/test/protocol/wire"
)

func publishFrame(channel uint16) []byte {
	return (&proto.BasicPublish{RoutingKey: []byte("q")}).Append(nil, channel)
}

func headerFrame(channel uint16, bodyBytes byte) []byte {
	return wire.Frame(proto.FrameHeader, channel, "\x00\x3c\x00\x00\x00\x00\x00\x00\x00\x00\x00"+string(bodyBytes)+"\x00\x00")
}

func bodyFrame(channel uint16, body string) []byte { return wire.Frame(proto.FrameBody, channel, body) }

func TestMalformedFramesCloseOnlyTheirConnection(t *testing.T) {
	b := start(t)
	bystander := dial(t, b)
	bystander.call("queue.declare queue=q")
	for name, test := range map[string]struct {
		frames []byte
		code   int
	}{
		"wrong end marker":        {[]byte("\x08\x00\x00\x00\x00\x00\x00\x00"), 501},
		"frame past frame_max":    {[]byte("\x03\x00\x01\x7f\xff\xff\xff"), 501},
		"unknown frame type":      {wire.Frame(9, 1, ""), 501},
		"unknown method":          {wire.Frame(proto.FrameMethod, 1, "\x00\x3c\x00\x01"), 501},
		"empty method frame":      {wire.Frame(proto.FrameMethod, 1, ""), 501},
		"truncated arguments":     {wire.Frame(proto.FrameMethod, 1, "\x00\x3c\x00\x50\x00"), 501},
		"invalid table":           {(&proto.QueueDeclare{Arguments: proto.Table("\x01a?")}).Append(nil, 1), 501},
		"invalid properties":      {proto.AppendContent(publishFrame(1), 1, []byte("\x80\x00\x09"), nil, 4096), 501},
		"body past its header":    {slices.Concat(publishFrame(1), headerFrame(1, 1), bodyFrame(1, "ab")), 501},
		"heartbeat on a channel":  {wire.Frame(proto.FrameHeartbeat, 1, ""), 505},
		"header without a method": {headerFrame(1, 1), 505},
		"body without a header":   {slices.Concat(publishFrame(1), bodyFrame(1, "a")), 505},
		"method inside a message": {slices.Concat(publishFrame(1), headerFrame(1, 1), publishFrame(1)), 505},
		"content on channel 0":    {bodyFrame(0, "a"), 505},
		"unopened channel":        {wire.Frames(2, "basic.qos"), 504},
		"channel opened twice":    {wire.Frames(1, "channel.open"), 504},
		"channel method on 0":     {wire.Frames(0, "basic.qos"), 504},
		"a broker's method":       {wire.Frames(1, "basic.qos_ok"), 503},
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, b)
			c.write(test.frames)
			c.expect(fmt.Sprintf("connection.close reply_code=%d", test.code))
			_ = c.Send(0, "connection.close_ok") // it may have hung up already
			c.expectHangUp()
		})
	}
	if n := bystander.status("q").MessageCount; n != 0 {
		t.Errorf("%d malformed messages were queued", n)
	}
}

func TestWrongProtocolHeaderGetsOurs(t *testing.T) {
	c, err := wire.Connect(start(t).URL)
	must(t, err)
	defer c.Close()
	_, err = c.Write([]byte("AMQP\x01\x01\x00\x0a"))
	must(t, err)
	if answer, err := io.ReadAll(c); err != nil || string(answer) != proto.Header {
		t.Errorf("got %q and %v", answer, err)
	}
}

func TestHandshakeRefusals(t *testing.T) {
	b := start(t)
	for want, l := range map[string]wire.Login{
		"reply_code=403":                  {URL: strings.Replace(b.URL, ":guest@", ":wrong@", 1)},
		"vhost none not found":            {URL: b.URL + "none"},
		"lower than the minimum allowed":  {URL: b.URL, FrameMax: 4095},
		"higher than the maximum allowed": {URL: b.URL, FrameMax: wire.DefaultFrameMax + 1},
	} {
		if _, err := l.Dial(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestDisconnectInMidBodyLeavesNothing(t *testing.T) {
	b := start(t)
	publisher, other := dial(t, b), dial(t, b)
	publisher.call("queue.declare queue=q", "queue.declare queue=idle", "basic.consume")
	publisher.write(slices.Concat(wire.Frames(1, "basic.publish routing_key=q body=whole"), publishFrame(1), headerFrame(1, 9), bodyFrame(1, "half")))
	must(t, publisher.Close())
	eventually(t, "the disconnect was noticed", func() bool { return other.status("idle").ConsumerCount == 0 })
	other.send("basic.get queue=q")
	other.expect("basic.get_ok delivery_tag=1 routing_key=q body=whole")
}

func TestMessagesOfTwoChannelsMayInterleave(t *testing.T) {
	c := dial(t, start(t))
	c.call("queue.declare queue=q")
	must(t, c.Send(2, "channel.open"))
	c.expect("channel.open_ok")
	for _, octet := range slices.Concat(publishFrame(1), publishFrame(2), headerFrame(1, 4), bodyFrame(1, "sl"), proto.AppendHeartbeat(nil),
		headerFrame(2, 4), bodyFrame(2, "fast"), bodyFrame(1, "ow")) {
		c.write([]byte{octet})
	}
	for _, want := range []string{"fast", "slow"} {
		if got := string(c.call("basic.get queue=q").Body); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestBodiesAreCutToEachConsumersFrameMax(t *testing.T) {
	b := start(t)
	var consumers []*client
	for _, frameMax := range []int{4096, 10_000, wire.DefaultFrameMax} {
		c := login(t, wire.Login{URL: b.URL, FrameMax: frameMax}) // its decoder refuses a larger frame
		c.call("queue.declare exclusive", "queue.bind exchange=amq.fanout", "basic.consume no_ack")
		consumers = append(consumers, c)
	}
	publisher := login(t, wire.Login{URL: b.URL, FrameMax: 20_000})
	for _, size := range []int{0, 1, 4088, 4089, 3 << 20} {
		m := wire.Parse(1, "basic.publish exchange=amq.fanout")
		m.Body = make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(m.Body)
		publisher.write(m.Append(nil, publisher.FrameMax))
		for _, c := range consumers {
			if !bytes.Equal(c.next().Body, m.Body) {
				t.Errorf("a body of %d bytes changed with frame_max %d", size, c.FrameMax)
			}
		}
	}
}

func TestOversizedMessageClosesItsChannel(t *testing.T) {
	c := dial(t, start(t))
	c.publish("q", make([]byte, 16<<20+1), 1)
	c.expect(`channel.close reply_code=406 reply_text="PRECONDITION_FAILED - message size 16777217 is larger than configured max size 16777216"`)
	c.send("channel.close_ok")
	c.call("channel.open")
}

func TestAwkwardNamesSurviveARestart(t *testing.T) {
	b := start(t)
	names := []string{strings.Repeat("n", 255), "a/b", "../..", ".", "\xff\xfe", "nul\x00", "日本"}
	c := dial(t, b)
	for _, name := range names {
		c.call(fmt.Sprintf("queue.declare durable queue=%q", name), fmt.Sprintf("exchange.declare durable type=direct exchange=%q", name),
			fmt.Sprintf("queue.bind queue=%[1]q exchange=%[1]q routing_key=%[1]q", name))
	}
	b.Kill()
	b.Restart()
	c = dial(t, b)
	for _, name := range names {
		c.send(fmt.Sprintf("basic.publish exchange=%[1]q routing_key=%[1]q", name))
		if got := c.call(fmt.Sprintf("basic.get queue=%q", name)).Method.(*proto.BasicGetOk); string(got.Exchange) != name || got.MessageCount != 0 {
			t.Errorf("%q gave %+v", name, got)
		}
	}
	c.send("basic.get queue=" + strings.Repeat("m", 255))
	c.expect("channel.close reply_code=404")
}

func TestDeadLetteringNeverTakesHeadersPastAFrame(t *testing.T) {
	c := dial(t, start(t))
	c.call("queue.declare queue=dead", `queue.declare queue=q arguments={x-message-ttl:0,x-dead-letter-exchange:"",x-dead-letter-routing-key:"dead"}`)
	padding := strings.Repeat("p", wire.DefaultFrameMax-100)
	c.send(fmt.Sprintf("basic.publish routing_key=q headers={padding:%q} body=m", padding))
	if got, _ := c.call("basic.get queue=dead").Properties.Headers.Get("padding"); string(got.Data) != padding {
		t.Errorf("the header came with %d bytes", len(got.Data))
	}
}

func TestBothSidesMayCloseAChannelAtOnce(t *testing.T) {
	c := dial(t, start(t))
	c.send("basic.get queue=none", "queue.declare queue=ignored", "channel.close")
	c.expect("channel.close reply_code=404")
	c.expect("channel.close_ok")
	c.send("channel.close_ok")
	c.call("channel.open")
	c.send("queue.declare passive queue=ignored")
	c.expect("channel.close reply_code=404")
}
