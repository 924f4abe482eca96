package auth

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
)

// AnonymousTLS is for reaching this listener, here or on another node, without
// showing a certificate. It is nil on a listener without TLS.
//
// A listener that asks for no certificates seldom has a trust store, so the
// node's own chain is trusted too.
func (l *Listener) AnonymousTLS(host string) *tls.Config {
	m := l.tls.Load()
	if m == nil {
		return nil
	}
	c := m.client(host)
	c.Certificates = nil
	byTrustStore := c.VerifyConnection
	c.VerifyConnection = func(state tls.ConnectionState) error {
		err := byTrustStore(state)
		if err == nil || len(state.PeerCertificates) == 0 {
			return err
		}
		own := material{settings: m.settings, base: m.base, trusted: x509.NewCertPool()}
		for _, identity := range m.base.Certificates {
			if identity.Leaf.Equal(state.PeerCertificates[0]) {
				return nil
			}
			chain, _ := x509.ParseCertificates(bytes.Join(identity.Certificate, nil)) // what does not parse is not trusted
			for _, certificate := range chain {
				own.trusted.AddCert(certificate)
			}
		}
		if own.client(host).VerifyConnection(state) == nil {
			return nil
		}
		return err
	}
	return c
}
