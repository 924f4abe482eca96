package config

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const plaintext = "PLAINTEXT"

// Listener is a named address.
type Listener struct {
	Name string // upper case
	Host string // without brackets; "" for every interface
	Port int    // 0 lets the kernel choose
}

// Address gives the listener as host:port.
func (l Listener) Address() string { return net.JoinHostPort(l.Host, strconv.Itoa(l.Port)) }

func (l Listener) isWildcard() bool {
	ip, err := netip.ParseAddr(l.Host)
	return l.Host == "" || err == nil && ip.IsUnspecified()
}

func (l Listener) collidesWith(other Listener) bool {
	return l.Port != 0 && l.Port == other.Port && (l.Host == other.Host || l.isWildcard() || other.isWildcard())
}

func indexOfListener(listeners []Listener, name string) int {
	return slices.IndexFunc(listeners, func(l Listener) bool { return l.Name == name })
}

// isName reports whether s is made of letters, digits, '_', '-' and the extra characters.
func isName(s, extra string) bool {
	return strings.Trim(s, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"+extra) == ""
}

// parseAddress reads host:port, where the host may be empty.
func parseAddress(address string) (host string, port int, ok bool) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil || !isName(host, ".:%") {
		return "", 0, false
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	return host, int(number), err == nil
}

func (n *Node) parseListeners(key string) ([]Listener, error) {
	var listeners []Listener
	for _, item := range n.items(key) {
		name, address, _ := strings.Cut(item, "://")
		host, port, ok := parseAddress(address)
		if !ok || name == "" || !isName(name, "") {
			return nil, n.refuse(key, "write %s as NAME://host:port, with a port up to 65535 and an IPv6 host in brackets", quote(item))
		}
		name = strings.ToUpper(name)
		if indexOfListener(listeners, name) >= 0 {
			return nil, n.refuse(key, "two listeners are named %s; give each its own name", name)
		}
		listeners = append(listeners, Listener{name, host, port})
	}
	return listeners, nil
}

func (n *Node) readListeners() error {
	all, err := n.parseListeners("listeners")
	if err != nil {
		return err
	}
	controllerNames := splitList(strings.ToUpper(n.text("controller.listener.names")))
	if err := n.readProtocols(all, controllerNames); err != nil {
		return err
	}
	for i, l := range all {
		if j := slices.IndexFunc(all[:i], l.collidesWith); j >= 0 {
			return n.refuse("listeners", "%s and %s share port %d; give each its own", all[j].Name, l.Name, l.Port)
		}
		if slices.Contains(controllerNames, l.Name) {
			n.ControllerListeners = append(n.ControllerListeners, l)
		} else {
			n.Listeners = append(n.Listeners, l)
		}
	}
	if err := n.checkRoleListeners(); err != nil || !n.IsBroker {
		return err
	}
	if err := n.readAdvertised(controllerNames); err != nil {
		return err
	}
	return n.readInterBrokerListener()
}

// readProtocols finds the protocol of each listener that is served or dialled.
// The map may mention any protocol for unused names.
func (n *Node) readProtocols(listeners []Listener, controllerNames []string) error {
	const key = "listener.security.protocol.map"
	protocols := map[string]string{}
	for _, item := range n.items(key) {
		name, protocol, _ := strings.Cut(strings.ToUpper(item), ":")
		name, protocol = trimBlanks(name), trimBlanks(protocol)
		if !slices.Contains(securityProtocols(), protocol) {
			return n.refuse(key, "write %s as NAME:PROTOCOL, with one of %s", quote(item), strings.Join(securityProtocols(), ", "))
		}
		if earlier, repeated := protocols[name]; repeated && earlier != protocol {
			return n.refuse(key, "%s has two protocols; keep one", quote(name))
		}
		protocols[name] = protocol
	}
	n.protocols = map[string]Protocol{}
	if len(controllerNames) > 0 && protocols[controllerNames[0]] != "" {
		n.protocols[controllerNames[0]] = Protocol(slices.Index(securityProtocols(), protocols[controllerNames[0]]))
	}
	isSecured := func(l Listener) bool { return cmp.Or(protocols[l.Name], plaintext) != plaintext }
	for _, l := range listeners {
		protocol, mapped := protocols[l.Name]
		switch {
		case !mapped && !n.isGiven(key) && slices.Contains(controllerNames, l.Name) && !slices.ContainsFunc(listeners, isSecured):
			// Kafka takes a controller listener as plain text when there is no map, unless that would open a secured node.
		case !mapped && l.Name == "CONTROLLER" && len(controllerNames) == 0:
			return n.refuse("listeners", "CONTROLLER has no role; set controller.listener.names=CONTROLLER, or remove the listener")
		case !mapped:
			return n.refuse("listeners", "%s has no security protocol; add %s:PLAINTEXT to %s, or the same with SSL, SASL_PLAINTEXT or SASL_SSL", l.Name, l.Name, key)
		default:
			n.protocols[l.Name] = Protocol(slices.Index(securityProtocols(), protocol))
		}
	}
	return nil
}

func securityProtocols() []string { return []string{plaintext, "SSL", "SASL_PLAINTEXT", "SASL_SSL"} }

func (n *Node) readAdvertised(controllerNames []string) error {
	const key = "advertised.listeners"
	advertised, err := n.parseListeners(key)
	if err != nil {
		return err
	}
	n.Advertised = slices.Clone(n.Listeners)
	for i, l := range n.Advertised {
		if l.isWildcard() {
			n.Advertised[i].Host = ""
		}
	}
	for _, l := range advertised {
		i := indexOfListener(n.Listeners, l.Name)
		switch {
		case slices.Contains(controllerNames, l.Name):
			// Only other nodes would use it.
		case i < 0:
			return n.refuse(key, "no listener is named %s; add it to listeners, or remove it here", l.Name)
		case l.Host != "" && l.isWildcard():
			return n.refuse(key, "clients cannot connect to %s; give the name or address by which they reach this node", l.Host)
		default:
			n.Advertised[i] = l
		}
	}
	return nil
}

func (n *Node) readInterBrokerListener() error {
	const key = "inter.broker.listener.name"
	name := strings.ToUpper(n.text(key))
	const protocolKey = "security.inter.broker.protocol"
	if protocol := n.text(protocolKey); protocol != plaintext {
		if name = cmp.Or(name, protocol); indexOfListener(n.Listeners, name) < 0 || n.Protocol(name).String() != protocol {
			return n.refuse(protocolKey, "no listener named %s has that protocol; remove the setting, and set %s", name, key)
		}
	}
	if name == "" {
		// Kafka's choice is PLAINTEXT; without such a listener, the first will do.
		name = n.Listeners[max(indexOfListener(n.Listeners, plaintext), 0)].Name
	}
	if indexOfListener(n.Listeners, name) < 0 {
		return n.refuse(key, "name one of the listeners for clients, such as %s", n.Listeners[0].Name)
	}
	n.InterBrokerListener = name
	return nil
}
