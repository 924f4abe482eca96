//go:build clients

package compat

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidemark-broker/tidemark/test/internal/pki"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const (
	securityClasses = "org.apache.kafka.common.security."
	alicesPassword  = "alice-secret"
)

// An attempt is one client that logs in as alice and writes one record. Scripts get it as JSON.
type attempt struct {
	Broker string `json:"broker"`
	// Mechanism is empty for a login by certificate.
	Mechanism string `json:"mechanism"`
	// Secret is the password or the token.
	Secret string `json:"secret"`
	Stores string `json:"stores"`
	Value  string `json:"value"`
}

// gatehouse is a broker on which only alice may write, whichever way she logs in.
type gatehouse struct {
	*broker
	stores    stores
	addresses map[string]string
	issuer    pki.Issuer
	audit     string
}

func TestLogins(t *testing.T) {
	tools, s := findKafkaTools(t), newStores(t)
	t.Run("store formats", s.testEachFormat)
	t.Run("refused starts", s.testRefusedStarts)

	g := startGatehouse(t, s)
	t.Setenv("NODE_PATH", installed(t, "node", "node_modules"))
	t.Setenv("KAFKA_OPTS", "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file:"+s.path("token"))
	for name, client := range map[string]func(context.Context, attempt) error{
		"franz-go":           g.franzGo,
		"sarama":             func(_ context.Context, v attempt) error { return g.sarama(v, sarama.SASLHandshakeV1) },
		"sarama handshake 0": func(_ context.Context, v attempt) error { return g.sarama(v, sarama.SASLHandshakeV0) },
		"kcat":               g.kcat,
		"confluent-kafka":    python(t, "python-current", "log_in_confluent.py").attempt,
		"kafka-python 3":     python(t, "python-current", "log_in_kafka_python.py").attempt,
		"kafka-python 2":     python(t, "python-legacy", "log_in_kafka_python.py").attempt,
		"kafkajs":            script{"node", "log_in_kafkajs.js"}.attempt,
		"java":               func(ctx context.Context, v attempt) error { return g.java(ctx, tools, v) },
	} {
		t.Run(name, func(t *testing.T) { g.testClient(t, name, client) })
	}
	t.Run("bad tokens", func(t *testing.T) {
		for fault, token := range g.issuer.BadTokens("alice") {
			g.expectRefusal(t, fault, g.franzGo, g.attempt("OAUTHBEARER", token))
		}
	})
	t.Run("kafka-configs", func(t *testing.T) { g.testConfigsTool(t, tools) })
	if output := g.Output() + g.audited(); strings.Contains(output, "-secret") || strings.Contains(output, "eyJ") {
		t.Errorf("a password or a token was logged:\n%s", output)
	}
}

func startGatehouse(t *testing.T, s stores) *gatehouse {
	g := &gatehouse{stores: s, issuer: pki.NewIssuer(), audit: s.path("audit.log")}
	issuer := httptest.NewServer(g.issuer)
	t.Cleanup(issuer.Close)
	g.broker, g.addresses = startWithListeners(t, map[string]string{
		"authorizer.class.name":       "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                 "User:alice;User:ANONYMOUS",
		"tidemark.audit.log":          g.audit,
		"ssl.keystore.location":       s.path("keytool.jks"),
		"ssl.keystore.password":       "store-secret",
		"ssl.key.password":            "key-secret",
		"ssl.truststore.location":     s.path("trust.jks"),
		"ssl.client.auth":             "required",
		"ssl.principal.mapping.rules": "RULE:^CN=(.*),OU=apps$/$1/",
		"sasl.enabled.mechanisms":     "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"tidemark.scram.users":        fmt.Sprintf("SCRAM-SHA-256=[name=alice,password=%s],SCRAM-SHA-512=[name=alice,password=%[1]s]", alicesPassword),

		"listener.name.sasl.plain.sasl.jaas.config": securityClasses + `plain.PlainLoginModule required user_alice="` + alicesPassword + `";`,
		"sasl.oauthbearer.jwks.endpoint.url":        issuer.URL + "/keys",
		"sasl.oauthbearer.expected.issuer":          pki.IssuerName,
		"sasl.oauthbearer.expected.audience":        pki.Audience,
	}, map[string]string{"SASL": "SASL_SSL", "MUTUAL": "SSL"})
	g.createTopic("visits", 1, nil)
	return g
}

func (g *gatehouse) attempt(mechanism, secret string) attempt {
	v := attempt{Broker: g.addresses["SASL"], Mechanism: mechanism, Secret: secret, Stores: g.stores.dir, Value: "refused"}
	if mechanism == "" {
		v.Broker = g.addresses["MUTUAL"]
	}
	return v
}

func (g *gatehouse) testClient(t *testing.T, name string, client func(context.Context, attempt) error) {
	for _, mechanism := range []string{"", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"} {
		v := g.attempt(mechanism, alicesPassword)
		switch {
		case mechanism != "OAUTHBEARER":
		case name == "kcat":
			g.expectRefusal(t, "the unsigned token that is all kcat can make", client, v)
			continue
		case name == "sarama handshake 0":
			continue // it has tokens only under version 1
		default:
			v.Secret = g.issuer.Token("alice", nil)
		}
		v.Value = name + " by " + mechanism
		must(t, v.Value, client(bounded(t), v))
		var values []string
		site{t: t, seeds: g.seeds}.scan("visits", func(r *kgo.Record) { values = append(values, string(r.Value)) })
		if !slices.Contains(values, v.Value) || slices.Contains(values, "refused") {
			t.Errorf("after %s the topic holds %q", v.Value, values)
		}
	}
	g.expectRefusal(t, "a wrong password", client, g.attempt("SCRAM-SHA-512", "wrong-secret"))
}

// expectRefusal ends the client once the broker has refused it, as some would try for minutes.
func (g *gatehouse) expectRefusal(t *testing.T, what string, client func(context.Context, attempt) error, v attempt) {
	t.Helper()
	refusals := func() int { return strings.Count(g.audited(), `"mechanism":"`+v.Mechanism+`"`) }
	before, ended := refusals(), make(chan error, 1)
	ctx, cancel := context.WithCancel(bounded(t))
	defer cancel()
	go func() { ended <- client(ctx, v) }()
	eventually(t, "the refusal of "+what, func() error {
		if refusals() == before {
			return errors.New("the audit log has none")
		}
		return nil
	})
	if cancel(); <-ended == nil {
		t.Errorf("%s was accepted", what)
	}
}

func (g *gatehouse) audited() string {
	content, _ := os.ReadFile(g.audit) // a missing file shows as a missing line
	return string(content)
}

func (g *gatehouse) access(v attempt) rawclient.Access {
	if v.Mechanism == "" {
		return rawclient.Access{TLS: g.stores.client("client")}
	}
	return rawclient.Access{TLS: g.stores.client(""), SASL: map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: "alice", Pass: v.Secret}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: "alice", Pass: v.Secret}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: "alice", Pass: v.Secret}.AsSha512Mechanism(),
		"OAUTHBEARER":   oauth.Auth{Token: v.Secret}.AsMechanism(),
	}[v.Mechanism]}
}

func (g *gatehouse) franzGo(ctx context.Context, v attempt) error {
	client, err := kgo.NewClient(append(g.access(v).Options(), kgo.SeedBrokers(v.Broker))...)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.ProduceSync(ctx, &kgo.Record{Topic: "visits", Value: []byte(v.Value)}).FirstErr()
}

func (g *gatehouse) sarama(v attempt, handshake int16) error {
	config, access := sarama.NewConfig(), g.access(v)
	config.Producer.Return.Successes, config.Metadata.Retry.Max = true, 0
	config.ApiVersionsRequest = handshake != sarama.SASLHandshakeV0
	config.Net.TLS.Enable, config.Net.TLS.Config = true, access.TLS
	login := &config.Net.SASL
	login.Enable, login.Mechanism, login.Version = v.Mechanism != "", sarama.SASLMechanism(v.Mechanism), handshake
	login.User, login.Password, login.TokenProvider = "alice", v.Secret, saramaToken(v.Secret)
	login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &saramaScram{mechanism: access.SASL} }
	producer, err := sarama.NewSyncProducer([]string{v.Broker}, config)
	if err != nil {
		return err
	}
	_, _, err = producer.SendMessage(&sarama.ProducerMessage{Topic: "visits", Value: sarama.StringEncoder(v.Value)})
	return errors.Join(err, producer.Close())
}

type saramaToken string

func (t saramaToken) Token() (*sarama.AccessToken, error) {
	return &sarama.AccessToken{Token: string(t)}, nil
}

// saramaScram supplies the arithmetic, which sarama leaves to its users.
type saramaScram struct {
	mechanism sasl.Mechanism
	session   sasl.Session
	done      bool
}

func (s *saramaScram) Begin(_, _, _ string) error { return nil }
func (s *saramaScram) Done() bool                 { return s.done }

func (s *saramaScram) Step(challenge string) (_ string, err error) {
	var message []byte
	if s.session == nil {
		s.session, message, err = s.mechanism.Authenticate(context.Background(), "")
	} else {
		s.done, message, err = s.session.Challenge([]byte(challenge))
	}
	return string(message), err
}

func (g *gatehouse) kcat(ctx context.Context, v attempt) error {
	settings := []string{"security.protocol=SASL_SSL", "sasl.mechanism=" + v.Mechanism, "sasl.username=alice", "sasl.password=" + v.Secret}
	switch v.Mechanism {
	case "":
		settings = []string{"security.protocol=SSL", "ssl.keystore.location=" + g.stores.path("client.p12"), "ssl.keystore.password=store-secret"}
	case "OAUTHBEARER":
		settings = append(settings, "enable.sasl.oauthbearer.unsecure.jwt=true", "sasl.oauthbearer.config=principal=alice")
	}
	arguments := []string{"-b", v.Broker, "-P", "-t", "visits", "-X", "ssl.ca.location=" + g.stores.path("ca.pem")}
	for _, setting := range settings {
		arguments = append(arguments, "-X", setting)
	}
	_, err := execute(ctx, v.Value+"\n", "kcat", arguments...)
	return err
}

func (s script) attempt(ctx context.Context, v attempt) error {
	encoded, err := json.Marshal(v)
	if err == nil {
		_, err = execute(ctx, "", s.interpreter, filepath.Join("clients", s.file), string(encoded))
	}
	return err
}

// javaProperties writes the file for --command-config.
func (g *gatehouse) javaProperties(v attempt) (string, error) {
	s := g.stores
	lines := []string{"ssl.truststore.location=" + s.path("trust.jks"), "security.protocol=SASL_SSL", "sasl.mechanism=" + v.Mechanism}
	credentials := fmt.Sprintf(`required username="alice" password=%q;`, v.Secret)
	switch v.Mechanism {
	case "":
		lines = append(lines[:1], "security.protocol=SSL", "ssl.keystore.location="+s.path("client.p12"), "ssl.keystore.password=store-secret")
	case "PLAIN":
		lines = append(lines, "sasl.jaas.config="+securityClasses+"plain.PlainLoginModule "+credentials)
	case "OAUTHBEARER":
		lines = append(lines, "sasl.jaas.config="+securityClasses+"oauthbearer.OAuthBearerLoginModule required;",
			"sasl.login.callback.handler.class="+securityClasses+"oauthbearer.OAuthBearerLoginCallbackHandler",
			"sasl.oauthbearer.token.endpoint.url=file:"+s.path("token"))
	default:
		lines = append(lines, "sasl.jaas.config="+securityClasses+"scram.ScramLoginModule "+credentials)
	}
	path := s.path("client.properties")
	return path, errors.Join(os.WriteFile(s.path("token"), []byte(v.Secret), 0o600), os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
}

func (g *gatehouse) java(ctx context.Context, tools kafkaTools, v attempt) error {
	properties, err := g.javaProperties(v)
	if err == nil {
		_, err = tools.run(ctx, v.Value+"\n", "console-producer", "--bootstrap-server", v.Broker, "--topic", "visits", "--sync", "--command-config", properties)
	}
	return err
}

func (g *gatehouse) testConfigsTool(t *testing.T, tools kafkaTools) {
	admin := g.attempt("PLAIN", alicesPassword)
	properties, err := g.javaProperties(admin)
	must(t, "writing the properties", err)
	configs := func(arguments string) (string, error) {
		return tools.run(bounded(t), "", "configs", append([]string{"--bootstrap-server", admin.Broker, "--command-config", properties}, strings.Fields(arguments)...)...)
	}
	_, err = configs("--user alice --alter --add-config SCRAM-SHA-256=[iterations=8192,password=other-secret]")
	must(t, "changing a password", err)
	changed := g.attempt("SCRAM-SHA-256", "other-secret")
	changed.Value = "another password"
	must(t, "logging in with it", g.franzGo(bounded(t), changed))
	g.expectRefusal(t, "the former password", g.franzGo, g.attempt("SCRAM-SHA-256", alicesPassword))
	described, err := configs("--user alice --describe")
	must(t, "describing the user", err)
	expectTable(t, described, "SCRAM credential configs for user-principal 'alice' are SCRAM-SHA-256=iterations=8192, SCRAM-SHA-512=iterations=4096")

	const replace = "--broker 1 --alter --add-config listener.name.sasl.ssl.keystore.location="
	if _, err := configs(replace + g.stores.path("expired.pem")); !strings.Contains(fmt.Sprint(err), "InvalidRequestException") {
		t.Errorf("an expired certificate gave %v", err)
	}
	_, err = configs(replace + g.stores.path("openssl.p12"))
	must(t, "replacing the key store", err)
	want, err := tls.LoadX509KeyPair(g.stores.path("broker.pem"), g.stores.path("broker.key"))
	must(t, "reading the certificate", err)
	expectCertificate(t, admin.Broker, g.stores.client(""), want)
	g.start()
	expectCertificate(t, admin.Broker, g.stores.client(""), want)
}

func expectCertificate(t *testing.T, address string, config *tls.Config, want tls.Certificate) {
	t.Helper()
	conn, err := tls.Dial("tcp", address, config)
	must(t, "connecting to "+address, err)
	defer conn.Close()
	if got := conn.ConnectionState().PeerCertificates[0]; !got.Equal(want.Leaf) {
		t.Errorf("%s serves certificate %v, want %v", address, got.SerialNumber, want.Leaf.SerialNumber)
	}
}
