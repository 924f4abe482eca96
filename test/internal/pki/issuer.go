package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"time"
)

// What good tokens say, and the secret for which an Issuer hands them out.
const (
	IssuerName   = "https://issuer.test"
	Audience     = "brokers"
	ClientSecret = "issuer-secret"
)

// Claims replace those of a good token. A nil value leaves one out.
type Claims map[string]any

// Issuer signs tokens. As a handler it serves its keys at /keys, and tokens for client credentials at /token.
type Issuer struct{ key *rsa.PrivateKey }

// NewIssuer draws a key.
func NewIssuer() Issuer { return Issuer{must(rsa.GenerateKey(rand.Reader, 2048))} }

// Keys is the JWKS.
func (i Issuer) Keys() []byte {
	return fmt.Appendf(nil, `{"keys":[{"kty":"RSA","kid":"first","use":"sig","alg":"RS256","e":"AQAB","n":%q}]}`, encode(i.key.N.Bytes()))
}

// Token signs a token for a user that is good for an hour.
func (i Issuer) Token(user string, changes Claims) string {
	signed := encode([]byte(`{"alg":"RS256","kid":"first"}`)) + "." + payload(user, changes)
	sum := sha256.Sum256([]byte(signed))
	return signed + "." + encode(must(rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, sum[:])))
}

// BadTokens gives, by their faults, tokens for a user that no broker may accept.
func (i Issuer) BadTokens(user string) map[string]string {
	now := time.Now()
	return map[string]string{
		"expired":          i.Token(user, Claims{"iat": now.Add(-2 * time.Hour).Unix(), "exp": now.Add(-time.Hour).Unix()}),
		"not yet valid":    i.Token(user, Claims{"nbf": now.Add(30 * time.Minute).Unix()}),
		"everlasting":      i.Token(user, Claims{"exp": nil}),
		"undated":          i.Token(user, Claims{"iat": nil}),
		"nameless":         i.Token(user, Claims{"sub": nil}),
		"another audience": i.Token(user, Claims{"aud": "others"}),
		"no audience":      i.Token(user, Claims{"aud": nil}),
		"another issuer":   i.Token(user, Claims{"iss": "https://other.test"}),
		"another key":      NewIssuer().Token(user, nil),
		"unsigned":         encode([]byte(`{"alg":"none"}`)) + "." + payload(user, nil) + ".",
	}
}

func (i Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch user, secret, _ := r.BasicAuth(); {
	case r.URL.Path == "/keys":
		_, _ = w.Write(i.Keys())
	case secret != ClientSecret || r.PostFormValue("grant_type") != "client_credentials":
		w.WriteHeader(http.StatusUnauthorized)
	default:
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, i.Token(user, nil))
	}
}

func payload(user string, changes Claims) string {
	claims := Claims{"iss": IssuerName, "aud": Audience, "sub": user, "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return encode(must(json.Marshal(claims)))
}

func encode(data []byte) string { return base64.RawURLEncoding.EncodeToString(data) }
