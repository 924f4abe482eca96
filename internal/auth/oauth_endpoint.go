package auth

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidemark-broker/tidemark/internal/config"
)

const (
	// endpointTimeout leaves a login that waits for the issuer time to finish.
	endpointTimeout = 5 * time.Second
	// shortestRenewedLife ends the ever more frequent attempts to replace a token that is running out.
	shortestRenewedLife = 100 * time.Millisecond
)

// endpoint is a file, or an address of the issuer of tokens.
type endpoint struct {
	key    string
	url    *url.URL
	client *http.Client // nil for a file
}

// newEndpoint takes its TLS settings from the login module's ssl.* options, as Kafka does.
func newEndpoint(key, address string, entry jaasEntry) (*endpoint, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "file" && parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, fmt.Errorf("%s: set it to an https, http or file URL", key)
	}
	e := &endpoint{key: key, url: parsed}
	if parsed.Scheme == "file" {
		return e, nil
	}
	settings, err := config.ClientSecurity(entry.options(oauthModule))
	var m *material
	if err == nil {
		m, err = loadMaterial(settings.TLS)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", entry.origin, err)
	}
	e.client = &http.Client{
		Timeout:   endpointTimeout,
		Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: m.client(parsed.Hostname())},
		// Keys come from, and secrets go to, only the address that the operator named.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return e, nil
}

// failure leaves out the parts of a URL that may hold a secret.
func (e *endpoint) failure(cause error) error {
	shown := url.URL{Scheme: e.url.Scheme, Opaque: e.url.Opaque, Host: e.url.Host, Path: e.url.Path}
	if inner, ok := errors.AsType[*url.Error](cause); ok {
		cause = inner.Err
	}
	return fmt.Errorf("%s=%s: %w", e.key, &shown, cause)
}

func (e *endpoint) get(ctx context.Context) ([]byte, error) {
	return e.call(ctx, http.MethodGet, "", nil)
}

func (e *endpoint) call(ctx context.Context, method, body string, header http.Header) (content []byte, err error) {
	defer func() {
		if err != nil {
			err = e.failure(err)
		}
	}()
	if e.client == nil {
		return readFile(cmp.Or(e.url.Path, e.url.Opaque))
	}
	request, err := http.NewRequestWithContext(ctx, method, e.url.String(), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	request.Header.Set("Accept", "application/json")
	response, err := e.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	return readBounded(response.Body)
}

// tokenSource gets a client's own token: from a file, or by the client credentials grant of RFC 6749.
type tokenSource struct {
	*endpoint
	id, secret, scope string
	// turn is held while asking, so that a node's many connections share one token.
	turn chan struct{}
	held atomic.Pointer[heldToken]
	// renewed wakes keepFresh, and isKeptFresh is set while that runs.
	renewed     chan struct{}
	isKeptFresh atomic.Bool
}

type heldToken struct {
	token           string
	renewAt, expiry time.Time
}

func newTokenSource(settings config.OAuth, entry jaasEntry) (*tokenSource, error) {
	source, err := newEndpoint("sasl.oauthbearer.token.endpoint.url", settings.TokenURL, entry)
	if err != nil {
		return nil, err
	}
	options := entry.options(oauthModule)
	s := &tokenSource{
		endpoint: source, turn: make(chan struct{}, 1), renewed: make(chan struct{}, 1),
		id:     cmp.Or(settings.ClientID, options["clientId"]),
		secret: cmp.Or(string(settings.ClientSecret), options["clientSecret"]),
		scope:  cmp.Or(settings.Scope, options["scope"]),
	}
	if source.client != nil && (s.id == "" || s.secret == "") {
		return nil, errors.New("set sasl.oauthbearer.client.credentials.client.id and .secret, or the JAAS options clientId and clientSecret")
	}
	return s, nil
}

func (s *tokenSource) token(ctx context.Context) (string, error) {
	if s.client == nil {
		content, err := s.get(ctx)
		return strings.TrimSpace(string(content)), err
	}
	if held := s.held.Load(); held != nil && s.isKeptFresh.Load() && time.Now().Before(held.expiry) {
		return held.token, nil
	}
	return s.renew(ctx)
}

// keepFresh renews each token in time. It leaves the first, and the one after an expired one, to a login.
func (s *tokenSource) keepFresh(ctx context.Context) {
	s.isKeptFresh.Store(true)
	defer s.isKeptFresh.Store(false)
	for {
		var due <-chan time.Time
		if held := s.held.Load(); held != nil && time.Until(held.expiry) > shortestRenewedLife {
			due = time.After(time.Until(held.renewAt))
		}
		select {
		case <-due:
			_, _ = s.renew(ctx) // the login that finds no token reports the cause
		case <-s.renewed:
		case <-ctx.Done():
			return
		}
	}
}

// renew gives the held token if that is not due, or is valid while the issuer gives no other.
func (s *tokenSource) renew(ctx context.Context) (string, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	held := s.held.Load()
	if held != nil && time.Now().Before(held.renewAt) {
		return held.token, nil
	}
	token, err := s.request(ctx)
	switch {
	case err == nil:
		held = &heldToken{token: token, expiry: expiryOf(token)}
	case held == nil || time.Now().After(held.expiry):
		return "", err
	}
	// After a failure too: the issuer is asked ever more often as the token runs out.
	s.held.Store(&heldToken{held.token, time.Now().Add(time.Until(held.expiry) / 2), held.expiry})
	select {
	case s.renewed <- struct{}{}:
	default:
	}
	return held.token, nil
}

func (s *tokenSource) request(ctx context.Context) (string, error) {
	form := url.Values{"grant_type": {"client_credentials"}}
	if s.scope != "" {
		form.Set("scope", s.scope)
	}
	content, err := s.call(ctx, http.MethodPost, form.Encode(), http.Header{
		"Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte(s.id+":"+s.secret))},
		"Content-Type":  {"application/x-www-form-urlencoded"},
	})
	if err != nil {
		return "", err
	}
	var granted struct {
		Token string `json:"access_token"`
	}
	if json.Unmarshal(content, &granted) != nil || granted.Token == "" {
		return "", s.failure(errors.New("its answer has no access_token"))
	}
	return granted.Token, nil
}

// Claims are what a token says of itself.
type Claims struct {
	Subject string  `json:"sub"`
	Expiry  float64 `json:"exp"`
}

// UnverifiedClaims is for a token's holder, as no right may rest on them. What can't be read is left at zero.
func UnverifiedClaims(token string) (claims Claims) {
	if parts := strings.Split(token, "."); len(parts) > 1 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &claims)
	}
	return claims
}

// expiryOf counts a token that states no expiry as expired, so it is used once.
func expiryOf(token string) time.Time { return time.Unix(int64(UnverifiedClaims(token).Expiry), 0) }
