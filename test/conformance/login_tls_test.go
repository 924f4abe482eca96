package conformance

import (
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/pki"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

func (f *fortress) testCertificates(t *testing.T) {
	as := func(subject pkix.Name) rawclient.Access {
		return rawclient.Access{TLS: f.authority.Client(new(f.authority.Issue(subject)))}
	}
	attribute := func(value string, oid ...int) pkix.AttributeTypeAndValue {
		return pkix.AttributeTypeAndValue{Type: asn1.ObjectIdentifier(oid), Value: value}
	}
	odd := pkix.Name{ExtraNames: []pkix.AttributeTypeAndValue{
		attribute(` Müller, "A+B" <x=#1>;\ `, 2, 5, 4, 3), attribute("DE", 2, 5, 4, 6), attribute("org", 0, 9, 2342, 19200300, 100, 1, 25),
		attribute("u1", 0, 9, 2342, 19200300, 100, 1, 1), attribute("42", 2, 5, 4, 5), attribute("a@b", 1, 2, 840, 113549, 1, 9, 1),
	}}
	f.wantPrincipal(f.enter(t, "MUTUAL", as(odd)), `User:1.2.840.113549.1.9.1=#0c03614062,2.5.4.5=#13023432,UID=u1,DC=org,C=DE,CN=\ Müller\, \"A\+B\" \<x\=\#1\>\;\\\ `)
	f.wantPrincipal(f.enter(t, "MUTUAL", as(pkix.Name{CommonName: "x", OrganizationalUnit: []string{"b", "a"}})), "User:CN=x,OU=a+OU=b")
	f.wantPrincipal(f.enter(t, "MAPPED", as(pkix.Name{CommonName: "Orders", OrganizationalUnit: []string{"apps"}})), "User:orders_app")
	f.wantPrincipal(f.enter(t, "MAPPED", as(pkix.Name{CommonName: "x", OrganizationalUnit: []string{"a/b"}, Organization: []string{"y"}})), "User:X@Y")
	f.wantPrincipal(f.enter(t, "OPTIONAL", rawclient.Access{TLS: f.authority.Client(nil)}), "User:ANONYMOUS")
	older := as(pkix.Name{CommonName: "x"})
	older.TLS.MaxVersion = tls.VersionTLS12
	f.wantPrincipal(f.enter(t, "OPTIONAL", older), "User:CN=x")

	foreign := rawclient.Access{TLS: f.authority.Client(new(pki.NewAuthority("authority").Issue(pkix.Name{CommonName: "x"})))}
	for what, err := range map[string]error{
		"no certificate":                       f.try("MUTUAL", rawclient.Access{TLS: f.authority.Client(nil)}),
		"a foreign certificate":                f.try("MUTUAL", foreign),
		"a foreign one where none is needed":   f.try("OPTIONAL", foreign),
		"a subject that no rule matches":       f.try("MAPPED", as(pkix.Name{CommonName: "x"})),
		"a client that does not speak TLS":     f.try("OPTIONAL", rawclient.Access{}),
		"a certificate in place of a SASL one": f.try("BOTH", as(pkix.Name{CommonName: "both"})),
	} {
		if err == nil {
			t.Errorf("%s got in", what)
		}
	}
}

func (f *fortress) testReplacingStores(t *testing.T) {
	const key = "listener.name.optional.ssl.keystore.location="
	c, access := connectTo(t, f.Addr), rawclient.Access{TLS: f.authority.Client(nil)}
	self := configResource{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprint(f.ID)}
	open := f.enter(t, "OPTIONAL", access)
	awaitServed := func(want pki.Identity) {
		t.Helper()
		eventually(t, "the certificate to be served", func() error {
			conn, err := tls.Dial("tcp", f.addrs["OPTIONAL"], access.TLS)
			if err != nil {
				return err
			}
			defer conn.Close()
			if got := conn.ConnectionState().PeerCertificates[0]; !got.Equal(want.Leaf) {
				return fmt.Errorf("got number %v", got.SerialNumber)
			}
			return nil
		})
	}
	var current pki.Identity
	var path string
	for range 2 { // the second time the setting stays as it is
		current = f.authority.Issue(pkix.Name{CommonName: "broker"})
		path = f.file(t, "renewed.pem", current.KeyStorePEM())
		c.edit(self, key+path)
		awaitServed(current)
	}

	for _, bad := range []string{
		path + ".missing", f.file(t, "garbage.pem", []byte("garbage")), f.file(t, "keyless.pem", current.CertificatePEM()),
		f.file(t, "stranger.pem", f.authority.Issue(pkix.Name{CommonName: "stranger"}).KeyStorePEM()),
	} {
		c.wantVerdict(edits(self, "log.roll.ms=600000", key+bad), invalidRequest)
	}
	c.wantVerdict(edits(self, "ssl.keystore.location="+path), invalidRequest)
	c.wantVerdict(edits(configResource{ResourceType: kmsg.ConfigResourceTypeBroker}, key+path), invalidRequest)
	c.awaitOwnSettings(self, settingValues{strings.TrimSuffix(key, "="): path})
	awaitServed(current)
	call(open, 4, noTopics())
}

func (f *fortress) testSecrets(t *testing.T) {
	described := call(connectTo(t, f.Addr), 4, &kmsg.DescribeConfigsRequest{
		IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprint(f.ID)}},
	})
	answer := string(described.AppendTo(nil))
	wantEqual(t, "the JAAS setting is listed", strings.Contains(answer, "listener.name.brief.plain.sasl.jaas.config"), true)
	wantEqual(t, "the password is described", strings.Contains(answer, loginPassword), false)
	wantEqual(t, "the password is logged", strings.Contains(f.Output(), loginPassword), false)
	token := f.issuer.Token("alice", nil)
	if !differs(t, difference[bool]{kafka: true, because: "A refused token is not logged."}) {
		wantEqual(t, "a token is logged", strings.Contains(f.Output(), strings.Split(token, ".")[0]), false)
	}
}
