//go:build clients

package compat

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestToolACLsAddsListsAndRemoves(t *testing.T) {
	tools := findKafkaTools(t)
	b := startBroker(t, map[string]string{
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found": "true",
	})
	b.createTopic("orders-eu", 1, nil)
	acls := func(bootstrap, arguments string) string {
		t.Helper()
		output, err := tools.run(bounded(t), "", "acls", strings.Fields(bootstrap+" "+arguments)...)
		must(t, "running with "+arguments, err)
		return output
	}
	write := func() error {
		return b.client().ProduceSync(bounded(t), &kgo.Record{Topic: "orders-eu"}).FirstErr()
	}
	const pattern = "--allow-principal User:shop --producer --topic orders- --resource-pattern-type prefixed"
	broker := "--bootstrap-server " + b.Addr

	acls(broker, "--add "+pattern)
	expectTable(t, acls("--bootstrap-controller "+b.ControllerAddr, "--list --topic orders-eu --resource-pattern-type match"),
		"Current ACLs for resource `ResourcePattern(resourceType=TOPIC, name=orders-, patternType=PREFIXED)`:",
		"(principal=User:shop, host=*, operation=CREATE, permissionType=ALLOW)",
		"(principal=User:shop, host=*, operation=DESCRIBE, permissionType=ALLOW)",
		"(principal=User:shop, host=*, operation=WRITE, permissionType=ALLOW)")
	b.kill()
	b.start()
	if err := write(); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Errorf("a stranger's write after a restart: %v", err)
	}
	acls(broker, "--remove --force "+pattern)
	must(t, "writing to a topic with no ACL", write())
}
