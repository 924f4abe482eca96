package rawclient

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
)

// Access is how a client gets into a listener. The zero value is for plaintext.
type Access struct {
	TLS  *tls.Config
	SASL sasl.Mechanism
}

// Options give a franz-go client the same access.
func (a Access) Options() (options []kgo.Opt) {
	if a.TLS != nil {
		options = append(options, kgo.DialTLSConfig(a.TLS))
	}
	if a.SASL != nil {
		options = append(options, kgo.SASL(a.SASL))
	}
	return options
}

// Dial connects and logs in. The timeout becomes that of the Conn.
func (a Access) Dial(address string, timeout time.Duration) (*Conn, error) {
	conn, err := Dial(address)
	if err != nil {
		return nil, err
	}
	conn.Timeout = timeout
	if a.TLS != nil {
		encrypted := tls.Client(conn.socket, a.TLS)
		conn.socket = abruptTLS{encrypted, conn.socket}
		if err = encrypted.SetDeadline(time.Now().Add(timeout)); err == nil {
			err = encrypted.Handshake()
		}
	}
	if err == nil && a.SASL != nil {
		_, err = conn.LogIn(a.SASL, 2)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// abruptTLS closes without waiting on a frozen broker.
type abruptTLS struct {
	*tls.Conn
	raw net.Conn
}

func (c abruptTLS) Close() error { return c.raw.Close() }

// LogIn runs a handshake and an exchange with one version of SaslAuthenticate, and returns the last answer.
func (c *Conn) LogIn(mechanism sasl.Mechanism, version int16) (*kmsg.SASLAuthenticateResponse, error) {
	response, err := c.Call(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: mechanism.Name()})
	if err == nil {
		err = kerr.ErrorForCode(response.(*kmsg.SASLHandshakeResponse).ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	session, message, err := mechanism.Authenticate(context.Background(), "")
	var answer *kmsg.SASLAuthenticateResponse
	for done := false; err == nil && !done; {
		if response, err = c.Call(&kmsg.SASLAuthenticateRequest{Version: version, SASLAuthBytes: message}); err != nil {
			return nil, err
		}
		answer = response.(*kmsg.SASLAuthenticateResponse)
		if err = kerr.ErrorForCode(answer.ErrorCode); err == nil {
			done, message, err = session.Challenge(answer.SASLAuthBytes)
		}
	}
	return answer, err
}
