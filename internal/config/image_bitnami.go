package config

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// account is a user with a password.
type account struct{ name, password string }

// bitnamiSecurity is what Bitnami's own variables say about TLS and SASL.
type bitnamiSecurity struct {
	clients             []account
	brokers, controller account

	tlsType, clientAuth, password, trustStore string
}

// takeSecret reads a variable, or the file that its twin with _FILE names.
func (r *imageReader) takeSecret(name string) string {
	value := r.take(name)
	if file := r.take(name + "_FILE"); file != "" {
		return trimBlanks(string(r.read(file)))
	}
	return value
}

func (r *imageReader) takeBitnamiSecurity() (s bitnamiSecurity) {
	if !r.isBitnami {
		return s
	}
	split := func(list string) []string {
		return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' })
	}
	names, passwords := split(r.takeSecret("KAFKA_CLIENT_USERS")), split(r.takeSecret("KAFKA_CLIENT_PASSWORDS"))
	if len(names) == 0 && len(passwords) == 1 {
		names = []string{"user"}
	}
	if len(names) != len(passwords) {
		r.fail(fmt.Errorf("KAFKA_CLIENT_USERS has %d names and KAFKA_CLIENT_PASSWORDS %d passwords; give one for each", len(names), len(passwords)))
		return s
	}
	for i, name := range names {
		s.clients = append(s.clients, account{trimBlanks(name), trimBlanks(passwords[i])})
	}
	s.brokers = account{cmp.Or(r.takeSecret("KAFKA_INTER_BROKER_USER"), "user"), r.takeSecret("KAFKA_INTER_BROKER_PASSWORD")}
	s.controller = account{cmp.Or(r.takeSecret("KAFKA_CONTROLLER_USER"), "controller_user"), r.takeSecret("KAFKA_CONTROLLER_PASSWORD")}
	s.tlsType, s.clientAuth = strings.ToUpper(cmp.Or(r.take("KAFKA_TLS_TYPE"), "JKS")), cmp.Or(r.take("KAFKA_TLS_CLIENT_AUTH"), "required")
	s.password, s.trustStore = r.takeSecret("KAFKA_CERTIFICATE_PASSWORD"), r.take("KAFKA_TLS_TRUSTSTORE_FILE")
	r.take("KAFKA_CLIENT_LISTENER_NAME") // every listener for clients admits them
	return s
}

// applyBitnamiSecurity spells it out as Kafka's settings, where those are not given.
func (r *imageReader) applyBitnamiSecurity(s bitnamiSecurity) {
	protocols := map[string]string{}
	for _, item := range splitList(strings.ToUpper(r.value("listener.security.protocol.map"))) {
		name, protocol, _ := strings.Cut(item, ":")
		protocols[trimBlanks(name)] = trimBlanks(protocol)
	}
	names := splitList(strings.ToUpper(r.value("listeners") + "," + r.value("controller.listener.names")))
	var withSASL []string
	hasTLS := false
	for _, item := range names {
		name, _, _ := strings.Cut(item, "://")
		protocol := cmp.Or(protocols[name], name)
		hasTLS = hasTLS || protocol == "SSL" || protocol == "SASL_SSL"
		if strings.HasPrefix(protocol, "SASL_") && !slices.Contains(withSASL, name) {
			withSASL = append(withSASL, name)
		}
	}
	if hasTLS {
		r.applyBitnamiTLS(s)
	}
	if len(withSASL) > 0 {
		r.applyBitnamiSASL(s, withSASL)
	}
}

func (r *imageReader) applyBitnamiTLS(s bitnamiSecurity) {
	find := func(name string) string {
		for _, dir := range []string{"/bitnami/kafka/config/certs", "/opt/bitnami/kafka/config/certs"} {
			if r.exists(path.Join(dir, name)) {
				return path.Join(dir, name)
			}
		}
		return ""
	}
	r.setDefault("ssl.client.auth", s.clientAuth)
	r.setDefault("ssl.keystore.type", s.tlsType)
	r.setDefault("ssl.truststore.type", s.tlsType)
	r.setDefault("ssl.key.password", s.password)
	r.setDefault("ssl.truststore.location", cmp.Or(s.trustStore, find("kafka.truststore."+strings.ToLower(s.tlsType))))
	if s.tlsType != "PEM" {
		r.setDefault("ssl.keystore.location", find("kafka.keystore.jks"))
		r.setDefault("ssl.keystore.password", s.password)
		r.setDefault("ssl.truststore.password", s.password)
	} else if chain, key := find("kafka.keystore.pem"), find("kafka.keystore.key"); chain != "" && key != "" {
		r.setDefault("ssl.keystore.certificate.chain", string(r.read(chain)))
		r.setDefault("ssl.keystore.key", string(r.read(key)))
	}
}

func (r *imageReader) applyBitnamiSASL(s bitnamiSecurity, listeners []string) {
	controllers := splitList(strings.ToUpper(r.value("controller.listener.names")))
	interBroker := strings.ToUpper(cmp.Or(r.value("inter.broker.listener.name"), r.value("security.inter.broker.protocol")))
	hasClientListener := slices.ContainsFunc(listeners, func(name string) bool { return name != interBroker && !slices.Contains(controllers, name) })
	r.setDefault("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512")

	var scramUsers []string
	for _, listener := range listeners {
		own, admitted := account{}, s.clients
		switch {
		case slices.Contains(controllers, listener):
			own, admitted = s.controller, nil
		case listener == interBroker && hasClientListener:
			own, admitted = s.brokers, nil
		case listener == interBroker:
			own = s.brokers
		}
		if own.password != "" {
			admitted = append([]account{own}, admitted...)
		}
		mechanisms := cmp.Or(r.value(listenerPrefix(listener)+"sasl.enabled.mechanisms"), r.value("sasl.enabled.mechanisms"))
		for _, mechanism := range splitList(mechanisms) {
			key := listenerPrefix(listener) + strings.ToLower(mechanism) + ".sasl.jaas.config"
			switch {
			case len(admitted) == 0:
			case mechanism == "PLAIN":
				r.setDefault(key, r.jaasEntry("plain.PlainLoginModule", own, admitted))
			case strings.HasPrefix(mechanism, "SCRAM-"):
				r.setDefault(key, r.jaasEntry("scram.ScramLoginModule", own, nil))
				for _, user := range admitted {
					declaration := fmt.Sprintf("%s=[name=%s,", mechanism, quoted(user.name))
					if !slices.ContainsFunc(scramUsers, func(earlier string) bool { return strings.HasPrefix(earlier, declaration) }) {
						scramUsers = append(scramUsers, declaration+"password="+quoted(user.password)+"]")
					}
				}
			}
		}
	}
	r.setDefault("tidemark.scram.users", strings.Join(scramUsers, ","))
	if len(s.clients) == 0 {
		r.warn("there is no default user; name the clients in KAFKA_CLIENT_USERS and KAFKA_CLIENT_PASSWORDS")
	}
}

func (r *imageReader) jaasEntry(module string, own account, admitted []account) string {
	entry := "org.apache.kafka.common.security." + module + " required"
	if own.password != "" {
		entry += " username=" + quoted(own.name) + " password=" + quoted(own.password)
	}
	for _, user := range admitted {
		if !isName(user.name, ".") {
			r.fail(errors.New("the names of PLAIN users may have only letters, digits, '.', '_' and '-'"))
		}
		entry += " user_" + user.name + "=" + quoted(user.password)
	}
	return entry + ";"
}

func quoted(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}
