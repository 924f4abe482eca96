package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/tidemark-broker/tidemark/internal/auth"
)

const (
	// loginTimeout is how long a connection has for TLS and SASL together.
	loginTimeout = 10 * time.Second
	// maxClaimBytes bounds how much of a name that nobody has proved is repeated.
	maxClaimBytes = 256
)

// FailedLogin is one refused attempt to prove who a client is.
type FailedLogin struct {
	Listener string
	Remote   net.Addr
	// Mechanism is that of SASL, or "TLS".
	Mechanism string
	// User is the name or the certificate's subject that was claimed, if the attempt got that far.
	User string
	// Cause holds no secret.
	Cause error
}

// run is the reading goroutine's work, from the first byte to the last.
func (c *connection) run() error {
	security := c.options.Security
	if security == nil {
		return c.transport.run(c.receive)
	}
	deadline := time.AfterFunc(loginTimeout, func() { c.abort(reasonNoLogin.errorf("it did not finish logging in within %v", loginTimeout)) })
	defer deadline.Stop()
	if settings := security.TLS(); settings != nil {
		if err := c.shakeHands(settings); err != nil {
			return err
		}
	}
	if !security.Settings.Protocol.HasSASL() {
		deadline.Stop()
		return c.transport.run(c.receive)
	}
	c.sasl = &saslState{listener: security, deadline: deadline}
	err := c.transport.run(c.receive)
	if c.sasl.refused != nil {
		return c.sasl.refused // many clients hang up on a challenge
	}
	return err
}

// shakeHands puts TLS under the connection. Without SASL, the client's certificate names it.
func (c *connection) shakeHands(settings *tls.Config) error {
	encrypted := newTLSTransport(c.socket, settings, &c.server.tlsBuffers)
	c.transport = encrypted
	if err := encrypted.conn.Handshake(); err != nil {
		return c.explainHandshake(err)
	}
	certificates := encrypted.conn.ConnectionState().PeerCertificates
	if len(certificates) == 0 || c.options.Security.Settings.Protocol.HasSASL() {
		return nil
	}
	user, err := c.options.Security.UserOf(certificates[0])
	if err != nil {
		return c.failLogin("TLS", auth.Subject(certificates[0]), err)
	}
	c.client.Principal = "User:" + user
	return nil
}

func (c *connection) explainHandshake(err error) error {
	if _, foreign := errors.AsType[tls.RecordHeaderError](err); foreign {
		return reasonWrongProtocol.errorf("the client does not speak TLS, which this listener needs; check its security.protocol")
	}
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok && len(refused.UnverifiedCertificates) > 0 {
		return c.failLogin("TLS", auth.Subject(refused.UnverifiedCertificates[0]), refused.Err)
	}
	broken, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case isNetwork && broken.Op == "remote error":
		return c.failLogin("TLS", "", fmt.Errorf("the client broke off the handshake; check that it trusts this node's certificate: %w", broken.Err))
	case isNetwork && broken.Op != "local error", errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), c.interrupted() != nil:
		return err // such as a health check that only connects
	}
	return c.failLogin("TLS", "", err)
}

// failLogin is where every failed login passes. It returns the connection's end.
func (c *connection) failLogin(mechanism, user string, cause error) *closing {
	mechanism, user = mechanism[:min(len(mechanism), maxClaimBytes)], user[:min(len(user), maxClaimBytes)]
	if report := c.server.options.LoginFailed; report != nil {
		report(FailedLogin{Listener: c.client.Listener, Remote: c.client.Remote, Mechanism: mechanism, User: user, Cause: cause})
	}
	return reasonLoginFailed.errorf("as %q by %q: %w", user, mechanism, cause)
}

// closeSocket ends TLS properly, if there is any.
func (c *connection) closeSocket() {
	if encrypted, ok := c.transport.(*tlsTransport); ok && !c.deaf.Load() {
		encrypted.farewell()
	}
	_ = c.socket.Close()
}
