package auth

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// storeFormat is told by a store's content: a .jks file is often PKCS12.
type storeFormat int

const (
	formatPEM storeFormat = iota
	formatJKS
	formatPKCS12
)

func readStore(store config.Store) ([]byte, storeFormat, error) {
	if !slices.Contains([]string{"", "JKS", "PKCS12", "PEM"}, store.Type) {
		return nil, 0, fmt.Errorf("its type %.40q is none of JKS, PKCS12 and PEM", store.Type)
	}
	if store.Text != "" {
		if store.Location != "" {
			return nil, 0, errors.New("the store is given both as text and as a file; keep one")
		}
		return []byte(store.Text), formatPEM, nil
	}
	const asn1Sequence = 0x30
	content, err := readFile(store.Location)
	switch {
	case err != nil:
		return nil, 0, err
	case bytes.HasPrefix(content, []byte(jksMagic)):
		return content, formatJKS, nil
	case bytes.HasPrefix(content, []byte(jceksMagic)):
		return nil, 0, errors.New("it is a JCEKS store; convert it with keytool -importkeystore -deststoretype PKCS12")
	case store.Type == "PEM" || bytes.Contains(content, []byte("-----BEGIN ")):
		return content, formatPEM, nil
	case len(content) > 0 && content[0] == asn1Sequence:
		return content, formatPKCS12, nil
	}
	return nil, 0, errors.New("it is no JKS, PKCS12 or PEM file")
}

func storeError(store config.Store, cause error) error {
	if store.Text != "" {
		return fmt.Errorf("%s: %w", store.Key, cause)
	}
	return fmt.Errorf("%s=%q: %w", store.Key, store.Location, cause)
}

// loadKeyStore gives the store's keys with their chains, all of them valid today.
func loadKeyStore(store config.Store) ([]tls.Certificate, error) {
	if !store.IsSet() {
		return nil, nil
	}
	content, format, err := readStore(store)
	var identities []tls.Certificate
	if err == nil {
		identities, err = parseKeyStore(content, format, store)
	}
	if err != nil {
		return nil, storeError(store, err)
	}
	return identities, nil
}

func parseKeyStore(content []byte, format storeFormat, store config.Store) ([]tls.Certificate, error) {
	var key crypto.Signer
	var certificates []*x509.Certificate
	var err error
	switch format {
	case formatJKS:
		return jksIdentities(content, store)
	case formatPKCS12:
		key, certificates, err = parsePKCS12(content, string(store.Password))
	case formatPEM:
		var blocks []pemBlock
		if blocks, err = parsePEM(string(content)); err == nil {
			key, err = pemKey(blocks, string(store.KeyPassword))
		}
		if err == nil {
			certificates, err = pemCertificates(blocks)
		}
	}
	if err != nil {
		return nil, err
	}
	identity, err := newIdentity(key, certificates)
	return []tls.Certificate{identity}, err
}

func jksIdentities(content []byte, store config.Store) (identities []tls.Certificate, err error) {
	entries, err := parseJKS(content, string(store.Password))
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.protectedKey == nil {
			continue
		}
		key, err := entry.key(string(cmp.Or(store.KeyPassword, store.Password)))
		if err != nil {
			return nil, err
		}
		identity, err := newIdentity(key, entry.chain)
		if err != nil {
			return nil, err
		}
		identities = append(identities, identity)
	}
	if len(identities) == 0 {
		return nil, errors.New("it holds no private key")
	}
	return identities, nil
}

func parsePKCS12(content []byte, password string) (crypto.Signer, []*x509.Certificate, error) {
	key, first, rest, err := pkcs12.DecodeChain(content, password)
	if err != nil {
		return nil, nil, explainPKCS12(err)
	}
	signer, err := asSigner(key, nil)
	return signer, slices.Insert(rest, 0, first), err
}

func explainPKCS12(err error) error {
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return errWrongStorePassword
	}
	return err
}

// splitChain picks out the key's certificate and its issuers, in that order.
func splitChain(key crypto.Signer, certificates []*x509.Certificate) (chain, others []*x509.Certificate) {
	others = slices.Clone(certificates)
	wanted := func(c *x509.Certificate) bool {
		public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(c.PublicKey)
	}
	for {
		i := slices.IndexFunc(others, wanted)
		if i < 0 {
			return chain, others
		}
		last := others[i]
		chain, others = append(chain, last), slices.Delete(others, i, i+1)
		wanted = func(c *x509.Certificate) bool {
			return bytes.Equal(c.RawSubject, last.RawIssuer) && !c.Equal(last)
		}
	}
}

func newIdentity(key crypto.Signer, certificates []*x509.Certificate) (tls.Certificate, error) {
	chain, _ := splitChain(key, certificates)
	if len(chain) == 0 {
		return tls.Certificate{}, errors.New("no certificate matches the private key")
	}
	identity := tls.Certificate{PrivateKey: key, Leaf: chain[0]}
	for _, certificate := range chain {
		identity.Certificate = append(identity.Certificate, certificate.Raw)
	}
	switch leaf, now := chain[0], time.Now(); {
	case now.After(leaf.NotAfter):
		return identity, fmt.Errorf("the certificate of %s expired at %s", distinguishedName(leaf.RawSubject), leaf.NotAfter.Format(time.RFC3339))
	case now.Before(leaf.NotBefore):
		return identity, fmt.Errorf("the certificate of %s is not valid until %s", distinguishedName(leaf.RawSubject), leaf.NotBefore.Format(time.RFC3339))
	}
	return identity, nil
}

// loadTrustStore gives nil, which stands for the system's roots, if there is no store.
func loadTrustStore(store config.Store) (*x509.CertPool, error) {
	if !store.IsSet() {
		return nil, nil
	}
	content, format, err := readStore(store)
	var trusted []*x509.Certificate
	if err == nil {
		trusted, err = parseTrustStore(content, format, string(store.Password))
	}
	if err == nil && len(trusted) == 0 {
		err = errors.New("it holds no certificate")
	}
	if err != nil {
		return nil, storeError(store, err)
	}
	pool := x509.NewCertPool()
	for _, certificate := range trusted {
		pool.AddCert(certificate)
	}
	return pool, nil
}

// parseTrustStore trusts what Java does: the trusted entries, and a private
// key's own certificate but not its issuers.
func parseTrustStore(content []byte, format storeFormat, password string) (trusted []*x509.Certificate, err error) {
	switch format {
	case formatJKS:
		entries, err := parseJKS(content, password)
		for _, entry := range entries {
			trusted = append(trusted, entry.chain[0])
		}
		return trusted, err
	case formatPKCS12:
		if trusted, err = pkcs12.DecodeTrustStore(content, password); err == nil {
			return trusted, nil
		}
		key, certificates, keyErr := parsePKCS12(content, password)
		if keyErr != nil {
			return nil, explainPKCS12(err)
		}
		chain, others := splitChain(key, certificates)
		return append(others, chain[:min(1, len(chain))]...), nil
	default:
		blocks, err := parsePEM(string(content))
		if err != nil {
			return nil, err
		}
		return pemCertificates(blocks)
	}
}
