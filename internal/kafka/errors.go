package kafka

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxMessageBytes keeps a message that echoes a client's input well inside
// the 16-bit length that older protocol versions give a string.
const maxMessageBytes = 2048

// ErrorCode is a protocol error. It is an error by itself, for refusals that
// need no explanation. Success is a nil error, never None.
type ErrorCode int16

// Error gives the code's protocol name.
func (c ErrorCode) Error() string {
	if name, ok := codeNames[c]; ok {
		return name
	}
	return "ERROR_" + strconv.Itoa(int(c))
}

// Errorf returns the code together with a message for the client. The result
// matches the code under errors.Is.
func (c ErrorCode) Errorf(format string, args ...any) error {
	return &refusal{code: c, message: fmt.Sprintf(format, args...)}
}

type refusal struct {
	code    ErrorCode
	message string
}

func (r *refusal) Error() string { return r.code.Error() + ": " + r.message }
func (r *refusal) Unwrap() error { return r.code }

// CodeOf gives the code to send for err: None for nil, and UnknownServerError
// for an error that carries no code.
func CodeOf(err error) ErrorCode {
	if err == nil {
		return None
	}
	if code, ok := errors.AsType[ErrorCode](err); ok {
		return code
	}
	return UnknownServerError
}

// WireCode is CodeOf as the integer that a response holds.
func WireCode(err error) int16 { return int16(CodeOf(err)) }

// WireMessage gives the message to send with err's code, or nil if it has none.
func WireMessage(err error) *string {
	if err == nil {
		return nil
	}
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		return nil
	}
	message := r.message
	if len(message) > maxMessageBytes {
		message = strings.ToValidUTF8(message[:maxMessageBytes], "") + "..."
	}
	return &message
}

// ErrorFromWire is the inverse of WireCode and WireMessage.
func ErrorFromWire(code int16, message *string) error {
	switch {
	case code == 0:
		return nil
	case message == nil:
		return ErrorCode(code)
	}
	return &refusal{code: ErrorCode(code), message: *message}
}
