package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// MaxSmallMessageBytes bounds whatever a client may send before it has logged in, except a token.
const MaxSmallMessageBytes = 8 << 10

// Listener is the security of one listener. Any goroutine may use it.
type Listener struct {
	// Settings are those that it was opened with.
	Settings config.Security
	// Warnings are lines for the log at start.
	Warnings []string

	tls        atomic.Pointer[material]
	rules      principalRules
	mechanisms map[string]func() Login
}

// Outcome is what became of one message of a login.
type Outcome struct {
	// User is the name that the client claims, once that is known.
	User string
	// Reply goes to the client. With Err it is a challenge that precedes the refusal.
	Reply []byte
	// Done is set once User is proved.
	Done bool
	// Expiry is when the proof runs out, or zero.
	Expiry time.Time
	// Err is why the login failed. It is for the operator, and not for the client.
	Err error
}

// Login is the server's side of one SASL exchange.
type Login struct {
	Mechanism string
	// Step takes the client's next message, and does not keep it.
	Step            func(ctx context.Context, message []byte) Outcome
	MaxMessageBytes int
	// MaxSession is how long the login may last, or 0.
	MaxSession time.Duration
}

// OpenListener loads all that a listener needs. An error names the file or setting, and the cause.
func OpenListener(ctx context.Context, settings config.Security, users ScramUsers) (*Listener, error) {
	l := &Listener{Settings: settings, mechanisms: map[string]func() Login{}}
	var err error
	if settings.Protocol.HasTLS() {
		err = l.openTLS()
	}
	if settings.Protocol.HasSASL() && err == nil {
		err = l.openSASL(ctx, users)
	}
	if err != nil {
		return nil, fmt.Errorf("listener %s: %w", settings.Listener, err)
	}
	return l, nil
}

func (l *Listener) openTLS() error {
	m, err := loadServerMaterial(l.Settings.TLS)
	if err != nil {
		return err
	}
	l.tls.Store(m)
	l.Warnings = append(l.Warnings, m.warnings...)
	if l.rules, err = parsePrincipalRules(l.Settings.TLS.PrincipalRules); err != nil {
		return fmt.Errorf("ssl.principal.mapping.rules: %w", err)
	}
	return nil
}

func loadServerMaterial(settings config.TLS) (*material, error) {
	if !settings.KeyStore.IsSet() {
		return nil, errors.New("TLS needs a key and a certificate; set ssl.keystore.location, or ssl.keystore.key and ssl.keystore.certificate.chain")
	}
	return loadMaterial(settings)
}

func (l *Listener) openSASL(ctx context.Context, users ScramUsers) error {
	if len(l.Settings.Mechanisms) == 0 {
		return errors.New("sasl.enabled.mechanisms: name at least one")
	}
	for _, m := range l.Settings.Mechanisms {
		if err := checkMechanism(m.Name); err != nil {
			return fmt.Errorf("sasl.enabled.mechanisms: %w", err)
		}
		if err := l.openMechanism(ctx, m, users); err != nil {
			return err
		}
	}
	return nil
}

func (l *Listener) openMechanism(ctx context.Context, m config.Mechanism, users ScramUsers) error {
	entry, err := findJAAS(l.Settings, m)
	if err != nil {
		return err
	}
	login := Login{Mechanism: m.Name, MaxSession: m.MaxSession, MaxMessageBytes: min(l.Settings.MaxMessageBytes, MaxSmallMessageBytes)}
	l.mechanisms[m.Name] = func() Login { return login }
	switch m.Name {
	case Plain:
		passwords, err := newPlainUsers(entry)
		login.Step = passwords.step
		return err
	case OAuthBearer:
		checker, err := newTokenChecker(m.OAuth, entry)
		if err != nil {
			return err
		}
		login.Step, login.MaxMessageBytes = checker.step, l.Settings.MaxMessageBytes
		switch state := checker.keys.read(ctx, nil); {
		case state == nil:
			return ctx.Err()
		case state.err != nil && checker.keys.source.client != nil:
			// An issuer that is down must not keep the other mechanisms' users out.
			l.Warnings = append(l.Warnings, fmt.Sprintf("%v; tokens are refused until the keys can be read", state.err))
		default:
			return state.err
		}
	default:
		l.mechanisms[m.Name] = func() Login {
			own := login
			own.Step = (&scramServer{Scram: ScramByName(m.Name), users: users}).step
			return own
		}
	}
	return nil
}

// Mechanisms lists the enabled ones.
func (l *Listener) Mechanisms() (names []string) {
	for _, m := range l.Settings.Mechanisms {
		names = append(names, m.Name)
	}
	return names
}

// Begin starts a login, if the mechanism is enabled.
func (l *Listener) Begin(mechanism string) (Login, bool) {
	if begin := l.mechanisms[mechanism]; begin != nil {
		return begin(), true
	}
	return Login{}, false
}

// TLS is for the next connection. It is nil on a listener without TLS.
func (l *Listener) TLS() *tls.Config {
	if m := l.tls.Load(); m != nil {
		return m.server
	}
	return nil
}

// UserOf maps a client's verified certificate to a user's name.
func (l *Listener) UserOf(certificate *x509.Certificate) (string, error) {
	return l.rules.apply(Subject(certificate))
}

// Subject spells a certificate's subject as Kafka does.
func Subject(certificate *x509.Certificate) string { return distinguishedName(certificate.RawSubject) }

// Renewal is a listener's next stores, loaded but not in use.
type Renewal struct {
	listener *Listener
	next     *material
}

// Renew loads the stores that settings name.
func (l *Listener) Renew(settings config.TLS) (Renewal, error) {
	next, err := loadServerMaterial(settings)
	return Renewal{l, next}, err
}

// Check refuses stores that would lock out clients, or other nodes if those use the listener.
func (r Renewal) Check(betweenNodes bool) error {
	return r.listener.tls.Load().checkSuccessor(r.next, betweenNodes)
}

// Install gives the stores to new connections, inbound and outbound. Open ones go on as they are.
func (r Renewal) Install() (expiry time.Time) {
	r.listener.tls.Store(r.next)
	return r.listener.Expiry()
}

// Expiry is when the first of a TLS listener's certificates runs out.
func (l *Listener) Expiry() time.Time {
	return slices.MinFunc(l.tls.Load().base.Certificates, func(a, b tls.Certificate) int {
		return a.Leaf.NotAfter.Compare(b.Leaf.NotAfter)
	}).Leaf.NotAfter
}
