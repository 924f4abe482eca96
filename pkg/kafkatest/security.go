package kafkatest

import (
	"crypto/tls"
	"crypto/x509"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/devcluster"
)

// TLS makes the brokers serve TLS, with a certificate made for this cluster.
func TLS() Option {
	return func(p *plan) error { p.TLS = true; return nil }
}

// User adds a user who can log in by PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512.
// Once there is one, every client must log in. ACLs come from a Seed.
func User(name, password string) Option {
	return func(p *plan) error {
		p.Seed.Users = append(p.Seed.Users, devcluster.User{Name: name, Password: password})
		return nil
	}
}

// TLSConfig gives a client's configuration that trusts the brokers, or nil without the TLS option.
func (c *Cluster) TLSConfig() *tls.Config {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(c.dev.Certificate()) {
		return nil
	}
	return &tls.Config{RootCAs: roots, ServerName: "localhost", MinVersion: tls.VersionTLS12}
}

// CertificatePEM gives the certificate to trust, for clients that take no
// tls.Config, or nil without the TLS option.
func (c *Cluster) CertificatePEM() []byte { return slices.Clone(c.dev.Certificate()) }
