package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// keysPause is the least time between two readings of the keys, whatever tokens arrive.
const keysPause = 5 * time.Second

// keySet is the issuer's public keys. Logins read them again when they are old
// or lack a token's key, and keep the last good ones while the issuer is down.
type keySet struct {
	source *endpoint
	maxAge time.Duration
	// turn is held while reading.
	turn  chan struct{}
	state atomic.Pointer[keyState]
}

type keyState struct {
	keys            []jose.JSONWebKey
	readAt, triedAt time.Time
	err             error // of the last try
}

// read replaces seen, unless another login has done so meanwhile.
func (s *keySet) read(ctx context.Context, seen *keyState) *keyState {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return seen
	}
	if current := s.state.Load(); current != seen {
		return current
	}
	keys, err := s.fetch(ctx)
	next := &keyState{keys: keys, readAt: time.Now(), triedAt: time.Now(), err: err}
	if err != nil && seen != nil {
		next.keys, next.readAt = seen.keys, seen.readAt
	}
	s.state.Store(next)
	return next
}

func (s *keySet) fetch(ctx context.Context) (keys []jose.JSONWebKey, err error) {
	content, err := s.source.get(ctx)
	if err != nil {
		return nil, err
	}
	var set struct{ Keys []json.RawMessage }
	_ = json.Unmarshal(content, &set) // what is no key set has no keys
	for _, raw := range set.Keys {
		// A set may hold kinds of key that are not for us.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && key.Use != "enc" {
			if public := key.Public(); public.Valid() {
				keys = append(keys, public)
			}
		}
	}
	if len(keys) == 0 {
		return nil, s.source.failure(errors.New("it is no JWKS with a public signing key"))
	}
	return keys, nil
}

func (s *keySet) verify(ctx context.Context, token *jose.JSONWebSignature) error {
	header := token.Signatures[0].Header
	fits := func(key jose.JSONWebKey) bool {
		return (header.KeyID == "" || key.KeyID == header.KeyID) && (key.Algorithm == "" || key.Algorithm == header.Algorithm)
	}
	state := s.state.Load()
	isDue := time.Since(state.readAt) > s.maxAge && len(s.turn) == 0 || !slices.ContainsFunc(state.keys, fits)
	if isDue && time.Since(state.triedAt) > keysPause {
		state = s.read(ctx, state)
	}
	for _, key := range state.keys {
		if fits(key) {
			if _, err := token.Verify(key); err == nil {
				return nil
			}
		}
	}
	if state.err != nil {
		return fmt.Errorf("no known key signed the token, and the keys cannot be read: %w", state.err)
	}
	return errors.New("none of the issuer's keys signed the token")
}
