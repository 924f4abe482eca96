package console_test

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/auth/authtest"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/node"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	httpAddress = "127.0.0.1:9080"
	onClients   = "tidemark.console.listener=clients"
)

// serve starts a sole node whose listener CLIENTS has the given protocol.
func serve(t *testing.T, protocol string, settings ...string) (visitor, error) {
	loaded, err := config.Load([]byte{}, append([]string{
		"node.id=1", "process.roles=broker,controller", "log.dirs=" + t.TempDir(), "tidemark.http.address=" + httpAddress,
		"listeners=CLIENTS://127.0.0.1:0", "inter.broker.listener.name=CLIENTS", "connection.failed.authentication.delay.ms=0",
		"listener.security.protocol.map=INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT,CLIENTS:" + protocol,
	}, settings...))
	if err != nil {
		return visitor{}, err
	}
	var web net.Addr
	running, err := node.Start(t.Context(), node.Options{
		Config: loaded, Disk: vfs.OS{}, Dial: peer.DialTCP, Log: zap.NewNop(), Metrics: prometheus.NewRegistry(),
		Listen: func(address string) (net.Listener, error) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err == nil && address == httpAddress {
				web = listener.Addr()
			}
			return listener, err
		},
	})
	if err != nil {
		return visitor{}, err
	}
	t.Cleanup(func() { must(t, running.Stop()) })
	return visitor{t: t, site: &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Host = web.String() }}}, nil
}

func TestANodeServesTheConsoleOnlyWhenAskedAndOnlyToItsOwnNames(t *testing.T) {
	v, err := serve(t, "PLAINTEXT")
	must(t, err)
	v.expect("GET /", 404)
	v.expect("GET topics", 404)

	v, err = serve(t, "PLAINTEXT", onClients, "tidemark.console.hosts=a.example, kafka.example")
	must(t, err)
	v.expect("GET /", 200, "Tidemark")
	v.expect("GET session", 200, `"dev":false`)
	v.expect("GET cluster", 200, `{"id":1,"votes":true`)
	v.expect(`POST topics {"name":"orders"}`, 405)
	v.expect(`POST records {"topic":"orders"}`, 405)
	v.expect(`POST /api/dev/faults/reset {}`, 404)
	for _, path := range []string{"/", "/console/app.js", "/api/console/topics"} {
		for _, c := range []struct {
			host, origin string
			want         int
		}{{"kafka.example", "https://kafka.example", 200}, {"other.example", "", 403}, {"kafka.example", "https://other.example", 403}} {
			request, response := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+c.host+path, nil), httptest.NewRecorder()
			request.Header.Set("Origin", c.origin)
			if v.site.ServeHTTP(response, request); response.Code != c.want {
				t.Errorf("%s at %s from %q: status %d, want %d", path, c.host, c.origin, response.Code, c.want)
			}
		}
	}
}

func TestAConsoleThatWouldLendRightsStopsTheStart(t *testing.T) {
	const two, onInternal = "listeners=CLIENTS://127.0.0.1:0,INTERNAL://127.0.0.1:0", "tidemark.console.listener=INTERNAL"
	for _, c := range []struct {
		mention, protocol string
		settings          []string
	}{
		{"requires a client certificate", "SSL", []string{onClients, "ssl.client.auth=required"}},
		{"requires a client certificate", "SASL_SSL", []string{onClients, "listener.name.clients.ssl.client.auth=required"}},
		{"around that of CLIENTS", "SASL_PLAINTEXT", []string{two, onInternal}},
		{"around that of CLIENTS", "SSL", []string{two, onInternal, "ssl.client.auth=required"}},
		{"the brokers' own", "PLAINTEXT", []string{two, onClients, "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"}},
		{"no listener for clients", "PLAINTEXT", []string{"tidemark.console.listener=CONTROLLER"}},
		{"set tidemark.http.address", "PLAINTEXT", []string{onClients, "tidemark.http.address="}},
		{"there is no console", "PLAINTEXT", []string{"tidemark.console.hosts=kafka.example"}},
		{"without a scheme", "PLAINTEXT", []string{onClients, "tidemark.console.hosts=https://kafka.example"}},
	} {
		if _, err := serve(t, c.protocol, c.settings...); err == nil || !strings.Contains(err.Error(), c.mention) {
			t.Errorf("%s with %q: %v, want a mention of %q", c.protocol, c.settings, err, c.mention)
		}
	}
}

func TestTheNodesCertificateIsNotLent(t *testing.T) {
	identity := authtest.SelfSigned(t, "node", "localhost")
	v, err := serve(t, "SSL", onClients, "ssl.keystore.key="+identity, "ssl.truststore.certificates="+identity, "ssl.client.auth=requested",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:CN=node")
	must(t, err)
	v.expect("GET cluster", 200, `"quorum":null`, "the right to describe the cluster")
}

func TestATokenLogsInOverTLS(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	keys, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{KeyID: "k", Key: key.Public()}}})
	must(t, err)
	file := filepath.Join(t.TempDir(), "keys.json")
	must(t, os.WriteFile(file, keys, 0o600))
	v, err := serve(t, "SASL_SSL", onClients, "ssl.keystore.key="+authtest.SelfSigned(t, "node", "elsewhere"),
		"sasl.enabled.mechanisms=OAUTHBEARER", "sasl.oauthbearer.jwks.endpoint.url=file://"+file,
		"sasl.oauthbearer.allow.unverified.issuer=true", "sasl.oauthbearer.allow.unverified.audience=true")
	must(t, err)
	withToken := func(life time.Duration) string {
		signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: jose.JSONWebKey{KeyID: "k", Key: key}}, nil)
		must(t, err)
		token, err := jwt.Signed(signer).Claims(map[string]any{"sub": "billing", "iat": time.Now().Unix(), "exp": time.Now().Add(life).Unix()}).Serialize()
		must(t, err)
		return fmt.Sprintf(`POST session {"mechanism":"OAUTHBEARER","token":%q}`, token)
	}
	v.expect(withToken(-time.Hour), 401)
	v.expect("GET cluster", 401)
	v.expect(withToken(time.Hour), 200, `"user":"billing"`)
	v.expect("GET cluster", 200, `"brokers":[{"id":1`)
}
