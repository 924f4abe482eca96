package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
)

var (
	errUnknownUser     = errors.New("there is no such user")
	errWrongPassword   = errors.New("the password is wrong")
	errOtherAuthorized = errors.New("the authorization id is not the user's own name")
)

// plainUsers holds a sum of each password, so that comparing does not show its length.
type plainUsers map[string][sha256.Size]byte

func newPlainUsers(entry jaasEntry) (plainUsers, error) {
	if entry.options(plainModule) == nil {
		return nil, fmt.Errorf(`%s: PLAIN needs an entry such as %s required user_NAME="PASSWORD";`, entry.origin, plainModule)
	}
	users := plainUsers{}
	for _, module := range entry.modules {
		for key, password := range module.options {
			name, isUser := strings.CutPrefix(key, "user_")
			if _, earlier := users[name]; isUser && !earlier && module.class == plainModule {
				users[name] = sha256.Sum256([]byte(password))
			}
		}
	}
	return users, nil
}

// step takes the one message of RFC 4616.
func (users plainUsers) step(_ context.Context, message []byte) Outcome {
	fields := strings.SplitN(string(message), "\x00", 4)
	if len(fields) != 3 || fields[1] == "" || fields[2] == "" {
		return Outcome{Err: errors.New("the message is not an authorization id, a user and a password")}
	}
	outcome := Outcome{User: fields[1]}
	want, known := users[outcome.User]
	got := sha256.Sum256([]byte(fields[2]))
	switch matches := subtle.ConstantTimeCompare(want[:], got[:]) == 1; {
	case !known:
		outcome.Err = errUnknownUser
	case !matches:
		outcome.Err = errWrongPassword
	case fields[0] != "" && fields[0] != outcome.User:
		outcome.Err = errOtherAuthorized
	default:
		outcome.Done = true
	}
	return outcome
}
