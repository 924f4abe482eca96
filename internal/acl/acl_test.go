package acl

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

const (
	literal, prefixed = int8(kmsg.ACLResourcePatternTypeLiteral), int8(kmsg.ACLResourcePatternTypePrefixed)
	allow, deny       = int8(kmsg.ACLPermissionTypeAllow), int8(kmsg.ACLPermissionTypeDeny)
	onTopic           = int8(kmsg.ACLResourceTypeTopic)
)

func tableOf(t rapid.TB, acls ...metadata.ACL) *Table {
	records := []metadata.Record{&metadata.FormatLevel{Level: metadata.MaxLevel}}
	for i := range acls {
		acls[i].ID = kafka.UUID{1, byte(i), byte(i >> 8)}
		records = append(records, &acls[i])
	}
	image, err := metadata.Empty().Apply(1, records...)
	if err != nil {
		t.Fatal(err)
	}
	return image.ACLs()
}

// mayByScanning is the rule as it is documented, with no index.
func mayByScanning(acls []metadata.ACL, open bool, caller Caller, operation Operation, topic string) bool {
	var covered, allowed bool
	for _, a := range acls {
		applies := a.PatternType == literal && (a.ResourceName == topic || a.ResourceName == "*") || a.PatternType == prefixed && strings.HasPrefix(topic, a.ResourceName)
		if !applies || a.ResourceType != onTopic {
			continue
		}
		covered = true
		if a.Principal != caller.Principal && a.Principal != "User:*" || a.Host != caller.Host && a.Host != "*" {
			continue
		}
		named := Operation(a.Operation)
		if a.Permission == deny && (named == operation || named == kmsg.ACLOperationAll) {
			return false
		}
		implied := operation == Describe && (named == Read || named == Write || named == Delete || named == Alter) || operation == DescribeConfigs && named == AlterConfigs
		allowed = allowed || a.Permission == allow && (named == operation || named == kmsg.ACLOperationAll || implied)
	}
	return allowed || open && !covered
}

func TestTheIndexAgreesWithAScan(t *testing.T) {
	names := []string{"a", "ab", "abc", "b", "*"}
	rapid.Check(t, func(t *rapid.T) {
		acls := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) metadata.ACL {
			return metadata.ACL{
				ResourceType: rapid.SampledFrom([]int8{onTopic, onTopic, onTopic + 1}).Draw(t, "type"),
				ResourceName: rapid.SampledFrom(names).Draw(t, "name"),
				PatternType:  rapid.SampledFrom([]int8{literal, prefixed}).Draw(t, "pattern"),
				Principal:    rapid.SampledFrom([]string{"User:me", "User:you", "User:*"}).Draw(t, "principal"),
				Host:         rapid.SampledFrom([]string{"*", "10.0.0.1", "10.0.0.2"}).Draw(t, "host"),
				Operation:    rapid.Int8Range(2, 12).Draw(t, "operation"),
				Permission:   rapid.SampledFrom([]int8{allow, allow, deny}).Draw(t, "permission"),
			}
		}), 0, 12).Draw(t, "acls")
		open, caller := rapid.Bool().Draw(t, "open"), Caller{"User:me", "10.0.0.1"}
		rights := New(Settings{AllowUncovered: open}).Rights(caller, tableOf(t, acls...))
		for operation := Read; operation <= IdempotentWrite; operation++ {
			onSome := false
			for _, name := range names {
				for _, topic := range []string{name, name + "z", "z"} {
					want := mayByScanning(acls, open, caller, operation, topic)
					if got := rights.May(operation, Topic(topic)); got != want {
						t.Fatalf("%v on %s: got %v", operation, topic, got)
					}
					onSome = onSome || want
				}
			}
			if got := rights.MayOnSomeTopic(operation); got != onSome {
				t.Fatalf("%v on some topic: got %v", operation, got)
			}
		}
	})
}

func TestOnlySuperUsersAreServedBeforeLoading(t *testing.T) {
	authorizer := New(Settings{SuperUsers: []string{"User:root"}, AllowUncovered: true})
	if authorizer.RightsBeforeLoading(Caller{Principal: "User:me"}).May(Read, Topic("t")) {
		t.Error("a user was served")
	}
	denyAll := tableOf(t, metadata.ACL{ResourceType: onTopic, ResourceName: "*", PatternType: literal, Principal: "User:*", Host: "*", Operation: 2, Permission: deny})
	root := Caller{Principal: "User:root"}
	if !authorizer.RightsBeforeLoading(root).May(Read, Topic("t")) || !authorizer.Rights(root, denyAll).May(Read, Topic("t")) {
		t.Error("a super user was not served")
	}
}

func TestHostsMatchByAddress(t *testing.T) {
	for pattern, want := range map[string]bool{"::1": true, "0:0:0:0:0:0:0:1": true, "::/120": true, "::2": false, "127.0.0.0/8": false, "localhost": false} {
		if got := parseHostPattern(pattern).matches("::1"); got != want {
			t.Errorf("%s: got %v", pattern, got)
		}
	}
}

func TestADecisionAllocatesNothing(t *testing.T) {
	var acls []metadata.ACL
	for i := range 10_000 {
		acls = append(acls, metadata.ACL{
			ResourceType: onTopic, ResourceName: fmt.Sprint("team-", i), PatternType: literal + int8(i%2),
			Principal: fmt.Sprint("User:", i), Host: "10.0.0.0/8", Operation: int8(Write), Permission: allow,
		})
	}
	authorizer, table := New(Settings{}), tableOf(t, acls...)
	if allocations := testing.AllocsPerRun(10, func() {
		if !authorizer.Rights(Caller{"User:77", "10.1.2.3"}, table).May(Write, Topic("team-77-orders")) {
			t.Error("denied")
		}
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
