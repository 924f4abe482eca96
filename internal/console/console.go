// Package console serves the web console: its embedded pages, and the JSON that they poll.
//
// It is an ordinary Kafka client with the credentials of whoever logged in to
// it, so the brokers' ACLs decide what it shows. It holds none of its own, and
// refuses a visitor to whom its place in the network would lend any right.
// While nobody looks it has no goroutine and no connection.
package console

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/admin"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/web"
)

const (
	apiPath = "/api/console/"

	// answerWithin leaves time to answer before the HTTP server gives up.
	answerWithin = 20 * time.Second
	// maxAtWork bounds the requests that question the cluster at once. The others wait.
	maxAtWork = 8

	// Trusted types make the browser itself refuse to turn text into markup.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

//go:embed assets
var assets embed.FS

// Options say how the console reaches its cluster.
type Options struct {
	// Seed is a broker's address on a listener for clients.
	Seed string
	// Dial reaches that listener. It does TLS if there is any, and never shows a certificate.
	Dial peer.Dial
	// Mechanisms are the listener's SASL mechanisms. With none, there is no login.
	Mechanisms []string
	// LocalOnly says that no other machine can reach the listener.
	LocalOnly bool
	// ACLs gives the cluster's, or says why they may be out of date.
	ACLs func() (*acl.Table, error)
	// Dev offers what changes a cluster: creating topics, sending records and the faults.
	Dev bool
	// Log should be rate-limited, as visitors can make it speak.
	Log *zap.Logger
}

// Console is an http.Handler, which belongs behind web.Guard.
type Console struct {
	options  Options
	routes   *http.ServeMux
	sessions sessions
	hostACLs hostACLs
	codecs   func() *record.Codecs
	// Logins queue apart, so that guessing at passwords keeps nobody from the pages.
	atWork, loggingIn chan struct{}
}

// New returns a console, and does not touch the cluster.
func New(options Options) *Console {
	c := &Console{
		options: options, routes: http.NewServeMux(), codecs: sync.OnceValue(record.NewCodecs),
		atWork: make(chan struct{}, maxAtWork), loggingIn: make(chan struct{}, maxLoggingIn),
	}
	c.routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r, "index.html") })
	c.routes.HandleFunc("GET /console/{file}", func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r, r.PathValue("file")) })
	c.routes.HandleFunc("GET "+apiPath+"session", c.describeSession)
	c.routes.HandleFunc("POST "+apiPath+"session", c.logIn)
	c.routes.HandleFunc("DELETE "+apiPath+"session", c.logOut)
	c.route(http.MethodGet, "cluster", visit.cluster)
	c.route(http.MethodGet, "topics", visit.topics)
	c.route(http.MethodGet, "topic", visit.topic)
	c.route(http.MethodGet, "records", visit.records)
	c.route(http.MethodGet, "groups", visit.groups)
	c.route(http.MethodGet, "group", visit.group)
	if options.Dev {
		c.route(http.MethodPost, "topics", visit.createTopic)
		c.route(http.MethodPost, "records", visit.sendRecord)
	}
	return c
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	c.routes.ServeHTTP(w, r)
}

// Close ends every session, and its connections to the cluster.
func (c *Console) Close() error {
	c.sessions.close()
	return nil
}

func serveAsset(w http.ResponseWriter, r *http.Request, name string) {
	content, err := fs.ReadFile(assets, "assets/"+name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	// The machine's own table of types may lack these, or have them wrong.
	types := map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
	w.Header().Set("Content-Type", types[path.Ext(name)]+"; charset=utf-8")
	w.Header().Set("Cache-Control", "no-cache")
	_, _ = w.Write(content) // a visitor who has left needs no answer
}

// visit is one request of somebody who has been let in.
type visit struct {
	*session
	console *Console
	request *http.Request
}

func (c *Console) route(method, name string, answer func(visit, context.Context) (any, error)) {
	c.routes.HandleFunc(method+" "+apiPath+name, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), answerWithin)
		defer cancel()
		value, err := c.answer(ctx, r, answer)
		respond(w, value, err)
	})
}

func (c *Console) answer(ctx context.Context, r *http.Request, answer func(visit, context.Context) (any, error)) (any, error) {
	s, err := c.sessionOf(ctx, r)
	if err != nil {
		return nil, err
	}
	leave, err := enter(ctx, c.atWork)
	if err != nil {
		return nil, err
	}
	defer leave()
	value, err := answer(visit{s, c, r}, ctx)
	if errors.Is(err, kerr.SaslAuthenticationFailed) {
		c.sessions.end(s) // its password has changed, or its token has run out
		return nil, errNoSession
	}
	// An ACL may have come in the meantime.
	if refusal := c.admit(r, s.principal); refusal != nil {
		return nil, refusal
	}
	return value, err
}

// enter waits for one of a limited number of places.
func enter(ctx context.Context, places chan struct{}) (leave func(), err error) {
	select {
	case places <- struct{}{}:
		return func() { <-places }, nil
	case <-ctx.Done():
		return nil, errors.New("the console is busy; try again")
	}
}

// failure is an error with the HTTP status that it calls for.
type failure struct {
	status int
	error
}

func failf(status int, format string, args ...any) error {
	return failure{status, fmt.Errorf(format, args...)}
}

func respond(w http.ResponseWriter, value any, err error) {
	switch {
	case err == nil:
		web.WriteJSON(w, http.StatusOK, value)
	case errors.Is(err, context.DeadlineExceeded):
		web.WriteError(w, http.StatusServiceUnavailable, errors.New("the cluster did not answer in time"))
	default:
		web.WriteError(w, statusOf(err), err)
	}
}

func statusOf(err error) int {
	if f, ok := errors.AsType[failure](err); ok {
		return f.status
	}
	code, refused := errors.AsType[*kerr.Error](err)
	switch {
	case code == kerr.UnknownTopicOrPartition, code == kerr.GroupIDNotFound:
		return http.StatusNotFound
	case code == kerr.TopicAuthorizationFailed, code == kerr.GroupAuthorizationFailed, code == kerr.ClusterAuthorizationFailed:
		return http.StatusForbidden
	case refused && !code.Retriable:
		return http.StatusBadRequest
	}
	return http.StatusServiceUnavailable
}

// refusalOf reads a response's error code.
func refusalOf(code int16) error {
	if known := kerr.TypedErrorForCode(code); known != nil {
		return &admin.Refusal{Code: known}
	}
	return nil
}
