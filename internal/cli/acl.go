package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

// aclFlags name a resource and a host.
type aclFlags struct {
	topic, group, transaction, host string
	cluster, prefix                 bool
}

func aclCommand() *cobra.Command {
	command, a := parent("acl", "List, add and delete access control lists"), new(aclFlags)
	f, flags := withClient(command), command.PersistentFlags()
	flags.StringVar(&a.topic, "topic", "", "a topic's `name`, or * for all")
	flags.StringVar(&a.group, "group", "", "a group's `name`, or * for all")
	flags.StringVar(&a.transaction, "transactional-id", "", "a transactional `id`, or * for all")
	flags.BoolVar(&a.cluster, "cluster", false, "the cluster as a whole")
	flags.BoolVar(&a.prefix, "prefix", false, "every resource whose name starts so")
	flags.StringVar(&a.host, "host", "", "the client's `address`, or a network such as 10.0.0.0/8 (default any)")
	command.MarkFlagsMutuallyExclusive("topic", "group", "transactional-id", "cluster")
	// An empty variable in a script must not widen a deletion to every resource.
	command.PersistentPreRunE = func(*cobra.Command, []string) error {
		for _, name := range []string{"topic", "group", "transactional-id", "host"} {
			if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
				return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
			}
		}
		return nil
	}
	const operations = "OPERATION is one of all, read, write, create, delete, alter, describe, describe-configs,\nalter-configs, cluster-action and idempotent-write."
	command.AddCommand(
		&cobra.Command{
			Use: "list [PRINCIPAL]", Short: "List the ACLs, or those that apply to a resource", Args: cobra.MaximumNArgs(1),
			Example: "  tidemark acl list\n  tidemark acl list User:shop --topic orders", RunE: f.run(a.list),
		},
		&cobra.Command{
			Use: "allow PRINCIPAL OPERATION...", Short: "Allow operations on a resource", Long: operations, Args: cobra.MinimumNArgs(2),
			Example: "  tidemark acl allow User:shop write create --topic orders- --prefix", RunE: f.run(a.add(kmsg.ACLPermissionTypeAllow)),
		},
		&cobra.Command{
			Use: "deny PRINCIPAL OPERATION...", Short: "Deny operations on a resource, whatever allows them", Long: operations, Args: cobra.MinimumNArgs(2),
			Example: "  tidemark acl deny User:shop delete --topic '*'", RunE: f.run(a.add(kmsg.ACLPermissionTypeDeny)),
		},
		f.destructive(&cobra.Command{
			Use: "delete PRINCIPAL [OPERATION...]", Short: "Delete a principal's ACLs, or those on one resource", Long: operations, Args: cobra.MinimumNArgs(1),
			Example: "  tidemark acl delete User:shop create --topic orders- --prefix\n  tidemark acl delete User:shop", RunE: f.run(a.delete),
		}),
	)
	return command
}

// filter matches exactly what the flags say, and anything where they are silent.
func (a *aclFlags) filter(args []string) admin.ACLFilter {
	f := admin.ACLFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	switch {
	case a.topic != "":
		f.ResourceType, f.ResourceName = kmsg.ACLResourceTypeTopic, &a.topic
	case a.group != "":
		f.ResourceType, f.ResourceName = kmsg.ACLResourceTypeGroup, &a.group
	case a.transaction != "":
		f.ResourceType, f.ResourceName = kmsg.ACLResourceTypeTransactionalId, &a.transaction
	case a.cluster:
		f.ResourceType, f.ResourceName = kmsg.ACLResourceTypeCluster, new("kafka-cluster")
	default:
		f.ResourcePatternType = kmsg.ACLResourcePatternTypeAny
	}
	if a.prefix {
		f.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
	}
	if a.host != "" {
		f.Host = &a.host
	}
	if len(args) > 0 {
		f.Principal = &args[0]
	}
	return f
}

func parseOperations(words []string) (operations []kmsg.ACLOperation, _ error) {
	for _, word := range words {
		operation, err := kmsg.ParseACLOperation(word)
		if err != nil || operation == kmsg.ACLOperationAny {
			return nil, fmt.Errorf("%q is not an operation; --help lists them", word)
		}
		operations = append(operations, operation)
	}
	return operations, nil
}

func (a *aclFlags) list(s *session, args []string) error {
	filter := a.filter(args)
	if filter.ResourcePatternType == kmsg.ACLResourcePatternTypeLiteral {
		filter.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch
	}
	acls, err := s.cluster.ACLs(s.ctx, filter)
	if err != nil {
		return err
	}
	return showACLs(s, acls)
}

func (a *aclFlags) add(permission kmsg.ACLPermissionType) func(*session, []string) error {
	return func(s *session, args []string) error {
		f := a.filter(args)
		if f.ResourceName == nil {
			return errors.New("name the resource, with --topic, --group, --transactional-id or --cluster")
		}
		operations, err := parseOperations(args[1:])
		if err != nil {
			return err
		}
		var acls []admin.ACL
		for _, operation := range operations {
			acls = append(acls, admin.ACL{
				ResourceType: f.ResourceType, ResourceName: *f.ResourceName, ResourcePatternType: f.ResourcePatternType,
				Principal: args[0], Host: cmp.Or(a.host, "*"), Operation: operation, PermissionType: permission,
			})
		}
		if err := s.cluster.CreateACLs(s.ctx, acls); err != nil {
			return err
		}
		return showACLs(s, acls)
	}
}

func (a *aclFlags) delete(s *session, args []string) error {
	operations, err := parseOperations(args[1:])
	if err != nil {
		return err
	}
	acls, err := s.cluster.ACLs(s.ctx, a.filter(args))
	if err != nil {
		return err
	}
	acls = slices.DeleteFunc(acls, func(acl admin.ACL) bool { return len(operations) > 0 && !slices.Contains(operations, acl.Operation) })
	if len(acls) == 0 {
		return errors.New("no ACL matches; `tidemark acl list` shows them")
	}
	if err := showACLs(s, acls); err != nil {
		return err
	}
	if err := s.confirm("Delete the %s shown?", counted(len(acls), "ACL")); err != nil {
		return err
	}
	if err := s.cluster.DeleteACLs(s.ctx, acls); err != nil {
		return err
	}
	s.note("Deleted " + counted(len(acls), "ACL") + ".")
	return nil
}

func showACLs(s *session, acls []admin.ACL) error {
	type row struct {
		Principal  string `json:"principal"`
		Permission string `json:"permission"`
		Operation  string `json:"operation"`
		Type       string `json:"type"`
		Pattern    string `json:"pattern"`
		Name       string `json:"name"`
		Host       string `json:"host"`
	}
	word := func(code fmt.Stringer) string { return strings.ReplaceAll(strings.ToLower(code.String()), "_", "-") }
	rows := make([]row, len(acls))
	for i, a := range acls {
		rows[i] = row{a.Principal, word(a.PermissionType), word(a.Operation), word(a.ResourceType), word(a.ResourcePatternType), a.ResourceName, a.Host}
	}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Operation, b.Operation))
	})
	return list(s, rows, "PRINCIPAL,PERMISSION,OPERATION,TYPE,PATTERN,NAME,HOST", func(r row) []any {
		return []any{r.Principal, r.Permission, r.Operation, r.Type, r.Pattern, r.Name, r.Host}
	})
}
