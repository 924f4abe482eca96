package server

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
)

// reason is why a connection ended, as the metric's label spells it.
type reason string

const (
	reasonHangUp        reason = "hang_up"
	reasonShutdown      reason = "shutdown"
	reasonIdle          reason = "idle"
	reasonWrongProtocol reason = "wrong_protocol"
	reasonMalformed     reason = "malformed"
	reasonOversized     reason = "oversized"
	reasonNotServed     reason = "not_served"
	reasonFailed        reason = "request_failed"
	reasonPanic         reason = "panic"
	reasonStalled       reason = "stalled"
	reasonNotReading    reason = "not_reading"
	reasonNoMemory      reason = "no_memory"
	reasonTooMany       reason = "too_many"
	reasonNoLogin       reason = "not_logged_in"
	reasonLoginFailed   reason = "login_failed"
	reasonBacklog       reason = "backlog"
	reasonShortSection  reason = "unreadable_records"
)

// message is the reason's log line, or "" for an ordinary end. Lines are
// sampled by message, so a flood of one reason does not hide another.
func (r reason) message() string {
	switch r {
	case reasonIdle:
		return "closed an idle connection"
	case reasonWrongProtocol:
		return "closed a connection that does not speak the Kafka protocol"
	case reasonMalformed:
		return "closed a connection that sent a malformed request"
	case reasonOversized:
		return "closed a connection that sent an oversized request"
	case reasonNotServed:
		return "closed a connection that sent a request that is not served"
	case reasonFailed:
		return "closed a connection whose request failed"
	case reasonPanic:
		return "closed a connection whose request hit a bug"
	case reasonStalled:
		return "closed a connection that stalled in the middle of a request"
	case reasonNotReading:
		return "closed a connection that does not read its answers"
	case reasonNoMemory:
		return "closed a connection whose request got no memory"
	case reasonBacklog:
		return "closed a connection whose unsent answers and waiting requests held too much memory"
	case reasonTooMany:
		return "closed a connection that was one too many"
	case reasonNoLogin:
		return "closed a connection that had not logged in"
	case reasonLoginFailed:
		return "closed a connection whose login failed"
	case reasonShortSection:
		return "closed a connection whose records could not be read"
	default:
		return ""
	}
}

// closing is an error that ends a connection.
type closing struct {
	reason reason
	cause  error
}

func (r reason) because(cause error) *closing { return &closing{reason: r, cause: cause} }

func (r reason) errorf(format string, args ...any) *closing {
	return r.because(fmt.Errorf(format, args...))
}

func (c *closing) Error() string { return fmt.Sprintf("%s: %v", c.reason, c.cause) }

// asClosing gives err a reason if it has none.
func asClosing(err error, otherwise reason) *closing {
	if known, ok := errors.AsType[*closing](err); ok {
		return known
	}
	return otherwise.because(err)
}

// recoverInto, when deferred, turns a panic into an error.
func recoverInto(err *error) {
	if value := recover(); value != nil {
		*err = reasonPanic.errorf("%v\n%s", value, debug.Stack())
	}
}

// requestFailure blames err on one request.
func requestFailure(err error, otherwise reason, key, version int16) *closing {
	failure := asClosing(err, otherwise)
	return failure.reason.errorf("%s (key %d) v%d: %w", kmsg.NameForKey(key), key, version, failure.cause)
}

// report counts the connection's end and logs its cause.
func (c *connection) report(end *closing) {
	c.server.metrics.closed.WithLabelValues(string(end.reason)).Inc()
	message, level := end.reason.message(), zap.WarnLevel
	switch {
	case message == "":
		return
	case end.reason == reasonIdle:
		level = zap.InfoLevel
	case end.reason == reasonPanic:
		level = zap.ErrorLevel
	}
	const maxLoggedClientID = 256
	clientID := c.request.ClientID
	c.server.options.Refusals.Log(level, message,
		zap.String("listener", c.client.Listener),
		zap.Stringer("address", c.client.Remote),
		zap.String("client_id", clientID[:min(len(clientID), maxLoggedClientID)]),
		zap.String("cause", end.cause.Error()))
}

// foreignProtocol recognises, by a connection's first four bytes, the clients
// that people point at this port by mistake.
func foreignProtocol(first []byte) error {
	const tlsHandshake, tlsMajorVersion = 0x16, 0x03
	if first[0] == tlsHandshake && first[1] == tlsMajorVersion {
		return reasonWrongProtocol.errorf("the client began a TLS handshake, but this listener is plaintext; check its security.protocol")
	}
	switch string(first) {
	case "GET ", "HEAD", "POST", "PUT ", "DELE", "OPTI", "PATC", "CONN", "PRI ":
		return reasonWrongProtocol.errorf("the client sent an HTTP request; metrics and health checks are served at tidemark.http.address")
	}
	return nil
}
