package daemon

import (
	"crypto/tls"
	"net/http"
	"os"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/test/brokertest"
)

var issue, trusting = brokertest.Issue, brokertest.Trusting

func connects(p *process, config *tls.Config, login amqp.Authentication) bool {
	conn, err := amqp.DialConfig("amqps://"+p.address("AMQPS"), amqp.Config{TLSClientConfig: config, SASL: []amqp.Authentication{login}})
	return err == nil && conn.Close() == nil
}

var guest = &amqp.PlainAuth{Username: "guest", Password: "guest"}

func TestSIGHUPReplacesCertificatesUnlessTheNewOnesAreBad(t *testing.T) {
	t.Parallel()
	old, certFile, keyFile := issue(t, "old")
	p := serve(t, "--amqps-listen=127.0.0.1:0", "--https-listen=127.0.0.1:0", "--tls-cert", certFile, "--tls-key", keyFile)
	expectServed := func(cert tls.Certificate) {
		t.Helper()
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: trusting(cert)}}
		if status, _ := get(t, client, "https://"+p.address("HTTPS")+"/healthz"); status != http.StatusOK || !connects(p, trusting(cert), guest) {
			t.Errorf("%s is not served", cert.Leaf.Subject)
		}
	}
	expectServed(old)
	early, err := amqp.DialTLS("amqps://"+p.address("AMQPS"), trusting(old))
	must(t, err)

	renewed, newCertFile, newKeyFile := issue(t, "renewed")
	must(t, os.Rename(newCertFile, certFile)) // the key does not match yet
	must(t, p.Process.Signal(syscall.SIGHUP))
	p.awaitOutput("the old certificates stay in use")
	expectServed(old)

	must(t, os.Rename(newKeyFile, keyFile))
	must(t, p.Process.Signal(syscall.SIGHUP))
	p.awaitOutput("CN=renewed")
	expectServed(renewed)
	must(t, early.Close())
}

func TestCertificateNamesTheUser(t *testing.T) {
	t.Parallel()
	server, certFile, keyFile := issue(t, "broker")
	ann, caFile, _ := issue(t, "ann")
	for from, user := range map[string]string{
		"distinguished-name": "EMAILADDRESS=ann@shop.test,CN=ann,O=Shop",

		"common-name": "ann", "dns": "ann.test", "email": "ann@shop.test", "uri": "spiffe://shop.test/ann",
	} {
		p := serve(t, "--amqps-listen=127.0.0.1:0", "--tls-cert", certFile, "--tls-key", keyFile, "--tls-client-ca", caFile,
			"--tls-client-auth=required", "--tls-login-from", from, "--default-user", user, "--default-pass=guest")
		if !connects(p, trusting(server, ann), &amqp.ExternalAuth{}) {
			t.Errorf("%s did not log %q in", from, user)
		}
	}
}

func TestClientCertificateModes(t *testing.T) {
	t.Parallel()
	server, certFile, keyFile := issue(t, "broker")
	known, caFile, _ := issue(t, "guest")
	stranger, _, _ := issue(t, "guest")
	for mode, withoutCertificate := range map[string]bool{"optional": true, "required": false} {
		p := serve(t, "--amqps-listen=127.0.0.1:0", "--tls-cert", certFile, "--tls-key", keyFile, "--tls-client-ca", caFile,
			"--tls-client-auth", mode, "--tls-login-from=common-name")
		external := &amqp.ExternalAuth{}
		got := [...]bool{
			connects(p, trusting(server, known), external), connects(p, trusting(server, stranger), external),
			connects(p, trusting(server), external), connects(p, trusting(server), guest),
		}
		if want := [...]bool{true, false, false, withoutCertificate}; got != want {
			t.Errorf("%s: the known certificate, a stranger's, none and a password gave %v, want %v", mode, got, want)
		}
	}
}
