package devcluster

import (
	"strings"
	"unicode"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.yaml.in/yaml/v3"
)

// User can log in by PLAIN and by either kind of SCRAM.
type User struct {
	Name, Password string

	origin origin
}

// aclRule is one item of a seed's acls, which has an ACL for each operation.
type aclRule struct {
	creations []kmsg.CreateACLsRequestCreation
	origin    origin
}

func (d *document) user(n *yaml.Node) User {
	u := User{origin: d.at(n)}
	d.fields(n, "a user", fields{
		"name":     func(n *yaml.Node) { u.Name = d.text(n, "name") },
		"password": func(n *yaml.Node) { u.Password = d.text(n, "password") },
	})
	return u
}

func (s *Seed) checkUsers() error {
	seen := map[string]bool{}
	for _, u := range s.Users {
		switch {
		case u.Name == "" || u.Password == "":
			return u.origin.errorf("a user needs a name and a password")
		case strings.ContainsFunc(u.Name+u.Password, unicode.IsControl):
			return u.origin.errorf("the name or the password of user %q has a control character", u.Name)
		case seen[u.Name]:
			return u.origin.errorf("user %q is declared twice", u.Name)
		}
		seen[u.Name] = true
	}
	return nil
}

func (d *document) acl(n *yaml.Node) aclRule {
	shared := kmsg.CreateACLsRequestCreation{Host: "*", ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral}
	var operations []kmsg.ACLOperation
	var resources, permissions int
	permit := func(permission kmsg.ACLPermissionType) func(*yaml.Node) {
		return func(n *yaml.Node) {
			shared.PermissionType, operations = permission, d.operations(n)
			permissions++
		}
	}
	named := func(resource kmsg.ACLResourceType) func(*yaml.Node) {
		return func(n *yaml.Node) {
			shared.ResourceType, shared.ResourceName = resource, d.text(n, "a resource's name")
			resources++
		}
	}
	d.fields(n, "an ACL", fields{
		"user":  func(n *yaml.Node) { shared.Principal = "User:" + d.text(n, "user") },
		"host":  func(n *yaml.Node) { shared.Host = d.text(n, "host") },
		"allow": permit(kmsg.ACLPermissionTypeAllow), "deny": permit(kmsg.ACLPermissionTypeDeny),
		"topic": named(kmsg.ACLResourceTypeTopic), "group": named(kmsg.ACLResourceTypeGroup),
		"transactionalId": named(kmsg.ACLResourceTypeTransactionalId),
		"cluster": func(n *yaml.Node) {
			if d.flag(n, "cluster") {
				shared.ResourceType, shared.ResourceName = kmsg.ACLResourceTypeCluster, "kafka-cluster"
				resources++
			}
		},
		"prefixed": func(n *yaml.Node) {
			if d.flag(n, "prefixed") {
				shared.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
			}
		},
	})
	switch {
	case shared.Principal == "":
		d.refuse(n, "an ACL needs a user")
	case permissions != 1 || len(operations) == 0:
		d.refuse(n, "an ACL needs either allow or deny, with a list of operations")
	case resources != 1:
		d.refuse(n, "an ACL needs exactly one of topic, group, transactionalId and cluster")
	}
	rule := aclRule{origin: d.at(n)}
	for _, shared.Operation = range operations {
		rule.creations = append(rule.creations, shared)
	}
	return rule
}

func (d *document) operations(n *yaml.Node) (operations []kmsg.ACLOperation) {
	for _, item := range d.list(n, "the operations") {
		operation, err := kmsg.ParseACLOperation(d.text(item, "an operation"))
		if err != nil || operation == kmsg.ACLOperationAny {
			d.refuse(item, "%q is none of Kafka's operations, such as Read, Write, Describe, DescribeConfigs and All", item.Value)
		}
		operations = append(operations, operation)
	}
	return operations
}
