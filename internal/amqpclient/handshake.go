package amqpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/proto"
)

// Tuning is what a client and a broker have agreed on, and what the broker has said of itself.
type Tuning struct {
	FrameBytes  int
	Heartbeat   time.Duration
	ClusterName string
}

var capabilities = func() (table proto.Table) {
	for _, name := range []string{"publisher_confirms", "basic.nack", "consumer_cancel_notify", "connection.blocked", "authentication_failure_close"} {
		table = table.Append(name, proto.Bool(true))
	}
	return table
}()

// Handshake logs in and opens the channel. The transport has queued proto.Header, and nothing else.
func Handshake(t Transport, c *Config) (Tuning, error) {
	var start proto.ConnectionStart
	if err := Await(t, &start); errors.Is(err, context.DeadlineExceeded) {
		return Tuning{}, fmt.Errorf("the peer took the connection and said nothing, as a port that is not for AMQP may: %w", err)
	} else if err != nil {
		return Tuning{}, withoutPassword(err, c.Password)
	}
	name, _ := start.ServerProperties.Get("cluster_name")
	clusterName, _ := name.Text()
	tune, err := login(t, c, start.Mechanisms)
	if err != nil {
		return Tuning{}, withoutPassword(err, c.Password)
	}
	frameBytes := lowerLimit(cmp.Or(c.FrameBytes, MaxFrameBytes), int(tune.FrameMax))
	if frameBytes < proto.MinFrameBytes {
		return Tuning{}, fmt.Errorf("the broker's frame size of %d is below AMQP's minimum", frameBytes)
	}
	seconds := int(c.Heartbeat / time.Second)
	if seconds > 0 {
		seconds = lowerLimit(seconds, int(tune.Heartbeat))
	}
	channelMax := lowerLimit(c.ChannelMax, int(tune.ChannelMax))
	t.Send(&proto.ConnectionTuneOk{ChannelMax: uint16(channelMax), FrameMax: uint32(frameBytes), Heartbeat: uint16(seconds)})
	if err := Call(t, &proto.ConnectionOpen{VirtualHost: c.VHost}, &proto.ConnectionOpenOk{}); err != nil {
		return Tuning{}, withoutPassword(err, c.Password)
	}
	return Tuning{frameBytes, time.Duration(seconds) * time.Second, clusterName}, OpenChannel(t)
}

func login(t Transport, c *Config, mechanisms string) (tune proto.ConnectionTune, err error) {
	properties := proto.Table(nil).Append("product", proto.String(cmp.Or(c.Product, "Leveret"))).Append("capabilities", proto.TableValue(capabilities))
	if c.Name != "" {
		properties = properties.Append("connection_name", proto.String(c.Name))
	}
	request := &proto.ConnectionStartOk{ClientProperties: properties, Mechanism: "PLAIN", Response: "\x00" + c.User + "\x00" + c.Password, Locale: "en_US"}
	if c.External {
		request.Mechanism, request.Response = "EXTERNAL", ""
	}
	if !slices.Contains(strings.Fields(mechanisms), request.Mechanism) {
		return tune, fmt.Errorf("the broker does not offer the %s login", request.Mechanism)
	}
	err = Call(t, request, &tune)
	return tune, err
}

// withoutPassword guards against a broker that quotes the login in its refusal.
func withoutPassword(err error, password string) error {
	if refusal, ok := errors.AsType[*proto.Error](err); ok && password != "" {
		return &proto.Error{Code: refusal.Code, Reason: strings.ReplaceAll(refusal.Reason, password, "***")}
	}
	return err
}

// lowerLimit returns the lower of two limits, where 0 is none.
func lowerLimit(ours, theirs int) int { return min(cmp.Or(ours, theirs), cmp.Or(theirs, ours)) }
