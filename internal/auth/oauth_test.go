package auth

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

func issuerKey(id string) jose.JSONWebKey {
	return jose.JSONWebKey{KeyID: id, Key: ed25519.NewKeyFromSeed(fmt.Appendf(nil, "%32s", id))}
}

func keysOf(t testing.TB, id string) string {
	key := issuerKey(id)
	content, err := json.Marshal(map[string]any{"keys": []any{map[string]string{"kty": "unknown"}, key.Public()}})
	must(t, err)
	return string(content)
}

func tokenBy(t testing.TB, algorithm jose.SignatureAlgorithm, key jose.JSONWebKey, life time.Duration) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil)
	must(t, err)
	token, err := jwt.Signed(signer).Claims(map[string]any{"name": "a", "iat": time.Now().Unix(), "exp": time.Now().Add(life).Unix()}).Serialize()
	must(t, err)
	return token
}

func openForTokens(t testing.TB, keysURL string) (*Listener, error) {
	return open(t, "SASL_PLAINTEXT", "sasl.enabled.mechanisms=OAUTHBEARER", "sasl.oauthbearer.jwks.endpoint.url="+keysURL,
		"sasl.oauthbearer.allow.unverified.issuer=true", "sasl.oauthbearer.allow.unverified.audience=true", "sasl.oauthbearer.sub.claim.name=name")
}

func present(t testing.TB, l *Listener, token string) error {
	login, _ := l.Begin(OAuthBearer)
	return login.Step(t.Context(), []byte("n,,\x01auth=Bearer "+token+"\x01\x01")).Err
}

func TestTheIssuersKeysAreFollowed(t *testing.T) {
	path := writeFile(t, keysOf(t, "first"))
	synctest.Test(t, func(t *testing.T) {
		l, err := openForTokens(t, "file://"+path)
		must(t, err)
		by := func(id string) error { return present(t, l, tokenBy(t, jose.EdDSA, issuerKey(id), time.Hour)) }
		wantError(t, "the first key", by("first"), "")
		wantError(t, "within the skew", present(t, l, tokenBy(t, jose.EdDSA, issuerKey("first"), -29*time.Second)), "")
		wantError(t, "beyond it", present(t, l, tokenBy(t, jose.EdDSA, issuerKey("first"), -30*time.Second)), "expired")
		public := issuerKey("first").Key.(ed25519.PrivateKey).Public().(ed25519.PublicKey)
		wantError(t, "the public key as a shared secret", present(t, l, tokenBy(t, jose.HS256, jose.JSONWebKey{KeyID: "first", Key: []byte(public)}, time.Hour)), "not a JWT")

		must(t, os.WriteFile(path, []byte(keysOf(t, "second")), 0o600))
		wantError(t, "so soon after the last reading", by("second"), "none of the issuer's keys")
		time.Sleep(2 * keysPause)
		wantError(t, "a key that was added", by("second"), "")
		wantError(t, "a key that was withdrawn", by("first"), "none of the issuer's keys")

		must(t, os.Remove(path))
		time.Sleep(2 * time.Hour)
		wantError(t, "while the keys can't be read", by("second"), "")
		must(t, os.WriteFile(path, []byte(keysOf(t, "third")), 0o600))
		time.Sleep(2 * keysPause)
		wantError(t, "a withdrawn key, once the set is old", by("second"), "none of the issuer's keys")
	})
}

func TestAnIssuerOverHTTPS(t *testing.T) {
	var granted atomic.Int32
	token := tokenBy(t, jose.EdDSA, issuerKey("first"), time.Hour)
	issuer := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, password, _ := r.BasicAuth(); id != "a" || password != secret || r.PostFormValue("scope") != "all" {
			http.Error(w, password, http.StatusUnauthorized)
			return
		}
		granted.Add(1)
		fmt.Fprintf(w, `{"access_token":%q}`, token)
	}))
	issuer.Config.ErrorLog = log.New(io.Discard, "", 0)
	issuer.StartTLS()
	defer issuer.Close()
	trust := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})))
	clientWith := func(options string) *Client {
		client, err := NewClient(map[string]string{
			"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": OAuthBearer, "sasl.oauthbearer.token.endpoint.url": issuer.URL + "/?key=" + secret,
			"sasl.jaas.config": oauthModule + ` required clientSecret=hunter2 scope=all ` + options + ";",
		})
		must(t, err)
		return client
	}
	client := clientWith(`clientId=a ssl.truststore.location="` + trust + `"`)
	for range 2 {
		if got, err := client.Token(t.Context()); got != token || granted.Load() != 1 {
			t.Errorf("got %q and %v, after %d grants", got, err, granted.Load())
		}
	}
	_, err := clientWith(`clientId=b ssl.truststore.location="` + trust + `"`).Token(t.Context())
	wantError(t, "another id", err, "status 401")
	_, err = clientWith("clientId=a").Token(t.Context())
	wantError(t, "an issuer that is not trusted", err, "certificate")

	l, err := openForTokens(t, strings.Replace(issuer.URL, "//", "//a:"+secret+"@", 1))
	must(t, err)
	if warnings := fmt.Sprint(l.Warnings); !strings.Contains(warnings, "tokens are refused") || strings.Contains(warnings, secret) {
		t.Errorf("the warnings are %s", warnings)
	}
	wantError(t, "without keys", present(t, l, token), "the keys cannot be read")
	_, err = openForTokens(t, "file:"+trust)
	wantError(t, "a file that holds no keys", err, "no JWKS")
}

type issuerFunc func(*http.Request) (*http.Response, error)

func (f issuerFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestNoLoginWaitsForAHangingIssuer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, err := NewClient(map[string]string{
			"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": OAuthBearer, "sasl.oauthbearer.token.endpoint.url": "http://issuer.invalid",
			"sasl.jaas.config": oauthModule + " required clientId=a clientSecret=b;",
		})
		must(t, err)
		var hangs atomic.Bool
		var asked atomic.Int32
		client.tokens.client.Transport = issuerFunc(func(r *http.Request) (*http.Response, error) {
			if asked.Add(1); hangs.Load() {
				<-r.Context().Done()
				return nil, r.Context().Err()
			}
			grant := fmt.Sprintf(`{"access_token":%q}`, tokenBy(t, jose.EdDSA, issuerKey("first"), time.Minute))
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(grant))}, nil
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go client.KeepFresh(ctx)
		first, err := client.Token(ctx)
		must(t, err)
		expiryAfter := func(wait time.Duration) time.Time {
			time.Sleep(wait)
			began := time.Now()
			token, err := client.Token(ctx)
			if must(t, err); time.Since(began) > 0 {
				t.Errorf("a login waited for %v", time.Since(began))
			}
			return expiryOf(token)
		}

		hangs.Store(true)
		if expiry := expiryAfter(31 * time.Second); !expiry.Equal(expiryOf(first)) || asked.Load() != 2 {
			t.Errorf("while the issuer hangs, the token lasts until %v, after %d requests", expiry, asked.Load())
		}
		hangs.Store(false)
		if expiry := expiryAfter(20 * time.Second); !expiry.After(expiryOf(first)) {
			t.Error("the token was not renewed")
		}
		hangs.Store(true)
		time.Sleep(time.Hour)
		if _, err := client.Token(ctx); err == nil || asked.Load() > 10 {
			t.Errorf("after the expiry got %v, and the issuer had %d requests", err, asked.Load())
		}
	})
}

func FuzzBearerMessage(f *testing.F) {
	l, err := openForTokens(f, "file:"+writeFile(f, keysOf(f, "first")))
	must(f, err)
	f.Add("n,a=a,\x01host=b\x01auth=Bearer " + tokenBy(f, jose.EdDSA, issuerKey("other"), time.Hour) + "\x01\x01")
	f.Fuzz(func(t *testing.T, message string) {
		login, _ := l.Begin(OAuthBearer)
		if outcome := login.Step(t.Context(), []byte(message)); outcome.Done || outcome.Err == nil {
			t.Errorf("the outcome is %+v", outcome)
		}
	})
}
