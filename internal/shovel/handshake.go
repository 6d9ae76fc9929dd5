package shovel

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/proto"
)

func connectRemote(ctx context.Context, b *broker.Broker, a *address, name string, wake signal) (end, error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", a.hostPort)
	if err != nil {
		return nil, err
	}
	stream, err := secure(ctx, socket, a)
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	r := &remote{
		broker: b, socket: socket, stream: stream, timeout: a.timeout, output: []byte(proto.Header),
		wake: wake, wakeReader: make(signal, 1), wakeWriter: make(signal, 1),
		replies: make(chan proto.Method, 4), gone: make(chan struct{}),
	}
	r.running.Go(r.read)
	r.running.Go(r.write)
	if err := r.handshake(ctx, a, name); err != nil {
		r.hangUp()
		if refusal, ok := errors.AsType[*proto.Error](err); ok && a.password != "" {
			refusal.Reason = strings.ReplaceAll(refusal.Reason, a.password, "***") // a broker might quote the login
		}
		return nil, err
	}
	return r, nil
}

func secure(ctx context.Context, socket net.Conn, a *address) (net.Conn, error) {
	if !a.secure {
		return socket, nil
	}
	config, err := a.tlsConfig()
	if err != nil {
		return nil, err
	}
	stream := tls.Client(socket, config)
	return stream, stream.HandshakeContext(ctx)
}

func (r *remote) handshake(ctx context.Context, a *address, name string) error {
	start, err := await[*proto.ConnectionStart](ctx, r)
	if err != nil {
		return err
	}
	var capabilities proto.Table
	for _, capability := range []string{"publisher_confirms", "basic.nack", "consumer_cancel_notify", "connection.blocked", "authentication_failure_close"} {
		capabilities = capabilities.Append(capability, proto.Bool(true))
	}
	login := &proto.ConnectionStartOk{
		Mechanism: "PLAIN", Response: "\x00" + a.user + "\x00" + a.password, Locale: "en_US",
		ClientProperties: proto.Table(nil).Append("product", proto.String("Leveret")).
			Append("connection_name", proto.String("Shovel "+name)).Append("capabilities", proto.TableValue(capabilities)),
	}
	if a.external {
		login.Mechanism, login.Response = "EXTERNAL", ""
	}
	if !slices.Contains(strings.Fields(start.Mechanisms), login.Mechanism) {
		return fmt.Errorf("the broker does not offer the %s login", login.Mechanism)
	}
	tune, err := call[*proto.ConnectionTune](ctx, r, login)
	if err != nil {
		return err
	}
	if r.frameMax = agree(a.frameMax, int(tune.FrameMax)); r.frameMax < proto.MinFrameBytes {
		return fmt.Errorf("the broker's frame size of %d is below AMQP's minimum", r.frameMax)
	}
	seconds := min(a.heartbeatSeconds, agree(a.heartbeatSeconds, int(tune.Heartbeat)))
	r.locked(func() { r.heartbeat = time.Duration(seconds) * time.Second })
	r.send(&proto.ConnectionTuneOk{ChannelMax: uint16(agree(a.channelMax, int(tune.ChannelMax))), FrameMax: uint32(r.frameMax), Heartbeat: uint16(seconds)})
	if _, err := call[*proto.ConnectionOpenOk](ctx, r, &proto.ConnectionOpen{VirtualHost: a.vhost}); err != nil {
		return err
	}
	return r.openChannel(ctx)
}

// agree returns the lower of two limits, where 0 is none.
func agree(ours, theirs int) int { return min(cmp.Or(ours, theirs), cmp.Or(theirs, ours)) }
