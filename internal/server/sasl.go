package server

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/auth"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/pace"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// saslState is where a connection on a SASL listener stands. The server holds
// it, so that no Handler ever sees a request of somebody who has not logged in,
// other than ApiVersions.
type saslState struct {
	listener *auth.Listener
	// deadline runs while a login is owed or under way.
	deadline *time.Timer

	// login is the exchange under way, or nil.
	login *auth.Login
	// bare is set while its messages have no headers, as after version 0 of the handshake.
	bare bool
	// refused is the end of a login whose refusal takes one more message.
	refused *closing

	// mechanism is empty until the first login has succeeded.
	mechanism string
	// expiry is when the login runs out, or zero.
	expiry time.Time
}

// admitBySASL lets through only what the state of the login allows.
func (c *connection) admitBySASL(key kmsg.Key, policy Policy) (Policy, error) {
	switch s := c.sasl; {
	case s.login != nil && key == kmsg.SASLAuthenticate:
		c.proven = c.proven && s.mechanism != ""
		return Policy{MaxBytes: s.login.MaxMessageBytes}, nil
	case s.login != nil:
		return policy, reasonNoLogin.errorf("it came in the middle of a login")
	case key == kmsg.SASLHandshake, key == kmsg.ApiVersions && s.mechanism == "":
		policy.MaxBytes = auth.MaxSmallMessageBytes
	case s.mechanism == "":
		return policy, reasonNoLogin.errorf("it came before a login, which this listener needs; check the client's security.protocol")
	case !s.expiry.IsZero() && time.Now().After(s.expiry):
		return policy, reasonNoLogin.errorf("the login of %.256q has run out, and was not repeated", c.client.Principal)
	}
	return policy, nil
}

// beginBareFrame is beginFrame for a message without a header.
func (c *connection) beginBareFrame() error {
	size, login := int(int32(binary.BigEndian.Uint32(c.input.take(wire.SizeBytes)))), c.sasl.login
	if size < 1 || size > login.MaxMessageBytes {
		return c.failLogin(login.Mechanism, "", fmt.Errorf("a message claims %d bytes, and must have 1 to %d", size, login.MaxMessageBytes))
	}
	c.frame, c.proven = frame{size: size, key: int16(kmsg.SASLAuthenticate)}, false
	return nil
}

// takes reports whether a frame is part of a login. Any other SASL request is
// the Handler's to refuse. As on Kafka, only a login that runs out can be repeated.
func (s *saslState) takes(f *frame) bool {
	return s.login != nil || f.key == int16(kmsg.SASLHandshake) && (s.mechanism == "" || !s.expiry.IsZero() && f.version > 0)
}

// handleSASL answers a frame that the login takes. With an error too, the answer is sent.
func (c *connection) handleSASL(frame []byte) (err error) {
	defer recoverInto(&err)
	defer c.dropFrame()
	defer c.noteProgress()
	request := &c.request
	if !c.sasl.bare {
		if frame, err = request.Decode(frame); err != nil {
			return requestFailure(err, reasonMalformed, c.frame.key, c.frame.version)
		}
	}
	if c.ready == nil {
		c.ready = c.server.responses.Get().(*wire.Response)
	}
	c.ready.Begin(request.CorrelationID)
	c.answered = true
	if c.sasl.login == nil {
		return c.beginLogin(frame)
	}
	return c.continueLogin(frame)
}

func (c *connection) beginLogin(body []byte) error {
	s, request := c.sasl, kmsg.SASLHandshakeRequest{Version: c.request.Version}
	if err := request.ReadFrom(body); err != nil {
		return requestFailure(err, reasonMalformed, c.frame.key, c.frame.version)
	}
	response := &kmsg.SASLHandshakeResponse{Version: request.Version, SupportedMechanisms: s.listener.Mechanisms()}
	defer c.ready.Encode(response)
	login, enabled := s.listener.Begin(request.Mechanism)
	if !enabled {
		response.ErrorCode = int16(kafka.UnsupportedSASLMechanism)
		return c.holdBack(c.failLogin(request.Mechanism, "", errors.New("the mechanism is not among the listener's sasl.enabled.mechanisms")))
	}
	if s.login, s.bare = &login, request.Version == 0; s.mechanism != "" {
		s.deadline.Reset(loginTimeout)
	}
	return nil
}

func (c *connection) continueLogin(message []byte) (err error) {
	s := c.sasl
	if !s.bare {
		if message, err = wire.SASLMessage(c.request.Version, message); err != nil {
			return c.failLogin(s.login.Mechanism, "", err)
		}
	}
	if s.refused != nil {
		return c.refuseLogin(s.refused)
	}
	outcome := s.login.Step(c.ctx, message)
	if outcome.Done && s.mechanism != "" && (s.mechanism != s.login.Mechanism || c.client.Principal != "User:"+outcome.User) {
		return c.refuseLogin(c.failLogin(s.login.Mechanism, outcome.User, errors.New("a repeated login must keep the user and the mechanism")))
	}
	if outcome.Err != nil {
		if s.refused = c.failLogin(s.login.Mechanism, outcome.User, outcome.Err); outcome.Reply == nil {
			return c.refuseLogin(s.refused)
		}
	}
	response := &kmsg.SASLAuthenticateResponse{Version: c.request.Version, SASLAuthBytes: outcome.Reply, ErrorMessage: new("")}
	bare := s.bare
	if outcome.Done {
		response.SessionLifetimeMillis = c.finishLogin(outcome).Milliseconds()
	}
	if bare {
		c.ready.EncodeBare(outcome.Reply)
	} else {
		c.ready.Encode(response)
	}
	return nil
}

// finishLogin gives how long the login lasts, or 0 for no limit.
func (c *connection) finishLogin(outcome auth.Outcome) time.Duration {
	s := c.sasl
	lifetime := s.login.MaxSession
	if left := max(time.Until(outcome.Expiry), time.Millisecond); !outcome.Expiry.IsZero() && (lifetime == 0 || left < lifetime) {
		lifetime = left
	}
	if lifetime > 0 {
		s.expiry = time.Now().Add(lifetime)
	}
	if s.mechanism == "" {
		c.client.Principal = "User:" + outcome.User
	}
	s.mechanism, s.login, s.bare = s.login.Mechanism, nil, false
	s.deadline.Stop()
	return lifetime
}

// refuseLogin tells the client the same whatever the cause. Without headers, only closing can.
func (c *connection) refuseLogin(end *closing) error {
	if s := c.sasl; !s.bare {
		c.ready.Encode(&kmsg.SASLAuthenticateResponse{
			Version: c.request.Version, ErrorCode: int16(kafka.SASLAuthenticationFailed),
			ErrorMessage: new("Authentication failed: invalid credentials for SASL mechanism " + s.login.Mechanism),
		})
	}
	return c.holdBack(end)
}

// holdBack slows down guessing, and clients that try again at once.
func (c *connection) holdBack(end *closing) error {
	c.dropFrame()
	pace.Sleep(c.ctx, c.sasl.listener.Settings.FailureDelay)
	return end
}
