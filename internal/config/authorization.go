package config

import (
	"slices"
	"strings"
)

// The classes that stand for Kafka's own ACLs. The second is their name in a cluster on ZooKeeper.
const (
	standardAuthorizer  = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	zooKeeperAuthorizer = "kafka.security.authorizer.AclAuthorizer"
)

// Authorization says who may do what, beyond the ACLs in the metadata.
type Authorization struct {
	Enabled        bool     // authorizer.class.name is set
	SuperUsers     []string // super.users
	AllowUncovered bool     // allow.everyone.if.no.acl.found
	AuditLog       string   // tidemark.audit.log; "" for none
}

func authorizationSettings() []*setting {
	isOurs := func(class string) bool {
		return class == "" || class == standardAuthorizer || class == zooKeeperAuthorizer
	}
	arePrincipals := func(value string) bool {
		return !slices.ContainsFunc(splitPrincipals(value), func(principal string) bool { return !strings.Contains(principal, ":") })
	}
	return honoured(
		text("authorizer.class.name", "").shaped(isOurs, standardAuthorizer+" or nothing, as Tidemark cannot load Java classes").
			means("Set it to `"+standardAuthorizer+"` to enforce ACLs."),
		text("super.users", none).internal().shaped(arePrincipals, "principals between semicolons, as in User:admin;User:broker").
			means("Principals that may do everything. The nodes' own must be among them."),
		boolean("allow.everyone.if.no.acl.found", "false").internal().
			means("Opens a resource that no ACL matches to everybody."),
		text("tidemark.audit.log", none).
			means("The file to which failed logins, denials and admin changes are appended, or `-` for standard output."),
	)
}

// splitPrincipals goes by semicolons, since a certificate's name has commas in it.
func splitPrincipals(value string) (principals []string) {
	for principal := range strings.SplitSeq(value, ";") {
		if principal = strings.TrimSpace(principal); principal != "" {
			principals = append(principals, principal)
		}
	}
	return principals
}

// Authorization reads the settings on authorization, none of which is dynamic.
func (n *Node) Authorization() Authorization {
	return Authorization{
		Enabled:        n.text("authorizer.class.name") != "",
		SuperUsers:     splitPrincipals(n.text("super.users")),
		AllowUncovered: n.flag("allow.everyone.if.no.acl.found"),
		AuditLog:       n.text("tidemark.audit.log"),
	}
}

// MayBeSecret reports whether the value of a setting must not be shown. That of an unknown one must not.
func MayBeSecret(key string) bool {
	for _, s := range []*setting{brokerSetting(key), topicTable[key], groupTable[key]} {
		if s != nil {
			return s.kind == TypePassword
		}
	}
	return true
}
