package config

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Load builds a node's settings from the content of a server.properties file,
// which is nil when there is no file, and from key=value overrides, which win.
// An error is one line that names the key, its value and the remedy.
func Load(file []byte, overrides []string) (*Node, error) {
	n := &Node{given: map[string]property{}, defaults: map[string]string{}}
	if file == nil {
		n.defaults = defaultsWithoutFile()
	}
	if err := n.gather(file, overrides); err != nil {
		return nil, err
	}
	if err := n.settle(); err != nil {
		return nil, err
	}
	return n, nil
}

// settle checks the given settings and derives the node's fields from them.
func (n *Node) settle() error {
	// Each step may rely on those before it.
	for _, step := range []func() error{
		n.resolveProviders, n.checkValues, n.readID, n.readQuorum, n.readListeners, n.reviewSecurity, n.checkLoneServer, n.readDirs, n.fitHeartbeats, n.checkOrder,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	n.readPlainFields()
	n.review()
	return nil
}

// defaultsWithoutFile suit a developer's machine: nothing is reachable from
// outside, the data is in sight, and a first consumer does not wait for others.
func defaultsWithoutFile() map[string]string {
	return map[string]string{
		"listeners":                        "PLAINTEXT://localhost:9092",
		"log.dir":                          "./data",
		"tidemark.http.address":            "127.0.0.1:9080",
		"group.initial.rebalance.delay.ms": "0",
	}
}

func (n *Node) gather(file []byte, overrides []string) error {
	properties, err := parseProperties(file)
	if err != nil {
		return err
	}
	for _, p := range properties {
		if earlier, repeated := n.given[p.key]; repeated && brokerSetting(p.key) != nil {
			n.warn("%s is set on lines %d and %d; the later one counts", p.key, earlier.line, p.line)
		}
		p.value = trimBlanks(p.value)
		n.given[p.key] = p
	}
	for i, override := range overrides {
		key, value, found := strings.Cut(override, "=")
		key = trimBlanks(key)
		switch {
		case !found && brokerTable[key] != nil:
			return fmt.Errorf("the override %s has no value: write %s=VALUE", key, key)
		case !found || key == "":
			return fmt.Errorf("override number %d is not of the form key=value", i+1)
		}
		n.given[key] = property{key: key, value: trimBlanks(value)}
	}
	return nil
}

func (n *Node) givenKeys() []string { return slices.Sorted(maps.Keys(n.given)) }

func (n *Node) checkValues() error {
	for _, key := range n.givenKeys() {
		if s := brokerSetting(key); s != nil {
			if _, err := s.accept(n.given[key].value); err != nil {
				return n.refuse(key, "%v", err)
			}
		}
	}
	return nil
}

// readID settles node.id and its older name, and leaves both set, as Kafka does.
func (n *Node) readID() error {
	id, older := n.number("node.id"), n.number("broker.id")
	source := "node.id"
	if older >= 0 {
		if n.isGiven("node.id") && id != older {
			return n.refuse("broker.id", "it differs from node.id=%d; remove one of them", id)
		}
		id, source = older, "broker.id"
	}
	n.ID = int32(id)
	if p, given := n.given[source]; given {
		n.given["node.id"] = property{"node.id", p.value, p.line}
		n.given["broker.id"] = property{"broker.id", p.value, p.line}
	} else {
		n.defaults["broker.id"] = n.text("node.id")
	}
	return nil
}

func (n *Node) readDirs() error {
	key := "log.dir"
	if n.isGiven("log.dirs") {
		key = "log.dirs"
	}
	for _, dir := range n.items(key) {
		if dir = filepath.Clean(dir); !slices.Contains(n.LogDirs, dir) {
			n.LogDirs = append(n.LogDirs, dir)
		}
	}
	if len(n.LogDirs) == 0 {
		return n.refuse(key, "name at least one directory")
	}
	n.MetadataDir = n.LogDirs[0]
	if dir := n.text("metadata.log.dir"); dir != "" {
		n.MetadataDir = filepath.Clean(dir)
	}
	return nil
}

// fitHeartbeats keeps four heartbeats in a session when only one of the two is
// set. Otherwise Kafka's default heartbeat, copied into a file, would outlast
// our shorter session.
func (n *Node) fitHeartbeats() error {
	const sessionKey, heartbeatKey, perSession = "broker.session.timeout.ms", "broker.heartbeat.interval.ms", 4
	session, heartbeat := n.number(sessionKey), n.number(heartbeatKey)
	switch {
	case heartbeat*perSession <= session:
	case !n.isGiven(heartbeatKey):
		n.defaults[heartbeatKey] = strconv.FormatInt(session/perSession, 10)
	case !n.isGiven(sessionKey):
		n.defaults[sessionKey] = strconv.FormatInt(heartbeat*perSession, 10)
	case heartbeat >= session:
		return n.refuse(heartbeatKey, "lower it to a quarter of %s, which is %d", sessionKey, session)
	}
	return nil
}

// checkOrder refuses a lower limit that lies above its upper one.
func (n *Node) checkOrder() error {
	for _, pair := range [][2]string{
		{"group.min.session.timeout.ms", "group.max.session.timeout.ms"},
		{"log.cleaner.min.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms"},
	} {
		low, high := n.number(pair[0]), n.number(pair[1])
		switch {
		case low <= high:
		case n.isGiven(pair[0]):
			return n.refuse(pair[0], "lower it to %s, which is %d", pair[1], high)
		default:
			return n.refuse(pair[1], "raise it to %s, which is %d", pair[0], low)
		}
	}
	return nil
}

// cite shows a setting that is no password, with its value and where it was set.
func (n *Node) cite(key string) string {
	if p, given := n.given[key]; given {
		return fmt.Sprintf("%s=%s (%s)", key, quote(cmp.Or(n.written[key], p.value)), p.origin())
	}
	return fmt.Sprintf("%s=%s (the default)", key, quote(n.text(key)))
}

func (p property) origin() string {
	switch p.line {
	case 0:
		return "override"
	case environmentsLine:
		return "from the environment"
	}
	return "line " + strconv.Itoa(p.line)
}

func (n *Node) refuse(key, remedy string, args ...any) error {
	return fmt.Errorf("%s: %s", n.cite(key), fmt.Sprintf(remedy, args...))
}
