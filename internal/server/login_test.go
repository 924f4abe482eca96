package server

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/auth"
	"github.com/tidemark-broker/tidemark/internal/auth/authtest"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

const keyHandshake, keyAuthenticate = int16(kmsg.SASLHandshake), int16(kmsg.SASLAuthenticate)

// admitsAll lets the server's own rules show.
type admitsAll struct{ handleFunc }

func (admitsAll) Admit(string, int16, int16) (Policy, error) { return Policy{}, nil }

// secure makes later dials go to a listener on which the user a has the password hunter2.
func (r *rig) secure(protocol string) {
	settings, err := config.Load([]byte("listeners=L://:1\nsasl.enabled.mechanisms=PLAIN\nlistener.security.protocol.map=L:"+protocol), []string{
		"ssl.keystore.key=" + authtest.SelfSigned(r.t, "broker"),
		"listener.name.l.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_a=hunter2;",
	})
	must(r.t, err)
	security, err := auth.OpenListener(r.t.Context(), settings.Security("L"), nil)
	must(r.t, err)
	r.options.Handler = admitsAll{r.options.Handler.(handleFunc)}
	r.addListener(ListenerOptions{Security: security})
}

func (r *rig) dialTLS() peer {
	return peer{tls.Client(r.dial().Conn, &tls.Config{InsecureSkipVerify: true}), r.t}
}

// shake uses version 0, after which messages are bare.
func (p peer) shake() {
	p.send(framed(keyHandshake, 1, "\x00\x05PLAIN"))
	p.want(1, "\x00\x00\x00\x00\x00\x01\x00\x05PLAIN")
}

func bare(message string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(message)))) + message
}

func TestALoginNamesTheClientAndLiftsTheLimits(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start(Options{}, func(_ context.Context, request *Request, out *wire.Response) (Later, error) {
			say(out, fmt.Sprint(request.Client.Principal, " ", len(request.Body)))
			return nil, nil
		})
		r.secure("SASL_SSL")
		p := r.dialTLS()
		p.shake()
		p.send(bare("\x00a\x00hunter2"))
		_, err := io.ReadFull(p, make([]byte, wire.SizeBytes))
		must(t, err)
		time.Sleep(2 * loginTimeout)
		p.send(framed(keyPlain, 2, filler(1<<20)))
		p.want(2, "User:a 1048576")
	})
}

func TestBeforeALoginAConnectionGetsLittle(t *testing.T) {
	for name, test := range map[string]struct {
		act    func(r *rig)
		reason reason
		cause  string
		failed string
	}{
		"silence":          {func(r *rig) { r.dial(); time.Sleep(loginTimeout) }, reasonNoLogin, "within 10s", ""},
		"half a login":     {func(r *rig) { r.dialTLS().shake(); time.Sleep(loginTimeout) }, reasonNoLogin, "within 10s", ""},
		"a health check":   {func(r *rig) { must(r.t, r.dial().Close()) }, reasonHangUp, "", ""},
		"plaintext":        {func(r *rig) { r.dial().send(framed(keyPlain, 1, "")) }, reasonWrongProtocol, "does not speak TLS", ""},
		"a request":        {func(r *rig) { r.dialTLS().send(claimed(1<<20, keyPlain, 1)) }, reasonNoLogin, "before a login", ""},
		"an early message": {func(r *rig) { r.dialTLS().send(claimed(100, keyAuthenticate, 1)) }, reasonNoLogin, "before a login", ""},
		"a large greeting": {func(r *rig) { r.dialTLS().send(claimed(9000, int16(kmsg.ApiVersions), 1)) }, reasonOversized, "8192", ""},
		"a large message": {
			func(r *rig) { p := r.dialTLS(); p.shake(); p.send("\x00\x10\x00\x00") }, reasonLoginFailed, "1 to 8192", "CLIENT PLAIN ;",
		},
		"a wrong password": {
			func(r *rig) { p := r.dialTLS(); p.shake(); p.send(bare("\x00a\x00hunter22")) }, reasonLoginFailed, "password is wrong", "CLIENT PLAIN a;",
		},
		"a client that trusts another": {
			func(r *rig) { _ = tls.Client(r.dial().Conn, &tls.Config{ServerName: "other"}).Handshake() }, reasonLoginFailed, "that it trusts", "CLIENT TLS ;",
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				var failed string
				r.start(Options{LoginFailed: func(f FailedLogin) { failed += fmt.Sprint(f.Listener, " ", f.Mechanism, " ", f.User, ";") }},
					func(context.Context, *Request, *wire.Response) (Later, error) { panic("a request got through") })
				r.secure("SASL_SSL")
				test.act(r)
				r.wantEnd(test.reason, test.cause)
				if logged := fmt.Sprint(r.logs.All()); failed != test.failed || strings.Contains(logged, "hunter2") {
					t.Errorf("reported %q, and logged %s", failed, logged)
				}
			})
		})
	}
}

func TestSectionsArriveWholeOverTLS(t *testing.T) {
	onBothNetworks(t, func(t *testing.T, r *rig) {
		lengths := []int{3 << 20, 100, tlsChunkBytes, 0, tlsChunkBytes + 1, 40_000}
		log := newSegment(t, 3<<20)
		r.start(Options{}, log.serve(lengths...))
		r.secure("SSL")
		p := r.dialTLS()
		p.send(framed(keyPlain, 0, ""))
		_, body := p.receive()
		response := kmsg.FetchResponse{Version: 4}
		must(t, response.ReadFrom([]byte(body)))
		for i, length := range lengths {
			if string(response.Topics[0].Partitions[i].RecordBatches) != log.content[i:i+length] {
				t.Errorf("section %d differs", i)
			}
		}
	})
}

func TestAShortSectionClosesATLSConnection(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start(Options{}, newSegment(t, 200_000).serve(200_001, 50_000))
		r.secure("SSL")
		p := r.dialTLS()
		p.send(framed(keyPlain, 1, ""))
		if n := p.drain(); n > 200_100 {
			t.Fatalf("%d bytes arrived, so some followed the gap", n)
		}
		r.wantEnd(reasonShortSection, "unexpected EOF")
	})
}

// BenchmarkSectionsOverTLS includes the client's decryption.
func BenchmarkSectionsOverTLS(b *testing.B) {
	r := overTCP(b)
	r.start(Options{}, newSegment(b, 1<<20).serve(1<<20))
	r.secure("SSL")
	p, request := r.dialTLS(), []byte(framed(keyPlain, 0, ""))
	p.send(string(request))
	_, body := p.receive()
	answer := make([]byte, 2*wire.SizeBytes+len(body))
	b.SetBytes(int64(len(answer)))
	b.ReportAllocs()
	for b.Loop() {
		_, err := p.Write(request)
		must(b, err)
		_, err = io.ReadFull(p, answer)
		must(b, err)
	}
}
