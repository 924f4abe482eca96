package conformance

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidemark-broker/tidemark/test/internal/pki"
	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

func TestLoggingIn(t *testing.T) {
	t.Parallel()
	f := startFortress(t)
	t.Run("before a login", f.testBeforeLogin)
	t.Run("each mechanism names its user", f.testMechanisms)
	t.Run("version 0 of the handshake", f.testBareMessages)
	t.Run("wrong passwords", f.testWrongPasswords)
	t.Run("malformed messages", f.testMalformedMessages)
	t.Run("SCRAM's final message", f.testFinalNonce)
	t.Run("bad tokens", f.testBadTokens)
	t.Run("logging in again", f.testRepeatedLogins)
	t.Run("SCRAM users", f.testScramUsers)
	t.Run("certificates", f.testCertificates)
	t.Run("replacing a key store", f.testReplacingStores)
	t.Run("secrets", f.testSecrets)
}

func TestAPlaintextListenerRefusesSASL(t *testing.T) {
	c := connect(t)
	wantCode(t, "the handshake", call(c, 1, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}).ErrorCode, illegalSASLState)
	wantCode(t, "a message", c.authenticate("\x00a\x00b").ErrorCode, illegalSASLState)
	call(c, 4, noTopics())
}

func (f *fortress) testBeforeLogin(t *testing.T) {
	versions := call(connectTo(t, f.addrs["SASL"]), 0, &kmsg.ApiVersionsRequest{})
	wantCode(t, "ApiVersions", versions.ErrorCode, none)
	for _, api := range versions.ApiKeys {
		if key := kmsg.Key(api.ApiKey); key != kmsg.ApiVersions && key != kmsg.SASLHandshake {
			c, request := connectTo(t, f.addrs["SASL"]), key.Request()
			request.SetVersion(api.MaxVersion)
			if _, err := c.conn.Call(request); !errors.Is(err, rawclient.ErrClosed) {
				t.Errorf("%s gave %v, want the connection closed", key.Name(), err)
			}
		}
	}
	for _, mechanism := range []string{"GSSAPI", "plain", ""} {
		c := connectTo(t, f.addrs["SASL"])
		refused := call(c, 1, &kmsg.SASLHandshakeRequest{Mechanism: mechanism})
		wantCode(t, mechanism, refused.ErrorCode, unsupportedSASLMechanism)
		wantEqual(t, "the mechanisms", slices.Sorted(slices.Values(refused.SupportedMechanisms)), []string{"OAUTHBEARER", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"})
		c.wantClosed()
	}

	c := connectTo(t, f.addrs["SASL"])
	c.handshake(1, "PLAIN")
	asked := send(c, 4, noTopics())
	if differs(t, difference[bool]{kafka: true, because: "Another request in the middle of a login closes the connection undecoded. Kafka answers it first."}) {
		wantEqual(t, "the brokers in mid-login", len(asked.await().Brokers), 0)
	}
	c.wantClosed()
}

func (f *fortress) testMechanisms(t *testing.T) {
	for _, mechanism := range f.everyLogin("alice") {
		for version := range int16(3) {
			c := connectTo(t, f.addrs["SASL"])
			if _, err := c.conn.LogIn(mechanism, version); err != nil {
				t.Fatalf("%s at version %d: %v", mechanism.Name(), version, err)
			}
			f.wantPrincipal(c, "User:alice")
		}
	}
	for _, mechanism := range []sasl.Mechanism{
		plain.Auth{Zid: "bob", User: "bob", Pass: loginPassword}.AsMechanism(),
		scram.Auth{Zid: "bob", User: "bob", Pass: loginPassword}.AsSha256Mechanism(),
		oauth.Auth{Zid: "bob", Token: f.issuer.Token("bob", pki.Claims{"aud": []string{"x", pki.Audience}}), Extensions: map[string]string{"unknown": "x"}}.AsMechanism(),
	} {
		f.wantPrincipal(f.enter(t, "SASL", rawclient.Access{SASL: mechanism}), "User:bob")
	}
	// The listener has its own section in the JAAS file, and ssl.client.auth for all listeners does not bind it.
	both := rawclient.Access{TLS: f.authority.Client(nil), SASL: passwordLogins("both", loginPassword)[0]}
	f.wantPrincipal(f.enter(t, "BOTH", both), "User:both")
	if both.SASL = passwordLogins("alice", loginPassword)[0]; f.try("BOTH", both) == nil {
		t.Error("a user of the general section got into a listener that has its own")
	}
}

func (f *fortress) testBareMessages(t *testing.T) {
	sendBare := func(c *client, message []byte) {
		c.write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
	}
	for _, mechanism := range f.everyLogin("alice") {
		c := connectTo(t, f.addrs["SASL"])
		c.handshake(0, mechanism.Name())
		session, message, err := mechanism.Authenticate(t.Context(), "")
		for done := false; err == nil && !done; {
			sendBare(c, message)
			if message, err = c.conn.ReadFrame(); err == nil {
				done, message, err = session.Challenge(message)
			}
		}
		if err != nil {
			t.Fatalf("%s: %v", mechanism.Name(), err)
		}
		f.wantPrincipal(c, "User:alice")
	}
	c := connectTo(t, f.addrs["SASL"])
	c.handshake(0, "PLAIN")
	sendBare(c, []byte("\x00alice\x00wrong"))
	c.wantClosed()
}

func (f *fortress) testWrongPasswords(t *testing.T) {
	for i := range 3 {
		var messages []string
		for _, login := range [][2]string{{"alice", loginPassword + "!"}, {"nobody", loginPassword}} {
			c := connectTo(t, f.addrs["SASL"])
			answer, _ := c.conn.LogIn(passwordLogins(login[0], login[1])[i], 2)
			c.wantRefused(answer)
			messages = append(messages, *answer.ErrorMessage)
		}
		wantEqual(t, "the refusal of an unknown user", messages[1], messages[0])
	}
	for _, mechanism := range []sasl.Mechanism{
		plain.Auth{Zid: "bob", User: "alice", Pass: loginPassword}.AsMechanism(),
		scram.Auth{Zid: "bob", User: "alice", Pass: loginPassword}.AsSha512Mechanism(),
		oauth.Auth{Zid: "bob", Token: f.issuer.Token("alice", nil)}.AsMechanism(),
	} {
		c := connectTo(t, f.addrs["SASL"])
		answer, _ := c.conn.LogIn(mechanism, 2)
		c.wantRefused(answer)
	}
	c := connectTo(t, f.addrs["SASL"])
	c.handshake(1, "SCRAM-SHA-256")
	wantCode(t, "an unknown user's first message", c.authenticate("n,,n=nobody,r=abc").ErrorCode, differs(t, difference[code]{
		kafka: saslAuthenticationFailed, tidemark: none, because: "An unknown SCRAM user is refused only at the proof, as an early refusal would show which users exist.",
	}))
}

func (f *fortress) testMalformedMessages(t *testing.T) {
	for mechanism, messages := range map[string][]string{
		"PLAIN":         {"", "alice", "\x00alice\x00", "\x00\x00" + loginPassword, "\x00alice\x00" + loginPassword + "\x00"},
		"SCRAM-SHA-256": {"", "n,,n=alice", "n,,n=,r=abc", "p=tls-unique,,n=alice,r=abc", "n,,n=a=b,r=abc", "n,,n=alice,r=abc,tokenauth=true"},
		"OAUTHBEARER":   {"", "n,,\x01\x01"},
	} {
		for _, message := range messages {
			t.Run(fmt.Sprintf("%s %.12q", mechanism, message), func(t *testing.T) {
				c := connectTo(t, f.addrs["SASL"])
				c.handshake(1, mechanism)
				c.wantRefused(c.authenticate(message))
			})
		}
	}
}

func (f *fortress) testFinalNonce(t *testing.T) {
	sign := func(key []byte, text string) []byte {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	// finish sends a proof that is right for the nonce that it comes with.
	finish := func(nonce func(agreed string) string) (*client, *kmsg.SASLAuthenticateResponse) {
		const first = "n=alice,r=ours,unknown=extension"
		c := connectTo(t, f.addrs["SASL"])
		c.handshake(1, "SCRAM-SHA-256")
		challenge := string(c.authenticate("n,," + first).SASLAuthBytes)
		final := "c=biws,r=" + nonce(strings.Split(challenge, ",")[0][len("r="):])
		proof := sign(upsertion("alice", 1, 4096).SaltedPassword, "Client Key")
		stored := sha256.Sum256(proof)
		subtle.XORBytes(proof, proof, sign(stored[:], first+","+challenge+","+final))
		return c, c.authenticate(final + ",p=" + base64.StdEncoding.EncodeToString(proof))
	}
	_, answer := finish(func(agreed string) string { return agreed })
	wantCode(t, "the agreed nonce", answer.ErrorCode, none)
	_, answer = finish(func(agreed string) string { return "ours" + agreed })
	wantCode(t, "old librdkafka's nonce", answer.ErrorCode, differs(t, difference[code]{
		kafka: saslAuthenticationFailed, tidemark: none, because: "A SCRAM client may repeat its own nonce, as librdkafka before 2.6.1 does.",
	}))
	c, answer := finish(func(agreed string) string { return agreed + "x" })
	c.wantRefused(answer)
}

func (f *fortress) testBadTokens(t *testing.T) {
	for fault, token := range f.issuer.BadTokens("alice") {
		t.Run(fault, func(t *testing.T) {
			c := connectTo(t, f.addrs["SASL"])
			c.handshake(1, "OAUTHBEARER")
			challenge := c.authenticate("n,,\x01auth=Bearer " + token + "\x01\x01")
			wantCode(t, "the challenge", challenge.ErrorCode, none)
			wantEqual(t, "the challenge", string(challenge.SASLAuthBytes), `{"status":"invalid_token"}`)
			c.wantRefused(c.authenticate("\x01"))
		})
	}
}

func (f *fortress) testRepeatedLogins(t *testing.T) {
	logIn := func(c *client, mechanism sasl.Mechanism) time.Duration {
		t.Helper()
		answer, err := c.conn.LogIn(mechanism, 1)
		if err != nil {
			t.Fatal(err)
		}
		return time.Duration(answer.SessionLifetimeMillis) * time.Millisecond
	}
	alice, bob := f.everyLogin("alice"), f.everyLogin("bob")

	c := connectTo(t, f.addrs["SASL"])
	wantEqual(t, "the lifetime without a limit", logIn(c, alice[0]), 0)
	wantCode(t, "repeating such a login", call(c, 1, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}).ErrorCode, illegalSASLState)
	wantCode(t, "a stray message", c.authenticate("x").ErrorCode, illegalSASLState)
	f.wantPrincipal(c, "User:alice")

	c = connectTo(t, f.addrs["SASL"])
	wantEqual(t, "the mechanism's lifetime", logIn(c, alice[1]), 2*time.Hour)
	wantEqual(t, "the second lifetime", logIn(c, alice[1]), 2*time.Hour)
	f.wantPrincipal(c, "User:alice")

	if lifetime := logIn(connectTo(t, f.addrs["SASL"]), alice[3]); lifetime < 30*time.Minute || lifetime > time.Hour {
		t.Errorf("a token for an hour gives a login of %v", lifetime)
	}
	c = f.enter(t, "SASL", rawclient.Access{SASL: alice[1]})
	answer, _ := c.conn.LogIn(bob[1], 1)
	c.wantRefused(answer)
	c = f.enter(t, "SASL", rawclient.Access{SASL: alice[1]})
	if _, err := c.conn.LogIn(alice[2], 1); err == nil {
		t.Error("the login was repeated by another mechanism")
	}
	c.wantClosed()

	c = connectTo(t, f.addrs["BRIEF"])
	wantEqual(t, "the listener's lifetime", logIn(c, passwordLogins("brief", loginPassword)[0]), 200*time.Millisecond)
	eventually(t, "the login to run out", func() error {
		if _, err := c.conn.Call(noTopics()); !errors.Is(err, rawclient.ErrClosed) {
			return errors.Join(errors.New("the connection is not closed"), err)
		}
		return nil
	})
}

func (f *fortress) testScramUsers(t *testing.T) {
	c := connectTo(t, f.Addr)
	type deletion = kmsg.AlterUserSCRAMCredentialsRequestDeletion
	verdicts := map[string]code{}
	for _, result := range call(c, 0, &kmsg.AlterUserSCRAMCredentialsRequest{
		Deletions: []deletion{{Name: "missing", Mechanism: 1}, {Name: "bob", Mechanism: 2}},
		Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			upsertion("carol", 2, 8192), upsertion("", 1, 4096), upsertion("few", 1, 4095), upsertion("many", 1, 16385),
			upsertion("odd", 3, 4096), upsertion("twice", 1, 4096), upsertion("twice", 2, 4096),
		},
	}).Results {
		verdicts[result.User] = code(result.ErrorCode)
	}
	wantEqual(t, "the verdicts", verdicts, map[string]code{
		"missing": scramUserNotFound, "bob": none, "carol": none, "": unacceptableCredential,
		"few": unacceptableCredential, "many": unacceptableCredential, "odd": unsupportedSASLMechanism, "twice": scramUserRepeated,
	})
	describe := func(names ...string) map[string]string {
		request, described := &kmsg.DescribeUserSCRAMCredentialsRequest{}, map[string]string{}
		for _, name := range names {
			request.Users = append(request.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
		}
		for _, result := range call(c, 0, request).Results {
			words := []string{fmt.Sprint(result.ErrorCode)}
			for _, info := range result.CredentialInfos {
				words = append(words, fmt.Sprintf("%d:%d", info.Mechanism, info.Iterations))
			}
			slices.Sort(words[1:])
			described[result.User] = strings.Join(words, " ")
		}
		return described
	}
	eventually(t, "carol's login", func() error { return f.try("SASL", rawclient.Access{SASL: passwordLogins("carol", loginPassword)[2]}) })
	eventually(t, "bob's deletion", func() error {
		if f.try("SASL", rawclient.Access{SASL: passwordLogins("bob", loginPassword)[2]}) == nil {
			return errors.New("he still gets in")
		}
		return nil
	})
	wantEqual(t, "all users", describe(), map[string]string{"alice": "0 1:4096 2:4096", "a,b=c": "0 1:4096 2:4096", "bob": "0 1:4096", "carol": "0 2:8192"})
	wantEqual(t, "named users", describe("carol", "missing", "bob", "bob"), map[string]string{"carol": "0 2:8192", "missing": "91", "bob": "92"})
}
