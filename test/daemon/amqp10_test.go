package daemon

import (
	"crypto/tls"
	"testing"

	wire "github.com/leveretmq/leveret/proto/amqp10"
	"github.com/leveretmq/leveret/test/amqp10/peer"
	"github.com/leveretmq/leveret/test/brokertest"
)

func TestACertificateLogsInOverAMQP10(t *testing.T) {
	t.Parallel()
	server, certFile, keyFile := issue(t, "broker")
	ann, caFile, _ := issue(t, "ann")
	p := serve(t, "--amqps-listen=127.0.0.1:0", "--tls-cert", certFile, "--tls-key", keyFile, "--tls-client-ca", caFile,
		"--tls-client-auth=required", "--tls-login-from=common-name", "--default-user=ann", "--default-pass=secret")
	conn, err := tls.Dial("tcp", p.address("AMQPS"), trusting(server, ann))
	must(t, err)
	client := peer.New(t, conn)
	brokertest.Equal(t, client.LogIn("EXTERNAL", ""), "sasl-outcome 0")
	client.Open(wire.OpenFrame{})
	client.Begin()
	client.To(0, "q")
	client.Write(client.Transfers(0, false, peer.Message(wire.Properties{wire.UserID: wire.Binary([]byte("ann"))}, "hello")))
	client.ExpectAccepted()
}
