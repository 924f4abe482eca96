package admin

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidemark-broker/tidemark/internal/auth"
)

const dialTimeout = 10 * time.Second

// securityOptions reads security.protocol and the ssl and sasl properties.
func securityOptions(properties map[string]string) ([]kgo.Opt, error) {
	login, err := auth.NewClient(properties)
	if err != nil {
		return nil, err
	}
	options := []kgo.Opt{kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		dialer := &net.Dialer{Timeout: dialTimeout}
		host, _, _ := net.SplitHostPort(address) // the dial reports a bad address
		if secure := login.TLS(host); secure != nil {
			return (&tls.Dialer{NetDialer: dialer, Config: secure}).DialContext(ctx, network, address)
		}
		return dialer.DialContext(ctx, network, address)
	})}
	switch login.Mechanism {
	case auth.Plain:
		options = append(options, kgo.SASL(plain.Auth{User: login.User, Pass: login.Password}.AsMechanism()))
	case "SCRAM-SHA-256":
		options = append(options, kgo.SASL(scram.Auth{User: login.User, Pass: login.Password}.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		options = append(options, kgo.SASL(scram.Auth{User: login.User, Pass: login.Password}.AsSha512Mechanism()))
	case auth.OAuthBearer:
		options = append(options, kgo.SASL(oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := login.Token(ctx)
			return oauth.Auth{Token: token}, err
		})))
	}
	return options, nil
}

// isLoginFailure reports whether trying again is pointless.
func isLoginFailure(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || errors.Is(err, kerr.SaslAuthenticationFailed) ||
		errors.Is(err, kerr.UnsupportedSaslMechanism) || errors.Is(err, kerr.IllegalSaslState)
}
