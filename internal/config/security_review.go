package config

import (
	"slices"
	"strings"
)

const jaasKeyForm = "listener.name.LISTENER.MECHANISM.sasl.jaas.config"

// Logins gives how the node logs in to others.
func (n *Node) Logins() Logins {
	logins := Logins{
		BrokerMechanism:     n.text("sasl.mechanism.inter.broker.protocol"),
		ControllerMechanism: n.text("sasl.mechanism.controller.protocol"),
		ScramUsers:          Secret(n.text("tidemark.scram.users")),
	}
	if names := n.items("controller.listener.names"); len(names) > 0 {
		logins.ControllerListener = strings.ToUpper(names[0])
	}
	return logins
}

// reviewSecurity accounts for the security settings that no listener will look at.
func (n *Node) reviewSecurity() error {
	var unused []string
	for _, key := range n.givenKeys() {
		s := brokerSetting(key)
		if s == nil || s.status != statusHonoured || !s.isPerListener || !isLoginKey(s.baseKey()) {
			continue
		}
		switch {
		case s.baseKey() == "sasl.jaas.config" && strings.Count(key, ".") < strings.Count(jaasKeyForm, "."):
			n.warn("%s (%s) is ignored, as in Kafka; write %s", key, n.given[key].origin(), jaasKeyForm)
		case !n.isConsulted(key, s.baseKey()):
			unused = append(unused, key)
		}
	}
	if len(unused) > 0 {
		n.Notices = append(n.Notices, "without effect, as no listener of that name and protocol uses them: "+strings.Join(unused, ", "))
	}
	return nil
}

func isLoginKey(base string) bool {
	return strings.HasPrefix(base, "ssl.") || strings.HasPrefix(base, "sasl.") || base == "connections.max.reauth.ms"
}

// isConsulted reports whether a key is one that some secured listener looks up.
func (n *Node) isConsulted(key, base string) bool {
	isTLS := strings.HasPrefix(base, "ssl.")
	for listener, protocol := range n.protocols {
		if isTLS && !protocol.HasTLS() || !isTLS && !protocol.HasSASL() {
			continue
		}
		scope, own := strings.CutPrefix(strings.TrimSuffix(key, base), listenerPrefix(listener))
		byMechanism := slices.Contains([]string{"plain.", "scram-sha-256.", "scram-sha-512.", "oauthbearer."}, scope)
		if key == base || own && (scope == "" || byMechanism && !isTLS) {
			return true
		}
	}
	return false
}

// LacksLoginSetting reports whether a dynamic setting of Kafka's decides who gets
// in by one of this node's listeners, cannot be stored here, and is not in the file.
func (n *Node) LacksLoginSetting(key, value string) bool {
	s := brokerSetting(key)
	if s == nil || s.status != statusHonoured || !isLoginKey(s.baseKey()) || s.whyFixed() == "" || !n.isConsulted(key, s.baseKey()) {
		return false
	}
	// A file spreads a long value over lines.
	return !slices.Equal(strings.Fields(s.tidy(n.given[key].value)), strings.Fields(s.tidy(value)))
}

// baseKey is the table's key for a setting that may be one listener's.
func (s *setting) baseKey() string {
	if strings.HasPrefix(s.key, "listener.name.") {
		return s.next
	}
	return s.key
}

// IsStoreKey reports whether a key gives the place or type of a key store or a
// trust store. A broker must load what such a key names before it is stored.
func IsStoreKey(key string) bool {
	s := brokerSetting(key)
	return s != nil && s.isStore()
}

func (s *setting) isStore() bool {
	return s.status == statusHonoured && s.isDynamic && strings.HasPrefix(s.baseKey(), "ssl.")
}

// ListenerOfStoreKey gives the TLS listener of this node whose store a key is for, or "".
func (n *Node) ListenerOfStoreKey(key string) string {
	for listener, protocol := range n.protocols {
		if protocol.HasTLS() && IsStoreKey(key) && key == listenerPrefix(listener)+brokerSetting(key).baseKey() {
			return listener
		}
	}
	return ""
}
