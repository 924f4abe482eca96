package devcluster

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"hash"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/auth"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	// ownPrincipal is whoever is on the network in memory. No login can give it,
	// since those all give a User.
	ownPrincipal = "Tidemark:cluster"

	authorizerKey = "authorizer.class.name"
	superUsersKey = "super.users"
)

// protocol also names the listener for clients.
func (o *Options) protocol() config.Protocol {
	switch hasUsers := len(o.Seed.Users) > 0; {
	case hasUsers && o.TLS:
		return config.SASLSSL
	case hasUsers:
		return config.SASLPlaintext
	case o.TLS:
		return config.SSL
	}
	return config.Plaintext
}

// securityDefaults are the settings that the users, the ACLs and the certificate call for.
func (c *Cluster) securityDefaults() (settings []string) {
	seed := &c.options.Seed
	if c.options.TLS {
		settings = append(settings, "ssl.keystore.type=PEM", "ssl.keystore.key="+string(c.key), "ssl.keystore.certificate.chain="+string(c.certificate))
	}
	if len(seed.Users) > 0 {
		var entry strings.Builder
		for _, u := range seed.Users {
			fmt.Fprintf(&entry, " %s=%s", auth.QuoteJAAS("user_"+u.Name), auth.QuoteJAAS(u.Password))
		}
		settings = append(settings, "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
			fmt.Sprintf("listener.name.%s.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required%s;",
				strings.ToLower(c.options.protocol().String()), &entry))
	}
	if len(seed.acls) > 0 {
		settings = append(settings, authorizerKey+"=org.apache.kafka.metadata.authorizer.StandardAuthorizer")
	}
	return settings
}

// withOwnSuperUser adds the cluster to the super users, if the settings have an authorizer.
func withOwnSuperUser(settings []string) []string {
	last := map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		last[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	if last[authorizerKey] == "" {
		return settings
	}
	return append(settings, superUsersKey+"="+strings.TrimPrefix(last[superUsersKey]+";"+ownPrincipal, ";"))
}

// Certificate is what clients must trust, as PEM. It is nil without TLS.
func (c *Cluster) Certificate() []byte { return c.certificate }

// newCertificate makes a self-signed certificate for this machine, and its key, as PEM.
func newCertificate() (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Tidemark development cluster"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true, IsCA: true,
	}
	if certificate, err = x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private); err != nil {
		return nil, nil, err
	}
	if key, err = x509.MarshalPKCS8PrivateKey(private); err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), nil
}

// applyAccess stores the seed's SCRAM credentials and ACLs. PLAIN goes by the settings.
func (c *Cluster) applyAccess(ctx context.Context) error {
	for _, u := range c.options.Seed.Users {
		for name, digest := range map[string]func() hash.Hash{"SCRAM-SHA-256": sha256.New, "SCRAM-SHA-512": sha512.New} {
			if err := c.storeCredential(ctx, u, auth.ScramByName(name), digest); err != nil {
				return u.origin.errorf("user %q: %w", u.Name, err)
			}
		}
	}
	for _, rule := range c.options.Seed.acls {
		response, err := ask[*kmsg.CreateACLsResponse](ctx, c.anyBroker(), &kmsg.CreateACLsRequest{Version: 3, Creations: rule.creations})
		for i := 0; err == nil && i < len(response.Results); i++ {
			err = kafka.ErrorFromWire(response.Results[i].ErrorCode, response.Results[i].ErrorMessage)
		}
		if err != nil {
			return rule.origin.errorf("create the ACL: %w", err)
		}
	}
	return nil
}

func (c *Cluster) storeCredential(ctx context.Context, u User, mechanism auth.Scram, digest func() hash.Hash) error {
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(digest, u.Password, salt, auth.MinScramIterations, digest().Size())
	if err != nil {
		return err
	}
	response, err := ask[*kmsg.AlterUserSCRAMCredentialsResponse](ctx, c.anyBroker(), &kmsg.AlterUserSCRAMCredentialsRequest{
		Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: u.Name, Mechanism: int8(mechanism), Iterations: auth.MinScramIterations, Salt: salt, SaltedPassword: salted},
		},
	})
	if err != nil {
		return err
	}
	return kafka.ErrorFromWire(response.Results[0].ErrorCode, response.Results[0].ErrorMessage)
}
