package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/admin"
	"github.com/tidemark-broker/tidemark/internal/auth"
	"github.com/tidemark-broker/tidemark/internal/web"
)

const (
	// maxLoggingIn is one, so that visitors who come together share one client where there is
	// no login, and so that the brokers' delay after a failure slows down all guessing.
	maxLoggingIn = 1
	dialWithin   = 5 * time.Second
	anonymous    = "User:ANONYMOUS"
)

var errNoSession = failf(http.StatusUnauthorized, "log in first")

// sessionView tells the page what to offer.
type sessionView struct {
	// Mechanisms is empty where there is no login.
	Mechanisms []string `json:"mechanisms"`
	User       string   `json:"user"`
	Dev        bool     `json:"dev"`
}

func (c *Console) viewOf(s *session) sessionView {
	view := sessionView{Mechanisms: append([]string{}, c.options.Mechanisms...), Dev: c.options.Dev}
	if s != nil {
		view.User = s.user
	}
	return view
}

func (c *Console) describeSession(w http.ResponseWriter, r *http.Request) {
	respond(w, c.viewOf(c.loginOf(r)), nil)
}

// cookieName has the port in it, since browsers share cookies among a host's ports.
func cookieName(r *http.Request) string { return "tidemark-session" + (&url.URL{Host: r.Host}).Port() }

func setCookie(w http.ResponseWriter, r *http.Request, id string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r), Value: id, Path: apiPath, MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
}

// loginOf is nil unless the request has the cookie of a session.
func (c *Console) loginOf(r *http.Request) *session {
	cookie, err := r.Cookie(cookieName(r))
	if err != nil || cookie.Value == sharedID {
		return nil
	}
	return c.sessions.use(cookie.Value)
}

// sessionOf gives the session in which a request may be served.
func (c *Console) sessionOf(ctx context.Context, r *http.Request) (*session, error) {
	if len(c.options.Mechanisms) > 0 {
		s := c.loginOf(r)
		if s == nil {
			return nil, errNoSession
		}
		return s, c.admit(r, s.principal)
	}
	if err := c.admit(r, anonymous); err != nil {
		return nil, err
	}
	leave, err := enter(ctx, c.loggingIn)
	if err != nil {
		return nil, err
	}
	defer leave()
	if s := c.sessions.use(sharedID); s != nil {
		return s, nil
	}
	s := &session{id: sharedID, principal: anonymous}
	if s.client, err = c.connect(ctx); err != nil {
		return nil, err
	}
	if err := c.sessions.add(s); err != nil {
		s.disconnect()
		return nil, err
	}
	return s, nil
}

func (c *Console) connect(ctx context.Context, login ...sasl.Mechanism) (*admin.Client, error) {
	return admin.Connect(ctx, admin.Options{
		Seeds: []string{c.options.Seed},
		// With acks=1 a record can be sent while a follower is held back, which is when it shows most.
		Properties: map[string]string{
			"client.id": "tidemark-console", "default.api.timeout.ms": "8000", "request.timeout.ms": "5000", "acks": "1", "linger.ms": "0",
		},
		Overrides: []kgo.Opt{
			kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
				ctx, cancel := context.WithTimeout(ctx, dialWithin)
				defer cancel()
				return c.options.Dial(ctx, address)
			}),
			kgo.SASL(login...),
			kgo.RecordPartitioner(kgo.ManualPartitioner()),
		},
	})
}

// credentials are a user and a password, or a token.
type credentials struct {
	Mechanism string `json:"mechanism"`
	User      string `json:"user"`
	Password  string `json:"password"`
	Token     string `json:"token"`
}

func (given credentials) login(enabled []string) (sasl.Mechanism, error) {
	switch {
	case len(enabled) == 0:
		return nil, failf(http.StatusBadRequest, "this cluster has no login")
	case !slices.Contains(enabled, given.Mechanism):
		return nil, failf(http.StatusBadRequest, "choose a mechanism from %s", strings.Join(enabled, ", "))
	case strings.ContainsAny(given.User+given.Password+given.Token, "\x00\x01"):
		return nil, failf(http.StatusBadRequest, "credentials cannot hold the characters that SASL separates them with")
	case given.Mechanism == auth.OAuthBearer && given.Token == "":
		return nil, failf(http.StatusBadRequest, "give a token")
	case given.Mechanism == auth.OAuthBearer:
		return oauth.Auth{Token: given.Token}.AsMechanism(), nil
	case given.User == "" || given.Password == "":
		return nil, failf(http.StatusBadRequest, "give a user and a password")
	case given.Mechanism == auth.Plain:
		return plain.Auth{User: given.User, Pass: given.Password}.AsMechanism(), nil
	case given.Mechanism == auth.ScramSHA256:
		return scram.Auth{User: given.User, Pass: given.Password}.AsSha256Mechanism(), nil
	}
	return scram.Auth{User: given.User, Pass: given.Password}.AsSha512Mechanism(), nil
}

func (c *Console) logIn(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), answerWithin)
	defer cancel()
	s, err := c.openSession(ctx, r)
	if err == nil {
		setCookie(w, r, s.id, int(maxAge.Seconds()))
	}
	respond(w, c.viewOf(s), err)
}

func (c *Console) openSession(ctx context.Context, r *http.Request) (*session, error) {
	var given credentials
	if err := web.ReadJSON(r, &given); err != nil {
		return nil, failure{http.StatusBadRequest, err}
	}
	login, err := given.login(c.options.Mechanisms)
	if err != nil {
		return nil, err
	}
	s := &session{id: rand.Text(), user: given.User, principal: "User:" + given.User}
	if given.Mechanism == auth.OAuthBearer {
		s.user, s.principal = cmp.Or(auth.UnverifiedClaims(given.Token).Subject, "token"), ""
	}
	if err := c.checkReach(r); err != nil {
		return nil, err
	}
	leave, err := enter(ctx, c.loggingIn)
	if err != nil {
		return nil, err
	}
	defer leave()
	// The brokers see only this node's address, so the visitor's is logged here.
	log := c.options.Log.With(zap.String("user", s.user[:min(len(s.user), 256)]), zap.String("address", r.RemoteAddr))
	if s.client, err = c.connect(context.WithoutCancel(ctx), login); errors.Is(err, kerr.SaslAuthenticationFailed) {
		log.Warn("a login to the console failed")
		return nil, failf(http.StatusUnauthorized, "the cluster does not accept these credentials")
	} else if err != nil {
		return nil, err
	}
	// Only now, or the refusal would tell strangers about a user's ACLs.
	if err = c.admit(r, s.principal); err == nil {
		err = c.sessions.add(s)
	}
	if err != nil {
		s.disconnect()
		return nil, err
	}
	log.Info("logged in to the console")
	return s, nil
}

func (c *Console) logOut(w http.ResponseWriter, r *http.Request) {
	if s := c.loginOf(r); s != nil {
		c.sessions.end(s)
	}
	setCookie(w, r, "", -1)
	respond(w, c.viewOf(nil), nil)
}
