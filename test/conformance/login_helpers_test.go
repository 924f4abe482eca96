package conformance

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509/pkix"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
	"github.com/tidemark-broker/tidemark/test/internal/pki"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const (
	unsupportedSASLMechanism code = 33
	illegalSASLState         code = 34
	saslAuthenticationFailed code = 58
	scramUserNotFound        code = 91
	scramUserRepeated        code = 92
	unacceptableCredential   code = 93

	// loginPassword is everybody's, and must never be seen again.
	loginPassword = "open-sesame"
)

// fortress is a broker with listeners of every protocol. Its ACLs let tests see who it takes them for.
type fortress struct {
	*cluster.Node
	addrs     map[string]string
	authority pki.Identity
	issuer    pki.Issuer
	dir       string
}

func startFortress(t *testing.T) *fortress {
	t.Helper()
	f := &fortress{authority: pki.NewAuthority("authority"), issuer: pki.NewIssuer(), dir: t.TempDir()}
	const security = "org.apache.kafka.common.security."
	keys := "file:" + f.file(t, "keys.json", f.issuer.Keys())
	options := nodeOptions(target.kind, map[string]string{
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found": "true",
		"config.providers":               "env",
		"config.providers.env.class":     "org.apache.kafka.common.config.provider.EnvVarConfigProvider",

		"connection.failed.authentication.delay.ms":                         "1",
		"sasl.enabled.mechanisms":                                           "PLAIN",
		"listener.name.sasl.sasl.enabled.mechanisms":                        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"listener.name.sasl.scram-sha-256.connections.max.reauth.ms":        "7200000",
		"listener.name.brief.connections.max.reauth.ms":                     "200",
		"listener.name.brief.plain.sasl.jaas.config":                        security + `plain.PlainLoginModule required user_brief="${env:LOGIN_PASSWORD}";`,
		"listener.name.sasl.oauthbearer.sasl.jaas.config":                   security + "oauthbearer.OAuthBearerLoginModule required;",
		"listener.name.sasl.oauthbearer.sasl.server.callback.handler.class": security + "oauthbearer.OAuthBearerValidatorCallbackHandler",
		"sasl.oauthbearer.jwks.endpoint.url":                                keys,
		"sasl.oauthbearer.expected.issuer":                                  pki.IssuerName,
		"sasl.oauthbearer.expected.audience":                                "elsewhere," + pki.Audience,

		"ssl.keystore.type":                                "PEM",
		"ssl.keystore.location":                            f.file(t, "broker.pem", f.authority.Issue(pkix.Name{CommonName: "broker"}).KeyStorePEM()),
		"ssl.truststore.type":                              "PEM",
		"ssl.truststore.location":                          f.file(t, "authority.pem", f.authority.CertificatePEM()),
		"ssl.client.auth":                                  "required",
		"listener.name.optional.ssl.client.auth":           "requested",
		"listener.name.mapped.ssl.principal.mapping.rules": `RULE:^CN=(.*?),OU=apps$/$1_app/L, RULE:^CN=([^,]*),OU=(a\\/b),O=(.*)$/$1@$3/U`,
	})
	jaas := f.file(t, "jaas.conf", []byte(`
		KafkaServer {
			`+security+`plain.PlainLoginModule required user_alice="`+loginPassword+`" user_bob="`+loginPassword+`";
			/* SCRAM's users are in the metadata. */
			`+security+`scram.ScramLoginModule required;
		};
		both.KafkaServer { `+security+`plain.PlainLoginModule required user_both="`+loginPassword+`"; }; // its own`))
	options.Env = append(options.Env, "LOGIN_PASSWORD="+loginPassword,
		"KAFKA_OPTS=-Djava.security.auth.login.config="+jaas+" -Dorg.apache.kafka.sasl.oauthbearer.allowed.urls="+keys)
	var err error
	f.Node, f.addrs, err = cluster.StartWithListeners(options, map[string]string{
		"SASL": "SASL_PLAINTEXT", "BRIEF": "SASL_PLAINTEXT", "BOTH": "SASL_SSL", "MUTUAL": "SSL", "MAPPED": "SSL", "OPTIONAL": "SSL",
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("The test's own broker printed:\n%s", lastOutput(f.Node))
		}
		if err := errors.Join(f.Stop(), f.Close()); err != nil {
			t.Error(err)
		}
	})
	for _, user := range []string{"alice", "bob", "a,b=c"} {
		f.addScramUser(t, user, 1)
		f.addScramUser(t, user, 2)
	}
	return f
}

func (f *fortress) file(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(f.dir, name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func upsertion(user string, mechanism int8, iterations int32) kmsg.AlterUserSCRAMCredentialsRequestUpsertion {
	salt, newHash := []byte("salt of "+user), sha256.New
	if mechanism == 2 {
		newHash = sha512.New
	}
	salted, _ := pbkdf2.Key(newHash, loginPassword, salt, int(iterations), newHash().Size())
	return kmsg.AlterUserSCRAMCredentialsRequestUpsertion{Name: user, Mechanism: mechanism, Iterations: iterations, Salt: salt, SaltedPassword: salted}
}

func (f *fortress) addScramUser(t *testing.T, user string, mechanism int8) {
	t.Helper()
	altered := call(connectTo(t, f.Addr), 0, &kmsg.AlterUserSCRAMCredentialsRequest{
		Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{upsertion(user, mechanism, 4096)},
	})
	wantCode(t, "adding "+user, only(t, altered.Results).ErrorCode, none)
	eventually(t, "the user to be known", func() error {
		return f.try("SASL", rawclient.Access{SASL: passwordLogins(user, loginPassword)[mechanism]})
	})
}

// passwordLogins are PLAIN and the two of SCRAM, in the order of their numbers.
func passwordLogins(user, password string) []sasl.Mechanism {
	salted := scram.Auth{User: user, Pass: password}
	return []sasl.Mechanism{plain.Auth{User: user, Pass: password}.AsMechanism(), salted.AsSha256Mechanism(), salted.AsSha512Mechanism()}
}

func (f *fortress) everyLogin(user string) []sasl.Mechanism {
	return append(passwordLogins(user, loginPassword), oauth.Auth{Token: f.issuer.Token(user, nil)}.AsMechanism())
}

// try reports whether a listener serves a client.
func (f *fortress) try(listener string, access rawclient.Access) error {
	conn, err := access.Dial(f.addrs[listener], rawclient.DefaultTimeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Call(noTopics())
	return err
}

func noTopics() *kmsg.MetadataRequest {
	return &kmsg.MetadataRequest{Version: 4, Topics: []kmsg.MetadataRequestTopic{}}
}

func (f *fortress) enter(t *testing.T, listener string, access rawclient.Access) *client {
	t.Helper()
	conn, err := access.Dial(f.addrs[listener], rawclient.DefaultTimeout)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return &client{t: t, addr: f.addrs[listener], conn: conn}
}

// wantPrincipal denies something to that principal alone, and waits for the client to feel it.
func (f *fortress) wantPrincipal(c *client, principal string) {
	c.t.Helper()
	name := uniqueName()
	acl := kmsg.CreateACLsRequestCreation{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: principal, Host: "*", Operation: kmsg.ACLOperationAll, PermissionType: kmsg.ACLPermissionTypeDeny,
	}
	others := acl
	others.Principal, others.PermissionType = "User:*", kmsg.ACLPermissionTypeAllow
	for _, result := range call(connectTo(c.t, f.Addr), 2, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{others, acl}}).Results {
		wantCode(c.t, "creating an ACL", result.ErrorCode, none)
	}
	eventually(c.t, "to be taken for "+principal, func() error {
		topic := only(c.t, call(c, 4, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}).Topics)
		if topic.ErrorCode != kerr.TopicAuthorizationFailed.Code {
			return errors.New("the denial is not felt")
		}
		return nil
	})
}

func (c *client) handshake(version int16, mechanism string) {
	c.t.Helper()
	wantCode(c.t, "the handshake", call(c, version, &kmsg.SASLHandshakeRequest{Mechanism: mechanism}).ErrorCode, none)
}

func (c *client) authenticate(message string) *kmsg.SASLAuthenticateResponse {
	c.t.Helper()
	return call(c, 1, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(message)})
}

// wantRefused checks the last answer of a login, and the close that follows it.
func (c *client) wantRefused(answer *kmsg.SASLAuthenticateResponse) {
	c.t.Helper()
	if answer == nil {
		c.t.Fatal("the login got no answer")
	}
	wantCode(c.t, "the login", answer.ErrorCode, saslAuthenticationFailed)
	c.wantClosed()
}
