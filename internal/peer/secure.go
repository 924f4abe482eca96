package peer

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/auth"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const maxLoginResponseBytes = 64 << 10

// Secure returns a Dial whose connections have done TLS and SASL. A Conn logs
// in again before such a connection's session runs out, because other nodes
// take a closed connection for a sign of death.
func Secure(dial Dial, client *auth.Client) Dial {
	return func(ctx context.Context, address string) (net.Conn, error) {
		host, _, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		raw, err := dial(ctx, address)
		if err != nil {
			return nil, err
		}
		s := &securedSocket{Conn: raw, raw: raw, client: client, address: address}
		if settings := client.TLS(host); settings != nil {
			encrypted := tls.Client(raw, settings)
			if s.Conn, err = encrypted, encrypted.HandshakeContext(ctx); err != nil {
				err = fmt.Errorf("TLS with %s: %w", address, err)
			}
		}
		if err == nil && client.Mechanism != "" {
			err = s.logIn(ctx)
		}
		if err != nil {
			_ = raw.Close()
			return nil, err
		}
		return s, nil
	}
}

type securedSocket struct {
	net.Conn
	raw     net.Conn
	client  *auth.Client
	address string
	// renewAt is when to log in again, or zero for never.
	renewAt time.Time
}

// Close leaves out TLS's closing message, which could block for seconds.
func (s *securedSocket) Close() error { return s.raw.Close() }

func (s *securedSocket) logIn(ctx context.Context) error {
	conn := New(Options{Address: s.address, ClientID: "node-login", MaxResponseBytes: maxLoginResponseBytes})
	conn.socket, s.renewAt = s, time.Time{}
	began, lifetime := time.Now(), time.Duration(0)
	response, err := conn.Request(ctx, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: s.client.Mechanism})
	if err == nil {
		err = kafka.ErrorFromWire(response.(*kmsg.SASLHandshakeResponse).ErrorCode, nil)
	}
	if err == nil {
		err = s.client.LogIn(ctx, func(message []byte) ([]byte, error) {
			response, err := conn.Request(ctx, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: message})
			if err != nil {
				return nil, err
			}
			reply := response.(*kmsg.SASLAuthenticateResponse)
			lifetime = time.Duration(reply.SessionLifetimeMillis) * time.Millisecond
			return reply.SASLAuthBytes, kafka.ErrorFromWire(reply.ErrorCode, reply.ErrorMessage)
		})
	}
	if err != nil {
		// The code is left as text, so that no caller takes it for the answer to its own request.
		return fmt.Errorf("log in to %s by %s: %s", s.address, s.client.Mechanism, err.Error())
	}
	if lifetime > 0 {
		s.renewAt = began.Add(lifetime / 3 * 2)
	}
	return nil
}

// renewLogin logs in again on a socket from Secure, if that is due.
func renewLogin(ctx context.Context, socket net.Conn) error {
	if s, ok := socket.(*securedSocket); ok && !s.renewAt.IsZero() && time.Now().After(s.renewAt) {
		return s.logIn(ctx)
	}
	return nil
}
