package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/devcluster"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// visitor is a browser, as far as the routes can tell.
type visitor struct {
	t       *testing.T
	site    http.Handler
	from    string
	cookies []*http.Cookie
}

func startDev(t *testing.T, brokers int, seed string, settings ...string) (*devcluster.Cluster, visitor) {
	options := devcluster.Options{
		Brokers: brokers, Host: "127.0.0.1", Settings: append(settings, "connection.failed.authentication.delay.ms=0", "broker.session.timeout.ms=60000"),
		NewLogger: func(*config.Node) (*zap.Logger, error) { return zap.NewNop(), nil },
	}
	file := filepath.Join(t.TempDir(), "seed.yaml")
	must(t, os.WriteFile(file, []byte(seed), 0o600))
	must(t, options.Seed.Add(file))
	cluster, err := devcluster.New(options)
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Close()) })
	must(t, cluster.Start(t.Context()))
	pages := cluster.Console()
	t.Cleanup(func() { must(t, pages.Close()) })
	return cluster, visitor{t: t, site: pages, from: "127.0.0.1:50000"}
}

func connect(t *testing.T, cluster *devcluster.Cluster, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(cluster.Addrs()...), kgo.ProducerLinger(0))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func commit(t *testing.T, client *kgo.Client, group, topic string, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	must(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), group, offsets))
}

// ask takes a request such as `POST topics {"name":"a"}`. A path without a leading slash is under the API.
func (v *visitor) ask(line string) *httptest.ResponseRecorder {
	parts := append(strings.SplitN(line, " ", 3), "")
	if !strings.HasPrefix(parts[1], "/") {
		parts[1] = "/api/console/" + parts[1]
	}
	request := httptest.NewRequestWithContext(v.t.Context(), parts[0], "http://localhost:9080"+parts[1], strings.NewReader(parts[2]))
	request.RemoteAddr = v.from
	request.Header.Set("Content-Type", "application/json")
	for _, cookie := range v.cookies {
		request.AddCookie(cookie)
	}
	response := httptest.NewRecorder()
	v.site.ServeHTTP(response, request)
	if cookies := (&http.Response{Header: response.Header()}).Cookies(); len(cookies) > 0 {
		v.cookies = cookies
	}
	return response
}

// check looks for each mention in the answer, or for its absence if it starts with "!".
func (v *visitor) check(line string, status int, mentions ...string) error {
	response := v.ask(line)
	body := response.Body.String()
	if response.Code != status {
		return fmt.Errorf("%s: status %d, want %d: %.2000s", line, response.Code, status, body)
	}
	for _, mention := range mentions {
		if text, unwanted := strings.CutPrefix(mention, "!"); strings.Contains(body, text) == unwanted {
			return fmt.Errorf("%s: want %s in %.2000s", line, mention, body)
		}
	}
	return nil
}

func (v *visitor) expect(line string, status int, mentions ...string) {
	v.t.Helper()
	if err := v.check(line, status, mentions...); err != nil {
		v.t.Error(err)
	}
}

func (v *visitor) await(line string, status int, mentions ...string) {
	v.t.Helper()
	deadline := time.Now().Add(time.Minute)
	for tick := time.Tick(10 * time.Millisecond); ; <-tick {
		if err := v.check(line, status, mentions...); err == nil || time.Now().After(deadline) {
			must(v.t, err)
			return
		}
	}
}

func login(mechanism, user, password string) string {
	return fmt.Sprintf(`POST session {"mechanism":%q,"user":%q,"password":%q}`, mechanism, user, password)
}
