package config

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Protocol is how a listener is secured, numbered as on the wire.
type Protocol int16

// The security protocols.
const (
	Plaintext Protocol = iota
	SSL
	SASLPlaintext
	SASLSSL
)

// HasTLS reports whether connections are encrypted.
func (p Protocol) HasTLS() bool { return p == SSL || p == SASLSSL }

// HasSASL reports whether clients log in by SASL.
func (p Protocol) HasSASL() bool { return p == SASLPlaintext || p == SASLSSL }

// String gives the protocol's name in the settings.
func (p Protocol) String() string { return securityProtocols()[p] }

// Secret is text that formatting does not show.
type Secret string

// Format implements fmt.Formatter.
func (Secret) Format(out fmt.State, _ rune) { _, _ = out.Write([]byte("[hidden]")) }

// Security is how one listener, or one client, is secured.
type Security struct {
	Listener string // "" for a client
	Protocol Protocol
	TLS      TLS
	// Mechanisms are those that a listener enables, or the one that a client uses.
	Mechanisms []Mechanism
	// JAASFile stands in for a mechanism's own JAAS entry.
	JAASFile        string
	MaxMessageBytes int           // sasl.server.max.receive.size
	FailureDelay    time.Duration // connection.failed.authentication.delay.ms
}

// TLS holds the ssl.* settings.
type TLS struct {
	KeyStore, TrustStore            Store
	ClientAuth                      string // required, requested or none
	PrincipalRules                  string
	Protocols, CipherSuites         []string
	ChecksHost                      bool
	AllowDNChanges, AllowSANChanges bool
}

// HasStoresOf reports whether both name the same key store and trust store.
func (t TLS) HasStoresOf(other TLS) bool {
	return t.KeyStore == other.KeyStore && t.TrustStore == other.TrustStore
}

// Store is a key store or a trust store: a file, or PEM text.
type Store struct {
	// Key is the setting that names or holds it, as it was written.
	Key                   string
	Type                  string // JKS, PKCS12 or PEM
	Location              string
	Password, KeyPassword Secret
	Text                  Secret
}

// IsSet reports whether there is a store.
func (s Store) IsSet() bool { return s.Location != "" || s.Text != "" }

// Mechanism holds the settings of one SASL mechanism.
type Mechanism struct {
	Name string
	// JAAS is the value of the setting JAASKey.
	JAAS       Secret
	JAASKey    string
	MaxSession time.Duration // connections.max.reauth.ms; 0 for no limit
	OAuth      OAuth
}

// OAuth holds the sasl.oauthbearer.* settings.
type OAuth struct {
	KeysURL                   string
	KeysRefresh, ClockSkew    time.Duration
	Issuer, SubjectClaim      string
	Audience                  []string
	AnyIssuer, AnyAudience    bool
	TokenURL, ClientID, Scope string
	ClientSecret              Secret
}

// Logins is how a node gets into the others, and who is let into a new cluster.
type Logins struct {
	// ControllerListener is the first of controller.listener.names, by which controllers are reached.
	ControllerListener                   string
	BrokerMechanism, ControllerMechanism string
	ScramUsers                           Secret // tidemark.scram.users
}

// Protocol gives a listener's security protocol.
func (n *Node) Protocol(listener string) Protocol { return n.protocols[listener] }

// Security gives a listener's settings: its own over those for all listeners.
// The stores of a Live node are those set for this broker at run time, if any.
func (n *Node) Security(listener string) Security {
	v := securityView{n: n, prefixes: []string{listenerPrefix(listener), ""}}
	s := Security{
		Listener: listener, Protocol: n.Protocol(listener), TLS: v.tls(),
		JAASFile:        n.text("tidemark.jaas.file"),
		MaxMessageBytes: int(wholeNumber(v.text("sasl.server.max.receive.size"))),
		FailureDelay:    n.duration("connection.failed.authentication.delay.ms"),
	}
	if s.JAASFile == "" && s.Protocol.HasSASL() {
		s.JAASFile = jaasFileIn(os.Getenv("KAFKA_OPTS"))
	}
	if key, _ := v.find("ssl.client.auth"); s.Protocol == SASLSSL && key == "ssl.client.auth" {
		s.TLS.ClientAuth = "none"
	}
	for _, name := range v.items("sasl.enabled.mechanisms") {
		s.Mechanisms = append(s.Mechanisms, n.Mechanism(listener, name))
	}
	return s
}

// Mechanism gives the settings of a SASL mechanism on a listener, enabled or not.
func (n *Node) Mechanism(listener, name string) Mechanism {
	own := listenerPrefix(listener) + strings.ToLower(name) + "."
	m := securityView{n: n, prefixes: []string{own, listenerPrefix(listener), ""}}.mechanism(name)
	if m.JAASKey != own+"sasl.jaas.config" {
		m.JAAS, m.JAASKey = "", own+"sasl.jaas.config"
	}
	return m
}

func listenerPrefix(listener string) string {
	return "listener.name." + strings.ToLower(listener) + "."
}

// jaasFileIn finds the JAAS file among a JVM's options, of which the last counts.
func jaasFileIn(options string) (path string) {
	for _, match := range regexp.MustCompile(`-Djava\.security\.auth\.login\.config==?(\S+)`).FindAllStringSubmatch(options, -1) {
		path = strings.TrimPrefix(strings.Trim(match[1], `"'`), "file:")
	}
	return path
}

// securityView looks settings up under each of some prefixes in turn.
type securityView struct {
	n        *Node
	prefixes []string
}

// find gives a setting's value, and the key under which it was set.
func (v securityView) find(base string) (key, value string) {
	s := brokerTable[base]
	for _, prefix := range v.prefixes {
		if raw, set := v.n.dynamic.Broker[prefix+base]; set {
			return prefix + base, s.tidy(raw)
		}
		if p, set := v.n.given[prefix+base]; set {
			return prefix + base, s.tidy(p.value)
		}
	}
	return base, strings.TrimPrefix(s.fallback, none)
}

func (v securityView) text(base string) string {
	_, value := v.find(base)
	return value
}

func (v securityView) secret(base string) Secret { return Secret(v.text(base)) }
func (v securityView) flag(base string) bool     { return v.text(base) == "true" }

func (v securityView) items(base string) []string {
	return slices.DeleteFunc(splitList(v.text(base)), func(item string) bool { return item == "" })
}

func (v securityView) duration(base string, unit time.Duration) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(max(wholeNumber(v.text(base)), 0), int64(century/unit))) * unit
}

func (v securityView) tls() TLS {
	t := TLS{
		KeyStore:        v.store("ssl.keystore.", "key", "certificate.chain"),
		TrustStore:      v.store("ssl.truststore.", "certificates"),
		ClientAuth:      v.text("ssl.client.auth"),
		PrincipalRules:  v.text("ssl.principal.mapping.rules"),
		Protocols:       v.items("ssl.enabled.protocols"),
		CipherSuites:    v.items("ssl.cipher.suites"),
		ChecksHost:      v.text("ssl.endpoint.identification.algorithm") != "",
		AllowDNChanges:  v.flag("ssl.allow.dn.changes"),
		AllowSANChanges: v.flag("ssl.allow.san.changes"),
	}
	t.KeyStore.KeyPassword = v.secret("ssl.key.password")
	return t
}

func (v securityView) store(family string, inline ...string) Store {
	s := Store{Type: strings.ToUpper(v.text(family + "type")), Password: v.secret(family + "password")}
	s.Key, s.Location = v.find(family + "location")
	for _, name := range slices.Backward(inline) {
		if key, text := v.find(family + name); text != "" {
			s.Key, s.Text = key, s.Text+Secret(text+"\n")
		}
	}
	return s
}

func (v securityView) mechanism(name string) Mechanism {
	const oauth = "sasl.oauthbearer."
	key, entry := v.find("sasl.jaas.config")
	return Mechanism{
		Name: name, JAAS: Secret(entry), JAASKey: key,
		MaxSession: v.duration("connections.max.reauth.ms", time.Millisecond),
		OAuth: OAuth{
			KeysURL:      v.text(oauth + "jwks.endpoint.url"),
			KeysRefresh:  v.duration(oauth+"jwks.endpoint.refresh.ms", time.Millisecond),
			ClockSkew:    v.duration(oauth+"clock.skew.seconds", time.Second),
			Issuer:       v.text(oauth + "expected.issuer"),
			SubjectClaim: v.text(oauth + "sub.claim.name"),
			Audience:     v.items(oauth + "expected.audience"),
			AnyIssuer:    v.flag(oauth + "allow.unverified.issuer"),
			AnyAudience:  v.flag(oauth + "allow.unverified.audience"),
			TokenURL:     v.text(oauth + "token.endpoint.url"),
			ClientID:     v.text(oauth + "client.credentials.client.id"),
			Scope:        v.text(oauth + "scope"),
			ClientSecret: v.secret(oauth + "client.credentials.client.secret"),
		},
	}
}
