package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/json"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// invalidToken is the challenge by which RFC 7628 refuses a token.
const invalidToken = `{"status":"invalid_token"}`

// tokenChecker accepts signed JWTs. Unlike Kafka, it has no mode for unsigned ones.
type tokenChecker struct {
	config.OAuth
	keys *keySet
}

func newTokenChecker(settings config.OAuth, entry jaasEntry) (*tokenChecker, error) {
	switch {
	case settings.KeysURL == "":
		return nil, errors.New("OAUTHBEARER takes only signed tokens; set sasl.oauthbearer.jwks.endpoint.url")
	case settings.Issuer == "" && !settings.AnyIssuer:
		return nil, errors.New("set sasl.oauthbearer.expected.issuer, or sasl.oauthbearer.allow.unverified.issuer=true")
	case len(settings.Audience) == 0 && !settings.AnyAudience:
		return nil, errors.New("set sasl.oauthbearer.expected.audience, or sasl.oauthbearer.allow.unverified.audience=true")
	}
	source, err := newEndpoint("sasl.oauthbearer.jwks.endpoint.url", settings.KeysURL, entry)
	if err != nil {
		return nil, err
	}
	return &tokenChecker{settings, &keySet{source: source, maxAge: settings.KeysRefresh, turn: make(chan struct{}, 1)}}, nil
}

// step takes the client's first message of RFC 7628.
func (c *tokenChecker) step(ctx context.Context, message []byte) Outcome {
	authorized, token, ok := parseBearerMessage(string(message))
	if !ok {
		return Outcome{Err: errors.New("the OAUTHBEARER message is malformed")}
	}
	outcome := c.check(ctx, token)
	switch {
	case outcome.Err != nil:
		outcome.Reply = []byte(invalidToken)
	case authorized != "" && authorized != outcome.User:
		outcome.Err = errOtherAuthorized
	default:
		outcome.Done = true
	}
	return outcome
}

func parseBearerMessage(message string) (authorized, token string, ok bool) {
	header, pairs, _ := strings.Cut(message, ",\x01")
	name, ok := strings.CutPrefix(header, "n,")
	if ok && name != "" {
		authorized, ok = saslName(name, "a=")
	}
	for pair := range strings.SplitSeq(pairs, "\x01") {
		if value, found := strings.CutPrefix(pair, "auth="); found {
			if scheme, rest, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Bearer") {
				token = strings.TrimSpace(rest)
			}
		}
	}
	return authorized, token, ok && token != "" && strings.HasSuffix(pairs, "\x01\x01")
}

func (c *tokenChecker) check(ctx context.Context, token string) (outcome Outcome) {
	// The library's errors can quote the token, so none is passed on.
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
	})
	if err != nil {
		return Outcome{Err: errors.New("the token is not a JWT with an RSA, ECDSA or EdDSA signature")}
	}
	var claims jwt.Claims
	var all map[string]json.RawMessage
	payload := signed.UnsafePayloadWithoutVerification()
	if json.Unmarshal(payload, &claims) != nil || json.Unmarshal(payload, &all) != nil {
		return Outcome{Err: errors.New("the token's claims are malformed")}
	}
	_ = json.Unmarshal(all[c.SubjectClaim], &outcome.User) // an empty name is refused below
	outcome.User = strings.TrimSpace(outcome.User)
	if outcome.Err = c.keys.verify(ctx, signed); outcome.Err != nil {
		return outcome
	}
	switch now := time.Now(); {
	case outcome.User == "":
		outcome.Err = fmt.Errorf("the token has no %s claim", c.SubjectClaim)
	case claims.Expiry == nil || claims.IssuedAt == nil:
		outcome.Err = errors.New("the token lacks the exp or the iat claim")
	case !now.Add(-c.ClockSkew).Before(claims.Expiry.Time()):
		outcome.Err = fmt.Errorf("the token expired at %s", claims.Expiry.Time().UTC().Format(time.RFC3339))
	case claims.NotBefore != nil && now.Add(c.ClockSkew).Before(claims.NotBefore.Time()):
		outcome.Err = fmt.Errorf("the token is not valid until %s", claims.NotBefore.Time().UTC().Format(time.RFC3339))
	case c.Issuer != "" && claims.Issuer != c.Issuer:
		outcome.Err = fmt.Errorf("the token's issuer is %.200q", claims.Issuer)
	case len(c.Audience) > 0 && !slices.ContainsFunc(c.Audience, claims.Audience.Contains):
		outcome.Err = fmt.Errorf("the token's audience is %.200q", strings.Join(claims.Audience, ","))
	default:
		outcome.Expiry = claims.Expiry.Time()
	}
	return outcome
}
