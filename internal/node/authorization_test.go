package node_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tidemark-broker/tidemark/internal/auth/authtest"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/quorum"
)

const (
	withAuthorizer = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	openByDefault  = "allow.everyone.if.no.acl.found=true"
)

func anonymousMay(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name, host string) kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType: kind, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:ANONYMOUS", Host: host, Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func (m *machine) mustCreateACLs(acls ...kmsg.CreateACLsRequestCreation) {
	m.t.Helper()
	for _, result := range ask[*kmsg.CreateACLsResponse](m, &kmsg.CreateACLsRequest{Version: 3, Creations: acls}).Results {
		if result.ErrorCode != 0 {
			m.t.Fatal(kafka.ErrorFromWire(result.ErrorCode, result.ErrorMessage))
		}
	}
}

func TestTheControllerJudgesAForwardedRequestByItsCaller(t *testing.T) {
	inCluster(t, func(c *cluster) {
		const voter = "controller.quorum.voters=1@n1:9093"
		// The broker lets its clients do everything, and may do everything itself.
		controller := c.add(1, controllerOnly, voter, withAuthorizer, openByDefault)
		broker := c.add(2, brokerOnly, voter, withAuthorizer, "super.users=User:ANONYMOUS")
		startAll(controller, broker)
		brokers := broker.process.node.Addr("PLAINTEXT").(*net.TCPAddr).IP.String()
		broker.mustCreateACLs(
			anonymousMay(kmsg.ACLOperationAll, kmsg.ACLResourceTypeCluster, "kafka-cluster", brokers),
			anonymousMay(kmsg.ACLOperationAll, kmsg.ACLResourceTypeTopic, "secret", brokers))

		if err := broker.create("secret", 1, 1); kafka.CodeOf(err) != kafka.TopicAuthorizationFailed {
			t.Errorf("a client created a topic with the broker's rights: %v", err)
		}
		ask[*kmsg.MetadataResponse](broker, &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{{Topic: new("secret")}}})
		broker.mustCreate("open", 1, 1)
		broker.mustHaveTopics("open")

		stranger := quorum.NewClient(c.network.Host("client").Dial, "n1:9093", 9, "test", kafka.UUID{})
		defer stranger.Close()
		if status, err := stranger.Status(c.t.Context()); err == nil {
			t.Errorf("a client without ClusterAction was told %+v", status)
		}
	})
}

func TestAControllerJudgesByTheACLsWhileItsOwnBrokerStarts(t *testing.T) {
	inCluster(t, func(c *cluster) {
		proceed := make(chan struct{})
		c.log = c.log.WithOptions(zap.Hooks(func(line zapcore.Entry) error {
			if line.LoggerName != "n4" && line.Message == "joined the cluster" {
				<-proceed
			}
			return nil
		}))
		settings := []string{secured(authtest.SelfSigned(c.t, "node", "n1", "n2", "n3", "n4"), "hunter2"), withAuthorizer, openByDefault, "super.users=User:node"}
		var slow []*machine
		for id := range int32(3) {
			slow = append(slow, c.addSecured(id+1, settings...).launch())
		}
		defer each(slow, (*machine).mustStart)
		defer close(proceed)
		broker := startAll(c.addSecured(4, append(settings, "process.roles=broker", "listeners=PLAINTEXT://:9092,NODES://:9094")...))[0]
		each(slow, (*machine).mustWait)
		broker.mustCreate("orders", 1, 1)
	})
}

func TestAnObserverWithoutACLsIsNotOpenToAll(t *testing.T) {
	inCluster(t, func(c *cluster) {
		for id, want := range []kafka.ErrorCode{kafka.None, kafka.ClusterAuthorizationFailed} {
			m := startAll(c.add(int32(id+1), controllerOnly, "controller.quorum.bootstrap.servers=n1:9093", withAuthorizer, openByDefault))[0]
			response, err := m.requestAt(9093, &kmsg.DescribeACLsRequest{Version: 3, ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1})
			if err != nil || kafka.ErrorCode(response.(*kmsg.DescribeACLsResponse).ErrorCode) != want {
				t.Errorf("%s answered %+v and %v, want %v", m.name, response, err, want)
			}
		}
	})
}

func TestAControllersLogLevelNeedsClusterAction(t *testing.T) {
	inCluster(t, func(c *cluster) {
		m := startAll(c.add(1, combined, "controller.quorum.voters=1@n1:9093", withAuthorizer, openByDefault))[0]
		m.mustCreateACLs(anonymousMay(kmsg.ACLOperationAlterConfigs, kmsg.ACLResourceTypeCluster, "kafka-cluster", "*"))
		for port, want := range map[int]kafka.ErrorCode{9092: kafka.None, 9093: kafka.ClusterAuthorizationFailed} {
			response, err := m.requestAt(port, &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: true, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeBrokerLogger, ResourceName: "1",
				Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "root", Value: new("INFO")}},
			}}})
			if err != nil || kafka.ErrorCode(response.(*kmsg.IncrementalAlterConfigsResponse).Resources[0].ErrorCode) != want {
				t.Errorf("port %d answered %+v and %v, want %v", port, response, err, want)
			}
		}
	})
}

func TestVotersThatAreNoSuperUsersSayWhyTheyWait(t *testing.T) {
	inCluster(t, func(c *cluster) {
		for id := range int32(3) {
			c.add(id+1, combined, threeVoters, withAuthorizer, openByDefault).launch()
		}
		c.within(time.Minute, "a denial", func() bool { return c.logged("denied a request").Len() > 0 })
		c.mustMention(fmt.Sprint(c.logged("denied a request").All()[0].ContextMap()), "User:ANONYMOUS", "super.users")
		c.machines[0].mustWait()
	})
}

func TestACLsHoldOnEveryBrokerAndAfterAPowerCut(t *testing.T) {
	inCluster(t, func(c *cluster) {
		machines := c.three(combined, threeVoters, withAuthorizer, "super.users=User:ANONYMOUS")
		machines[0].mustCreateACLs(anonymousMay(kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, "orders", "*"))
		check := func(m *machine) {
			all := &kmsg.DescribeACLsRequest{Version: 3, ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1}
			if found := ask[*kmsg.DescribeACLsResponse](m, all).Resources; len(found) != 1 || found[0].ResourceName != "orders" {
				t.Errorf("%s has %+v", m.name, found)
			}
		}
		each(machines, check)
		each(machines, (*machine).losePower)
		each(startAll(machines...), check)
	})
}

func TestTheAuditLogSaysWhoChangedWhat(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit.log")
	inCluster(t, func(c *cluster) {
		m := startAll(c.add(1, combined, withAuthorizer, openByDefault, "tidemark.audit.log="+path))[0]
		m.mustCreate("orders", 1, 1)
		ask[*kmsg.FindCoordinatorResponse](m, &kmsg.FindCoordinatorRequest{CoordinatorKey: "billing"})
		for _, offset := range []int64{5, 5, 2} {
			ask[*kmsg.OffsetCommitResponse](m, &kmsg.OffsetCommitRequest{Version: 8, Group: "billing", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
				{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}}},
			}})
		}
		ask[*kmsg.DeleteGroupsResponse](m, &kmsg.DeleteGroupsRequest{Groups: []string{"billing", "absent"}})
		for _, validateOnly := range []bool{true, false} {
			ask[*kmsg.IncrementalAlterConfigsResponse](m, &kmsg.IncrementalAlterConfigsRequest{ValidateOnly: validateOnly, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "orders",
				Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("9")}},
			}}})
		}
		m.mustCreateACLs(anonymousMay(kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, "a\n{\"forged\":1}", "*"))
		first := []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: "orders", Partitions: []int32{0}}}
		ask[*kmsg.WriteTxnMarkersResponse](m, &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{
			{ProducerID: 1, Topics: first}, {ProducerID: 2, Committed: true, Topics: first},
		}})
		ask[*kmsg.DeleteTopicsResponse](m, &kmsg.DeleteTopicsRequest{TimeoutMillis: 1000, TopicNames: []string{"orders"}})
		ask[*kmsg.CreatePartitionsResponse](m, &kmsg.CreatePartitionsRequest{TimeoutMillis: 1000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "a\n{\"forged\":1}", Count: 2}}})
	})

	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for line := range strings.Lines(string(content)) {
		var entry map[string]any
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry["principal"] != "User:ANONYMOUS" || entry["host"] == "" {
			t.Fatalf("%s: %v", line, err)
		}
		summary := fmt.Sprint(entry["event"])
		for _, key := range []string{"topic", "group", "partition", "old", "new", "settings", "operation"} {
			if value, found := entry[key]; found {
				summary += fmt.Sprintf(" %s=%v", key, value)
			}
		}
		got = append(got, summary)
	}
	want := []string{
		"topic created topic=orders",
		"topic created topic=__consumer_offsets",
		"offset reset group=billing partition=orders-0 old=<nil> new=5",
		"offset reset group=billing partition=orders-0 old=5 new=2",
		"group deleted group=billing",
		"offset deleted group=billing partition=orders-0 old=2 new=<nil>",
		"settings changed settings=[SET retention.ms=9]",
		"ACL created",
		"transaction aborted partition=orders-0",
		"transaction committed partition=orders-0",
		"topic deleted topic=orders",
		"denied operation=ALTER",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
