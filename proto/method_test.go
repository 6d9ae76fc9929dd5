package proto

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var goldenMethods = []struct {
	method  Method
	payload string
}{
	{&ConnectionTune{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60}, "\x00\x0a\x00\x1e\x07\xff\x00\x02\x00\x00\x00\x3c"},
	{&ConnectionOpen{VirtualHost: "/"}, "\x00\x0a\x00\x28\x01/\x00\x00"},
	{&ConnectionBlocked{Reason: "disk"}, "\x00\x0a\x00\x3c\x04disk"},
	{&ConnectionUnblocked{}, "\x00\x0a\x00\x3d"},
	{&ConnectionUpdateSecret{NewSecret: "s", Reason: "r"}, "\x00\x0a\x00\x46\x00\x00\x00\x01s\x01r"},
	{&ChannelOpenOk{}, "\x00\x14\x00\x0b\x00\x00\x00\x00"},
	{&ChannelClose{NotFound, "no", 50, 10}, "\x00\x14\x00\x28\x01\x94\x02no\x00\x32\x00\x0a"},
	{&AccessRequest{Realm: "/", Passive: true, Read: true}, "\x00\x1e\x00\x0a\x01/\x12"},
	{&AccessRequestOk{Ticket: 1}, "\x00\x1e\x00\x0b\x00\x01"},
	{&ExchangeUnbindOk{}, "\x00\x28\x00\x33"},
	{
		&QueueDeclare{Queue: "q", Durable: true, NoWait: true, Arguments: Table("\x01kV")},
		"\x00\x32\x00\x0a\x00\x00\x01q\x12\x00\x00\x00\x03\x01kV",
	},
	{&BasicPublish{[]byte("e"), []byte("key"), true, false}, "\x00\x3c\x00\x28\x00\x00\x01e\x03key\x01"},
	{
		&BasicDeliver{[]byte("c"), 258, true, nil, []byte("key")},
		"\x00\x3c\x00\x3c\x01c\x00\x00\x00\x00\x00\x00\x01\x02\x01\x00\x03key",
	},
	{&BasicAck{DeliveryTag: 7, Multiple: true}, "\x00\x3c\x00\x50\x00\x00\x00\x00\x00\x00\x00\x07\x01"},
	{&BasicNack{DeliveryTag: 7, Requeue: true}, "\x00\x3c\x00\x78\x00\x00\x00\x00\x00\x00\x00\x07\x02"},
}

func TestMethodsMatchGoldenBytes(t *testing.T) {
	for _, golden := range goldenMethods {
		t.Run(golden.method.ID().String(), func(t *testing.T) {
			wire := golden.method.Append([]byte("before"), 258)
			equal(t, string(wire), "before\x01\x01\x02\x00\x00\x00"+string(rune(len(golden.payload)))+golden.payload+"\xce")
			equal(t, parseMethod(t, []byte(golden.payload)), golden.method)
		})
	}
}

func TestEveryMethodRoundTripsAndRefusesOtherLengths(t *testing.T) {
	ids := knownIDs()
	equal(t, len(ids), 66)
	for _, id := range ids {
		t.Run(id.String(), rapid.MakeCheck(func(t *rapid.T) {
			sent, received := NewMethod(id), NewMethod(id)
			drawFields(t, sent)
			drawFields(t, received) // Parse must overwrite all of it
			gotID, args, _ := SplitMethod(splitFrames(t, sent.Append(nil, 1))[0].Payload)
			equal(t, gotID, id)
			succeeds(t, received.Parse(args))
			equal(t, received, sent)

			for n := range args {
				failsWith(t, received.Parse(args[:n]), id.String()+": truncated")
			}
			failsWith(t, received.Parse(append(args, 0)), "after the last field")
		}))
	}
}

func TestMethodIDsHaveRabbitMQsNames(t *testing.T) {
	equal(t, IDQueueDeclareOk.String(), "queue.declare_ok")
	equal(t, []uint16{IDBasicPublish.Class(), IDBasicPublish.Method()}, []uint16{60, 40})
	equal(t, (IDBasicPublish + 1).String(), "unknown(60,41)")
	equal(t, NewMethod(IDBasicPublish+1), nil)
}

func TestPayloadWithoutAnIDIsRefused(t *testing.T) {
	_, _, ok := SplitMethod([]byte{0, 60, 0})
	equal(t, ok, false)
}

func TestShortStringsAreCutTo255Bytes(t *testing.T) {
	long := strings.Repeat("x", 300)
	payload := splitFrames(t, (&ConnectionBlocked{long}).Append(nil, 0))[0].Payload
	equal(t, parseMethod(t, payload), Method(&ConnectionBlocked{long[:255]}))
}

func TestInvalidArgumentTableIsRefused(t *testing.T) {
	err := new(QueueDeclare).Parse([]byte("\x00\x00\x01q\x00\x00\x00\x00\x03\x01k?"))
	failsWith(t, err, `queue.declare: table field "k" has unknown type 0x3f`)
}

func TestDeclarationsOutliveTheReadBuffer(t *testing.T) {
	sent := &QueueDeclare{Queue: "jobs", Arguments: Table{}.Append("k", Int32(1))}
	payload := splitFrames(t, sent.Append(nil, 1))[0].Payload
	received := parseMethod(t, payload)
	clear(payload)
	equal(t, received, Method(sent))
}

func knownIDs() []MethodID {
	var ids []MethodID
	for class := range MethodID(256) {
		for method := range MethodID(256) {
			if id := class<<16 | method; id.Known() {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

func parseMethod(t failer, payload []byte) Method {
	t.Helper()
	id, args, _ := SplitMethod(payload)
	m := NewMethod(id)
	if m == nil {
		t.Fatalf("no method in %q", payload)
	}
	succeeds(t, m.Parse(args))
	return m
}

// drawFields gives every field of the struct at target a random value that the wire can hold.
func drawFields(t *rapid.T, target any) {
	for field, value := range reflect.ValueOf(target).Elem().Fields() {
		switch value.Interface().(type) {
		case Table:
			value.SetBytes(drawTable(t, 1))
		case []byte:
			value.SetBytes(shortBytes.Draw(t, field.Name))
		case string:
			value.SetString(string(shortBytes.Draw(t, field.Name)))
		case bool:
			value.SetBool(rapid.Bool().Draw(t, field.Name))
		default:
			value.SetUint(rapid.Uint64Max(1<<field.Type.Bits()-1).Draw(t, field.Name))
		}
	}
}

var shortBytes = rapid.SliceOfN(rapid.Byte(), 0, maxShortStringBytes)
