package shovel

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret"
	"github.com/leveretmq/leveret/internal/ctl/management"
	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/ctl/ctltest"
)

// writeCertificate makes one that is its own authority, and serves both for 127.0.0.1 and for the user "app".
func writeCertificate(t *testing.T) (cert, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	brokertest.Must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "app"}, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		brokertest.Must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	cert = write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, public, private)))
	key = write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
	return cert, key
}

func TestTLSIsVerifiedAndCanLogIn(t *testing.T) {
	t.Parallel()
	cert, key := writeCertificate(t)
	other := must(leveret.Start(leveret.Config{
		AMQPSListen: []string{"127.0.0.1:0"}, TLSCert: cert, TLSKey: key, TLSClientCA: cert, TLSClientAuth: "optional",
		TLSLoginFrom: "common-name", DefaultUser: "app", DefaultPass: password,
	}))
	t.Cleanup(func() { brokertest.Must(t, other.Close()) })
	address := other.Addresses(leveret.AMQPS)[0]
	byPassword := "amqps://app:" + password + "@" + address

	h := startHost(t)
	fill(t, h.ch, 100, 10_000)
	h.put("app", keys{"dest-uri": byPassword})
	h.awaitState("terminated", "unknown authority")
	h.put("", keys{"dest-uri": "amqps://" + address + "?auth_mechanism=external&cacertfile=" + cert + "&certfile=" + cert + "&keyfile=" + key})
	brokertest.Eventually(t, "the messages have left", func() bool { return h.count("from") == 0 })
	declare(h.ch, "to", nil)
	h.put("app", keys{"src-uri": byPassword + "?verify=verify_none", "src-queue": "to"})
	expectInOrder(t, consume(h.ch, "to"), 0, 100)
}

func TestMessagesGoToASecondBrokerAndBackOverTLS(t *testing.T) {
	t.Parallel()
	const count = 500
	cert, key := writeCertificate(t)
	near, far := brokertest.Start(t), brokertest.Start(t, "--amqps-listen", "127.0.0.1:0", "--tls-cert", cert, "--tls-key", key)
	var overview management.Overview
	brokertest.Must(t, json.Unmarshal([]byte(request(t, http.MethodGet, far.HTTPURL+"/api/overview", nil, http.StatusOK)), &overview))
	var uri string
	for _, l := range overview.Listeners {
		if l.Protocol == "amqp/ssl" {
			uri = fmt.Sprintf("amqps://guest:guest@127.0.0.1:%d?cacertfile=%s", l.Port, cert)
		}
	}
	ctl := ctltest.Local(t, near)
	set := func(name string, changes keys) {
		ctl.Run("set_parameter", "shovel", name, string(parameter("", changes).Value))
	}
	fill(t, near.Channel(), count, 20_000)
	declare(near.Channel(), "to", nil)

	set("out", keys{"dest-uri": uri + "&server_name_indication=other.invalid", "dest-queue": "stopover"})
	brokertest.Eventually(t, "the wrong name is refused", func() bool { return strings.Contains(ctl.Run("shovel_status"), "other.invalid") })
	set("out", keys{"dest-uri": uri, "dest-queue": "stopover"})
	set("back", keys{"src-uri": uri, "src-queue": "stopover"})
	expectInOrder(t, consume(near.Channel(), "to"), 0, count)
	ctl.Await("back\trunning\t500\nout\trunning\t500\n", "-s", "shovel_status", "name", "state", "forwarded")
	ctltest.Local(t, far).Await("true\ntrue\n", "-s", "list_connections", "ssl")
}
