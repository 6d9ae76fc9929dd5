package brokertest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"testing"
	"time"
)

// Issue makes a self-signed certificate, which is thus its own authority, and its files.
func Issue(t testing.TB, name string) (pair tls.Certificate, certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	Must(t, err)
	email := pkix.AttributeTypeAndValue{Type: []int{1, 2, 840, 113549, 1, 9, 1}, Value: name + "@shop.test"}
	subject := pkix.Name{CommonName: name, Organization: []string{"Shop"}, ExtraNames: []pkix.AttributeTypeAndValue{email}}
	template := &x509.Certificate{
		Subject: subject, NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{name + ".test"},
		EmailAddresses: []string{name + "@shop.test"}, URIs: []*url.URL{{Scheme: "spiffe", Host: "shop.test", Path: "/" + name}},
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	Must(t, err)
	certFile = WriteFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
	keyFile = WriteFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	pair, err = tls.LoadX509KeyPair(certFile, keyFile)
	Must(t, err)
	return pair, certFile, keyFile
}

// Trusting returns the settings of a client that trusts one server, and may have a certificate of its own.
func Trusting(server tls.Certificate, own ...tls.Certificate) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: own}
	config.RootCAs.AddCert(server.Leaf)
	return config
}
