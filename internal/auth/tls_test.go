package auth

import (
	"crypto/sha1"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/auth/authtest"
	"github.com/tidemark-broker/tidemark/internal/config"
)

func TestProtocolsAndCipherSuites(t *testing.T) {
	const suite12, suite13 = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "TLS_AES_256_GCM_SHA384"
	store := "ssl.keystore.key=" + authtest.SelfSigned(t, "a")
	for setting, want := range map[string]string{
		"ssl.protocol=TLS":                       "TLS 1.2 to TLS 1.3 [] 0 warnings",
		"ssl.enabled.protocols=TLSv1.3":          "TLS 1.3 to TLS 1.3 [] 0 warnings",
		"ssl.enabled.protocols=TLSv1.2,TLSv1.1":  "TLS 1.2 to TLS 1.2 [] 1 warnings",
		"ssl.cipher.suites=" + suite12 + ",NULL": "TLS 1.2 to TLS 1.2 [c02c] 1 warnings",
		"ssl.cipher.suites=" + suite13:           "TLS 1.3 to TLS 1.3 [] 1 warnings",
		"ssl.enabled.protocols=TLSv1":            "nothing usable",
		"ssl.enabled.protocols=TLS1.3":           "is unknown",
		"ssl.principal.mapping.rules=RULE:":      "ssl.principal.mapping.rules: rule 1",
		"ssl.keystore.type=PKCS11":               "none of JKS",
		"ssl.keystore.location=a":                "both as text and as a file",
		"ssl.truststore.location=" + t.TempDir(): "not a regular file",
	} {
		l, err := open(t, "SSL", store, setting)
		got := fmt.Sprint(err)
		if err == nil {
			c := l.TLS()
			got = fmt.Sprintf("%s to %s %x %d warnings", tls.VersionName(c.MinVersion), tls.VersionName(c.MaxVersion), c.CipherSuites, len(l.Warnings))
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gave %q, want %q", setting, got, want)
		}
	}
}

func identityOf(t testing.TB, text string) tls.Certificate {
	identities, err := loadKeyStore(config.Store{Text: config.Secret(text)})
	must(t, err)
	return identities[0]
}

func TestAClientChecksTheHost(t *testing.T) {
	named, bare := authtest.SelfSigned(t, "common", "host", "*.wild"), authtest.SelfSigned(t, "common")
	for _, test := range []struct{ shown, trusted, host, algorithm, mention string }{
		{named, named, "host", "https", ""},
		{named, named, "a.wild", "HTTPS", ""},
		{named, named, "common", "https", "not common"},
		{named, named, "127.0.0.1", "https", "127.0.0.1"},
		{named, named, "other", "", ""},
		{bare, bare, "common", "https", ""},
		{bare, bare, "other", "https", "not other"},
		{bare, named, "common", "", "unknown authority"},
	} {
		client, err := NewClient(map[string]string{
			"security.protocol": "SSL", "ssl.truststore.certificates": test.trusted, "ssl.endpoint.identification.algorithm": test.algorithm,
		})
		must(t, err)
		err = client.TLS(test.host).VerifyConnection(tls.ConnectionState{PeerCertificates: []*x509.Certificate{identityOf(t, test.shown).Leaf}})
		wantError(t, test.host+" by "+test.algorithm, err, test.mention)
	}
}

func TestARenewalMustLockNobodyOut(t *testing.T) {
	first := authtest.SelfSigned(t, "a", "one", "two")
	l, err := open(t, "SSL", "ssl.keystore.key="+first, "ssl.truststore.certificates="+first)
	must(t, err)
	check := func(next string, betweenNodes bool) error {
		settings := l.Settings.TLS
		settings.KeyStore.Text = config.Secret(next)
		renewal, err := l.Renew(settings)
		must(t, err)
		return renewal.Check(betweenNodes)
	}
	wider := authtest.SelfSigned(t, "a", "two", "one", "three")
	wantError(t, "more names", check(wider, false), "")
	wantError(t, "one that nodes don't trust", check(wider, true), "other nodes")
	wantError(t, "the same", check(first, true), "")
	wantError(t, "fewer names", check(authtest.SelfSigned(t, "a", "one"), false), `name "two"`)
	wantError(t, "another subject", check(authtest.SelfSigned(t, "b", "one", "two"), false), "ssl.allow.dn.changes")
}

func FuzzStores(f *testing.F) {
	text := authtest.SelfSigned(f, "a")
	encrypted := func(oid asn1.ObjectIdentifier, parameters any) []byte {
		raw, err := asn1.Marshal(parameters)
		must(f, err)
		der, err := asn1.Marshal(encryptedKey{pkix.AlgorithmIdentifier{Algorithm: oid, Parameters: asn1.RawValue{FullBytes: raw}}, make([]byte, 48)})
		must(f, err)
		return der
	}
	type derivation struct {
		Salt       []byte
		Iterations int
	}
	type algorithm struct {
		OID        asn1.ObjectIdentifier
		Parameters any
	}
	sized := func(b []byte) []byte { return append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b...) }
	tripleDES := encrypted(asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}, derivation{[]byte("salt"), 1})
	f.Add([]byte(text))
	f.Add(tripleDES)
	f.Add(encrypted(asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}, []algorithm{
		{asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}, derivation{[]byte("salt"), 1}},
		{asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 1, 2}, make([]byte, 16)},
	}))
	f.Add(slices.Concat([]byte(jksMagic+"\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x01\x00\x01a01234567"), sized(tripleDES),
		[]byte("\x00\x00\x00\x01\x00\x05X.509"), sized(identityOf(f, text).Leaf.Raw), make([]byte, sha1.Size)))
	f.Fuzz(func(t *testing.T, content []byte) {
		_, err := decryptPKCS8(content, secret)
		wantError(t, "a key under no known password", err, "key")
		for _, format := range []storeFormat{formatPEM, formatJKS} {
			if identities, err := parseKeyStore(content, format, config.Store{KeyPassword: secret}); err == nil && identities[0].Leaf == nil {
				t.Error("a key store loaded without a certificate")
			}
			_, _ = parseTrustStore(content, format, "")
		}
	})
}
