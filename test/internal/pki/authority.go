// Package pki makes certificates and signed tokens for tests and benchmarks.
// It shares no code with the broker. It panics where only a bug could fail it.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Identity is a key and its certificate, which is good for loopback as client and as server.
type Identity struct{ tls.Certificate }

// NewAuthority returns an identity that can issue others.
func NewAuthority(name string) Identity {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	return issue(template, nil)
}

// Issue signs a certificate for a subject.
func (i Identity) Issue(subject pkix.Name) Identity {
	return issue(&x509.Certificate{Subject: subject, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}, &i)
}

func issue(template *x509.Certificate, authority *Identity) Identity {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(48*time.Hour)
	parent, signer := template, any(key)
	if authority != nil {
		parent, signer = authority.Leaf, authority.PrivateKey
	}
	der := must(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer))
	return Identity{tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}}
}

// CertificatePEM is the content of a PEM trust store.
func (i Identity) CertificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Leaf.Raw})
}

// KeyPEM is the private key, not encrypted.
func (i Identity) KeyPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(i.PrivateKey))})
}

// KeyStorePEM is the content of a PEM key store.
func (i Identity) KeyStorePEM() []byte { return append(i.KeyPEM(), i.CertificatePEM()...) }

// Client trusts this authority, and shows its own identity, if it has one, whoever the server asks for.
func (i Identity) Client(own *Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	config.RootCAs.AddCert(i.Leaf)
	if own != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own.Certificate, nil }
	}
	return config
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
