package migrate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/leveretmq/leveret/internal/amqpclient"
	"github.com/leveretmq/leveret/proto"
)

// maxBodyBytes is the most that RabbitMQ can be set to accept.
const maxBodyBytes = 512 << 20

// unreachable is a failure to connect, which the vhost's other queues would meet too.
type unreachable struct{ error }

func (e *end) unreachable(cause error) error {
	if cause == nil {
		return nil
	}
	return unreachable{fmt.Errorf("connecting to the %s at %s: %w", e.role, e.amqp.Host, cause)}
}

// blame says at which broker an error, if there is one, arose.
func (e *end) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("at the %s: %w", e.role, err)
}

func (e *end) config(vhost string) amqpclient.Config {
	config := amqpclient.Config{
		VHost: vhost, User: e.amqp.User.Username(), Name: "leveretctl migrate",
		Heartbeat: stallTimeout, Timeout: stallTimeout, MaxBodyBytes: maxBodyBytes,
	}
	config.Password, _ = e.amqp.User.Password()
	port := "5672"
	if e.amqp.Scheme == "amqps" {
		port, config.TLS = "5671", e.api.TLS
	}
	config.Address = net.JoinHostPort(e.amqp.Hostname(), cmp.Or(e.amqp.Port(), port))
	return config
}

// use lends a new connection to work. Its end gives back what work has not acknowledged.
func (e *end) use(ctx context.Context, vhost string, work func(*amqpclient.Conn) error) error {
	conn, err := amqpclient.Dial(ctx, e.config(vhost))
	if err != nil {
		return e.unreachable(err)
	}
	err = work(conn)
	return cmp.Or(err, e.blame(conn.Close(ctx)))
}

// inspect returns a queue's counts, which unlike those of RabbitMQ's API are current.
func (e *end) inspect(ctx context.Context, conn *amqpclient.Conn, q queue) (state proto.QueueDeclareOk, err error) {
	err = conn.Call(ctx, &proto.QueueDeclare{Queue: q.Name, Passive: true}, &state)
	return state, e.blame(err)
}

// probe finds out whether AMQP can be reached, without adding a user.
func (e *end) probe(ctx context.Context, vhosts []string) error {
	if e.amqp.User == nil {
		return e.unreachable(e.greet(ctx))
	}
	for _, vhost := range vhosts {
		if err := e.use(ctx, vhost, func(*amqpclient.Conn) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

// greet opens a connection as far as the broker's first frame.
func (e *end) greet(ctx context.Context) error {
	config := e.config("")
	socket, err := config.Open(ctx, new(net.Dialer), func(socket *net.TCPConn) net.Conn { return socket })
	if err != nil {
		return err
	}
	defer socket.Close()
	_ = socket.SetDeadline(time.Now().Add(stallTimeout)) // if the socket is closed, Write says so
	if _, err := io.WriteString(socket, proto.Header); err != nil {
		return err
	}
	var frameType [1]byte
	if _, err := socket.Read(frameType[:]); err != nil || frameType[0] != byte(proto.FrameMethod) {
		return amqpclient.ErrNotAMQP
	}
	return nil
}
