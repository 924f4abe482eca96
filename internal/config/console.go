package config

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

const (
	consoleListenerKey = "tidemark.console.listener"
	consoleHostsKey    = "tidemark.console.hosts"
)

// Console is how the web console is served.
type Console struct {
	// Listener is the one whose client the console is, or "" for no console.
	Listener string
	// Hosts are the names that it answers to, besides localhost and IP addresses.
	Hosts []string
}

func consoleSettings() []*setting {
	areNames := func(value string) bool { return !strings.ContainsAny(value, ":/*") }
	return honoured(
		text(consoleListenerKey, none).
			means("Turns on the [web console](console.md) at `tidemark.http.address`, as a client of the listener of this name."),
		text(consoleHostsKey, none).shaped(areNames, "host names between commas, without a scheme, a port or a wildcard").
			means("The names under which people reach the console, besides `localhost` and IP addresses."),
	)
}

// Console reads the console's settings. It refuses a listener through which
// visitors would get more than they do as Kafka clients.
func (n *Node) Console() (Console, error) {
	name := strings.ToUpper(n.text(consoleListenerKey))
	if name == "" {
		if n.text(consoleHostsKey) != "" {
			return Console{}, fmt.Errorf("%s is set, but there is no console; set %s too", consoleHostsKey, consoleListenerKey)
		}
		return Console{}, nil
	}
	if err := n.checkConsoleListener(name); err != nil {
		return Console{}, fmt.Errorf("%s: %w", n.cite(consoleListenerKey), err)
	}
	host, _, _ := net.SplitHostPort(n.HTTPAddress) // checked when it was loaded
	return Console{Listener: name, Hosts: append(splitList(n.text(consoleHostsKey)), host)}, nil
}

func (n *Node) checkConsoleListener(name string) error {
	needsCertificate := func(listener string) bool {
		return n.Protocol(listener).HasTLS() && n.Security(listener).TLS.ClientAuth == "required"
	}
	switch {
	case n.HTTPAddress == "":
		return errors.New("the console needs an address; set tidemark.http.address")
	case !n.IsBroker || !slices.ContainsFunc(n.Listeners, func(l Listener) bool { return l.Name == name }):
		return errors.New("this node has no listener for clients of that name; name one of a broker's listeners")
	case needsCertificate(name):
		return errors.New("that listener requires a client certificate, which a browser cannot pass on and the node must not lend; name a listener with SASL")
	case n.Protocol(name).HasSASL():
		return nil
	}
	for _, l := range n.Listeners {
		if n.Protocol(l.Name).HasSASL() || needsCertificate(l.Name) {
			return fmt.Errorf("that listener has no login, so the console would let visitors around that of %s; name a listener with SASL", l.Name)
		}
	}
	if name == n.InterBrokerListener && len(n.Listeners) > 1 && n.Authorization().Enabled {
		return errors.New("that listener is the brokers' own; name the one that clients use")
	}
	return nil
}
