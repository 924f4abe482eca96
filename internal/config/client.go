package config

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// ParseProperties reads any .properties file, such as a client's, as server.properties is read.
func ParseProperties(file []byte) (map[string]string, error) {
	properties, err := parseProperties(file)
	values := make(map[string]string, len(properties))
	for _, p := range properties {
		values[p.key] = p.value
	}
	return values, err
}

// ClientSecurity reads the security settings among a Java client's properties.
func ClientSecurity(properties map[string]string) (Security, error) {
	n := &Node{given: map[string]property{}}
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		if s := brokerTable[key]; s != nil && isLoginKey(key) {
			if _, err := s.accept(properties[key]); err != nil {
				return Security{}, fmt.Errorf("%s: %w", key, err)
			}
			n.given[key] = property{key: key, value: properties[key]}
		}
	}
	v := securityView{n: n, prefixes: []string{""}}
	s := Security{TLS: v.tls(), JAASFile: jaasFileIn(os.Getenv("KAFKA_OPTS"))}
	if name := strings.ToUpper(trimBlanks(properties["security.protocol"])); name != "" {
		if s.Protocol = Protocol(slices.Index(securityProtocols(), name)); s.Protocol < 0 {
			return Security{}, fmt.Errorf("security.protocol: set it to one of %s, without quotes", strings.Join(securityProtocols(), ", "))
		}
	}
	name := trimBlanks(properties["sasl.mechanism"])
	if name == "" {
		name = "GSSAPI"
	}
	s.Mechanisms = []Mechanism{v.mechanism(name)}
	return s, nil
}

// SecuresClient reports whether a client's property has a say under its security.protocol.
func SecuresClient(key, protocol string) bool {
	protocol = strings.ToUpper(protocol)
	isKnown := brokerTable[key] != nil || key == "sasl.mechanism"
	return key == "security.protocol" ||
		isKnown && strings.HasPrefix(key, "ssl.") && strings.Contains(protocol, "SSL") ||
		isKnown && strings.HasPrefix(key, "sasl.") && strings.Contains(protocol, "SASL")
}

// ListKeys names properties in a message. It only counts those that may be a stray line of a secret.
func ListKeys(properties map[string]string) string {
	var names []string
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		if lower := strings.ToLower(key); looksLikeKey(lower) || key == lower && properties[key] != "" {
			names = append(names, key)
		}
	}
	if hidden := len(properties) - len(names); hidden > 0 {
		names = append(names, fmt.Sprintf(`%d not shown (a value that goes on over lines needs a \ at the end of each)`, hidden))
	}
	return strings.Join(names, ", ")
}
