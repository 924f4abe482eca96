package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// Client is how a tool or a node secures its connections. Any goroutine may use it.
type Client struct {
	// Mechanism is empty without SASL.
	Mechanism string
	// User and Password are for PLAIN and SCRAM.
	User, Password string

	tls    *atomic.Pointer[material] // nil without TLS
	tokens *tokenSource
}

// Exchange sends one SASL message, and returns the server's reply or its refusal.
type Exchange func(message []byte) ([]byte, error)

// NewClient reads security.protocol, ssl.* and sasl.* among a Java client's properties.
func NewClient(properties map[string]string) (*Client, error) {
	settings, err := config.ClientSecurity(properties)
	if err != nil {
		return nil, err
	}
	return NewNodeClient(settings, "sasl.mechanism", settings.Mechanisms[0], nil)
}

// NewNodeClient is for reaching other nodes on a listener, by the mechanism
// that the setting mechanismKey names. If this node has that listener too, the
// client shares its stores and follows their renewals.
func NewNodeClient(settings config.Security, mechanismKey string, m config.Mechanism, own *Listener) (*Client, error) {
	c := new(Client)
	switch {
	case !settings.Protocol.HasTLS():
	case own != nil:
		c.tls = &own.tls
	default:
		loaded, err := loadMaterial(settings.TLS)
		if err != nil {
			return nil, err
		}
		c.tls = new(atomic.Pointer[material])
		c.tls.Store(loaded)
	}
	if !settings.Protocol.HasSASL() {
		return c, nil
	}
	if err := checkMechanism(m.Name); err != nil {
		return nil, fmt.Errorf("%s: %w", mechanismKey, err)
	}
	if own != nil && own.mechanisms[m.Name] == nil {
		return nil, fmt.Errorf("%s: %s is not among the listener's sasl.enabled.mechanisms", mechanismKey, m.Name)
	}
	entry, err := findJAAS(settings, m)
	if err == nil {
		err = c.takeCredentials(m, entry)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Client) takeCredentials(m config.Mechanism, entry jaasEntry) (err error) {
	if c.Mechanism = m.Name; m.Name == OAuthBearer {
		c.tokens, err = newTokenSource(m.OAuth, entry)
		return err
	}
	// In Java either module serves either mechanism.
	classes := []string{scramModule, plainModule}
	if m.Name == Plain {
		classes = []string{plainModule, scramModule}
	}
	for _, class := range classes {
		if options := entry.options(class); options["username"] != "" && options["password"] != "" {
			c.User, c.Password = options["username"], options["password"]
			return nil
		}
	}
	return fmt.Errorf(`%s: logging in by %s needs an entry such as %s required username="NAME" password="PASSWORD";`, entry.origin, m.Name, classes[0])
}

// TLS gives the configuration for a connection to a host, or nil without TLS.
func (c *Client) TLS(host string) *tls.Config {
	if c.tls == nil {
		return nil
	}
	return c.tls.Load().client(host)
}

// Token gives a token for OAUTHBEARER, which it keeps for half of its life.
func (c *Client) Token(ctx context.Context) (string, error) {
	if c.tokens == nil {
		return "", errors.New("the mechanism is not OAUTHBEARER")
	}
	return c.tokens.token(ctx)
}

// KeepFresh renews the client's token until ctx ends, so that no login with a
// valid one waits for the issuer. It returns at once if there is nothing to renew.
func (c *Client) KeepFresh(ctx context.Context) {
	if c.tokens != nil && c.tokens.client != nil {
		c.tokens.keepFresh(ctx)
	}
}

// ScramUser is the credential that lets this client in. It is zero unless the mechanism is SCRAM.
func (c *Client) ScramUser() ScramUser {
	mechanism := ScramByName(c.Mechanism)
	credential, err := mechanism.declared(map[string]string{"name": c.User, "password": c.Password})
	if err != nil || !mechanism.IsKnown() {
		return ScramUser{}
	}
	return ScramUser{c.User, mechanism, credential}
}

// LogIn runs the client's side of the mechanism.
func (c *Client) LogIn(ctx context.Context, exchange Exchange) error {
	switch c.Mechanism {
	case Plain:
		_, err := exchange([]byte("\x00" + c.User + "\x00" + c.Password))
		return err
	case OAuthBearer:
		token, err := c.Token(ctx)
		if err != nil {
			return err
		}
		challenge, err := exchange([]byte("n,,\x01auth=Bearer " + token + "\x01\x01"))
		if len(challenge) > 0 {
			return fmt.Errorf("the token was refused: %.200q", challenge)
		}
		return err
	}
	return ScramByName(c.Mechanism).logIn(c.User, c.Password, exchange)
}
