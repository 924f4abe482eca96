//go:build clients

package compat

import (
	"crypto/x509/pkix"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
	"github.com/tidemark-broker/tidemark/test/internal/pki"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// keep is a cluster with mutual TLS, SASL and ACLs on every listener. Its nodes' logins last two seconds.
type keep struct {
	*fleet
	authority pki.Identity
	keyStore  string
}

func startKeep(t *testing.T, layout cluster.Layout, mechanism string) *keep {
	t.Helper()
	dir, tokens := t.TempDir(), httptest.NewServer(pki.NewIssuer())
	t.Cleanup(tokens.Close)
	k := &keep{authority: pki.NewAuthority("authority"), keyStore: filepath.Join(dir, "node.pem")}
	k.renew(t)
	must(t, "writing the trust store", os.WriteFile(filepath.Join(dir, "ca.pem"), k.authority.CertificatePEM(), 0o600))
	settings := map[string]string{
		"listener.security.protocol.map":       "PLAINTEXT:SASL_SSL,CONTROLLER:SASL_SSL",
		"authorizer.class.name":                "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                          "User:node;User:alice",
		"ssl.keystore.type":                    "PEM",
		"ssl.keystore.location":                k.keyStore,
		"ssl.truststore.type":                  "PEM",
		"ssl.truststore.location":              filepath.Join(dir, "ca.pem"),
		"sasl.enabled.mechanisms":              "PLAIN," + mechanism,
		"sasl.mechanism.inter.broker.protocol": mechanism,
		"sasl.mechanism.controller.protocol":   mechanism,
	}
	entry := `scram.ScramLoginModule required username="node" password="node-secret";`
	if mechanism == "OAUTHBEARER" {
		entry = `oauthbearer.OAuthBearerLoginModule required clientId="node" clientSecret="` + pki.ClientSecret + `";`
		maps.Copy(settings, map[string]string{
			"sasl.oauthbearer.jwks.endpoint.url": tokens.URL + "/keys", "sasl.oauthbearer.token.endpoint.url": tokens.URL + "/token",
			"sasl.oauthbearer.expected.issuer": pki.IssuerName, "sasl.oauthbearer.expected.audience": pki.Audience,
		})
	} else {
		settings["tidemark.scram.users"] = mechanism + "=[name=node,password=node-secret]"
	}
	for _, listener := range []string{"listener.name.plaintext.", "listener.name.controller."} {
		settings[listener+"ssl.client.auth"] = "required"
		settings[listener+"plain.sasl.jaas.config"] = securityClasses + `plain.PlainLoginModule required user_alice="` + alicesPassword + `";`
		settings[listener+strings.ToLower(mechanism)+".sasl.jaas.config"] = securityClasses + entry
		settings[listener+strings.ToLower(mechanism)+".connections.max.reauth.ms"] = "2000"
	}
	k.fleet = startSecuredFleet(t, layout, settings, rawclient.Access{
		TLS:  k.authority.Client(new(k.authority.Issue(pkix.Name{CommonName: "client"}))),
		SASL: plain.Auth{User: "alice", Pass: alicesPassword}.AsMechanism(),
	})
	return k
}

// renew writes another key and certificate into the nodes' key store.
func (k *keep) renew(t *testing.T) pki.Identity {
	identity := k.authority.Issue(pkix.Name{CommonName: "node"})
	must(t, "writing the key store", os.WriteFile(k.keyStore, identity.KeyStorePEM(), 0o600))
	return identity
}

func TestSecuredClusterLosesNothingToFaults(t *testing.T) {
	for layout, mechanism := range map[cluster.Layout]string{cluster.Combined: "SCRAM-SHA-512", cluster.Separate: "OAUTHBEARER"} {
		t.Run(fmt.Sprint(layout, " by ", mechanism), func(t *testing.T) {
			f := startKeep(t, layout, mechanism).fleet
			o := ordeal{fleet: f, traffic: startTraffic(f), member: joinGroup(f, "settled")}
			o.inflict(fault{"kill", (*cluster.Node).Kill, (*cluster.Node).Restart}, f.Nodes)
			o.inflict(fault{"wipe", (*cluster.Node).Wipe, (*cluster.Node).Restart}, o.sample())
			o.killAll()
			o.traffic.finish()
			f.awaitFullISRs()
			f.awaitIdenticalLogs()
		})
	}
}

func TestSecuredClusterReplacesCertificatesUnderLoad(t *testing.T) {
	k := startKeep(t, cluster.Combined, "SCRAM-SHA-256")
	load := startTraffic(k.fleet)
	for range 3 {
		identity := k.renew(t)
		for _, node := range k.Nodes {
			altered, err := k.admin().AlterBrokerConfigs(bounded(t), []kadm.AlterConfig{
				{Name: "listener.name.plaintext.ssl.keystore.location", Value: &k.keyStore},
				{Name: "listener.name.controller.ssl.keystore.location", Value: &k.keyStore},
			}, node.ID)
			must(t, "asking for the replacement", err)
			must(t, "replacing the stores: "+altered[0].ErrMessage, altered[0].Err)
			expectCertificate(t, node.Addr, k.access.TLS, identity.Certificate)
			expectCertificate(t, node.ControllerAddr, k.access.TLS, identity.Certificate)
			load.awaitProgress()
		}
	}
	load.finish()
	for _, node := range k.Nodes {
		if output := node.Output(); strings.Contains(output, "login failed") {
			t.Errorf("%s refused a login", node)
		}
	}
	k.awaitIdenticalLogs()
}
