package auth

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// material is the loaded form of one set of TLS settings. It never changes.
type material struct {
	settings config.TLS
	// base holds what both ends share: identities, versions and cipher suites.
	base     *tls.Config
	trusted  *x509.CertPool // nil for the system's roots
	server   *tls.Config
	warnings []string
}

func loadMaterial(settings config.TLS) (*material, error) {
	// Full records from the first byte on, as most connections are for bulk.
	m := &material{settings: settings, base: &tls.Config{DynamicRecordSizingDisabled: true, SessionTicketsDisabled: true}}
	err := m.chooseProtocols()
	if err == nil {
		m.base.Certificates, err = loadKeyStore(settings.KeyStore)
	}
	if err == nil {
		m.trusted, err = loadTrustStore(settings.TrustStore)
	}
	if err != nil {
		return nil, err
	}
	m.server = m.base.Clone()
	m.server.ClientCAs = m.trusted
	m.server.ClientAuth = map[string]tls.ClientAuthType{
		"required": tls.RequireAndVerifyClientCert, "requested": tls.VerifyClientCertIfGiven,
	}[settings.ClientAuth]
	return m, nil
}

func (m *material) chooseProtocols() error {
	has12, has13 := len(m.settings.Protocols) == 0, len(m.settings.Protocols) == 0
	for _, name := range m.settings.Protocols {
		switch name {
		case "TLSv1.2":
			has12 = true
		case "TLSv1.3":
			has13 = true
		case "TLSv1", "TLSv1.1", "SSLv3", "SSLv2Hello":
			m.warnings = append(m.warnings, "ssl.enabled.protocols: "+name+" is unsafe, and is left out")
		default:
			return fmt.Errorf("ssl.enabled.protocols: %.40q is unknown; choose from TLSv1.2 and TLSv1.3", name)
		}
	}
	if len(m.settings.CipherSuites) > 0 {
		suits13 := m.chooseSuites()
		has12, has13 = has12 && len(m.base.CipherSuites) > 0, has13 && suits13
	}
	m.base.MinVersion, m.base.MaxVersion = tls.VersionTLS12, tls.VersionTLS13
	switch {
	case !has12 && !has13:
		return errors.New("ssl.enabled.protocols and ssl.cipher.suites leave nothing usable; allow TLSv1.2 or TLSv1.3 with an ECDHE or TLS 1.3 suite")
	case !has12:
		m.base.MinVersion = tls.VersionTLS13
	case !has13:
		m.base.MaxVersion = tls.VersionTLS12
	}
	return nil
}

// chooseSuites reports whether any suite of TLS 1.3 is named. Go offers no choice among those.
func (m *material) chooseSuites() (has13 bool) {
	known, named13 := slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()), 0
	for _, name := range m.settings.CipherSuites {
		switch i := slices.IndexFunc(known, func(suite *tls.CipherSuite) bool { return suite.Name == name }); {
		case i < 0 || strings.Contains(name, "RC4") || strings.Contains(name, "3DES"):
			m.warnings = append(m.warnings, fmt.Sprintf("ssl.cipher.suites: %.80q is not supported, and is left out", name))
		case slices.Contains(known[i].SupportedVersions, tls.VersionTLS13):
			named13++
		default:
			m.base.CipherSuites = append(m.base.CipherSuites, known[i].ID)
		}
	}
	const all13 = 3
	if named13 > 0 && named13 < all13 {
		m.warnings = append(m.warnings, "ssl.cipher.suites names some suites of TLS 1.3, which turns on all three: AES-128-GCM, AES-256-GCM and ChaCha20")
	}
	return named13 > 0
}

// client is for a connection to one host.
func (m *material) client(host string) *tls.Config {
	c := m.base.Clone()
	c.ServerName = host
	// Go's own check can neither leave out the name nor find it where Java does.
	c.InsecureSkipVerify = true
	c.VerifyConnection = func(state tls.ConnectionState) error {
		if err := m.verify(state.PeerCertificates, x509.ExtKeyUsageServerAuth); err != nil || !m.settings.ChecksHost {
			return err
		}
		return verifyHost(state.PeerCertificates[0], host)
	}
	return c
}

func (m *material) verify(chain []*x509.Certificate, usage x509.ExtKeyUsage) error {
	if len(chain) == 0 {
		return errors.New("the other side showed no certificate")
	}
	options := x509.VerifyOptions{Roots: m.trusted, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, issuer := range chain[1:] {
		options.Intermediates.AddCert(issuer)
	}
	_, err := chain[0].Verify(options)
	return err
}

// verifyHost falls back on the common name of a certificate without DNS names, as Java does.
func verifyHost(leaf *x509.Certificate, host string) error {
	if len(leaf.DNSNames) == 0 && net.ParseIP(host) == nil {
		leaf = &x509.Certificate{DNSNames: []string{leaf.Subject.CommonName}}
	}
	if err := leaf.VerifyHostname(host); err != nil {
		return fmt.Errorf("%w; add the host to the certificate, or leave ssl.endpoint.identification.algorithm empty", err)
	}
	return nil
}

// trustsItself checks the node's certificate as a node with the same settings would.
func (m *material) trustsItself(usage x509.ExtKeyUsage) error {
	chain, err := x509.ParseCertificates(bytes.Join(m.base.Certificates[0].Certificate, nil))
	if err != nil {
		return err
	}
	return m.verify(chain, usage)
}

// checkSuccessor refuses material that would lock out those whom m lets in.
func (m *material) checkSuccessor(next *material, betweenNodes bool) error {
	before, after := m.base.Certificates[0].Leaf, next.base.Certificates[0].Leaf
	if was, is := distinguishedName(before.RawSubject), distinguishedName(after.RawSubject); !strings.EqualFold(was, is) && !m.settings.AllowDNChanges {
		return fmt.Errorf("the certificate is for %s and the present one for %s; ssl.allow.dn.changes permits that", is, was)
	}
	for _, name := range hostNames(before) {
		if !slices.Contains(hostNames(after), name) && !m.settings.AllowSANChanges {
			return fmt.Errorf("the certificate lacks the present one's name %q; ssl.allow.san.changes permits that", name)
		}
	}
	usages := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if m.server.ClientAuth != tls.NoClientCert {
		usages = append(usages, x509.ExtKeyUsageClientAuth)
	}
	for _, usage := range usages {
		// Nodes that each trust only the others' certificates can't be checked from here.
		if err := next.trustsItself(usage); betweenNodes && err != nil && !isUnknownAuthority(m.trustsItself(usage)) {
			return fmt.Errorf("other nodes with this trust store would refuse the certificate: %w", err)
		}
	}
	return nil
}

func isUnknownAuthority(err error) bool {
	_, is := errors.AsType[x509.UnknownAuthorityError](err)
	return is
}

func hostNames(certificate *x509.Certificate) []string {
	names := slices.Clone(certificate.DNSNames)
	for _, ip := range certificate.IPAddresses {
		names = append(names, ip.String())
	}
	return names
}
