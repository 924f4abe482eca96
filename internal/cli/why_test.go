package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tidemark-broker/tidemark/internal/admin"
	"github.com/tidemark-broker/tidemark/internal/insight"
	"github.com/tidemark-broker/tidemark/pkg/kafkatest"
)

func order(key, value string) *kgo.Record {
	return &kgo.Record{Topic: "orders", Key: []byte(key), Value: []byte(value)}
}

func (o *operator) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(o.Addrs()...))...)
	must(o.t, err)
	o.t.Cleanup(client.Close)
	return client
}

// join gives nil if the test ends while the join is held.
func (o *operator) join(client *kgo.Client, group, member string) *kmsg.JoinGroupResponse {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"orders"}}
	response, _ := (&kmsg.JoinGroupRequest{
		Group: group, MemberID: member, SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}).RequestWith(o.t.Context(), client)
	if response != nil && response.ErrorCode != 0 && member == "" {
		return o.join(client, group, response.MemberID)
	}
	return response
}

// seesThroughPrivateRequests asks for everything, as no command does, and wants one topic and no group.
func (o *operator) seesThroughPrivateRequests(authority, topic string) {
	client, err := admin.Connect(o.t.Context(), admin.Options{Seeds: o.Addrs(), Properties: map[string]string{
		"security.protocol": "SASL_SSL", "ssl.truststore.type": "PEM", "ssl.truststore.location": authority,
		"sasl.mechanism": "SCRAM-SHA-256", "sasl.jaas.config": jaasLogin("SCRAM-SHA-256", "shop", os.Getenv(passwordVariable)),
	}})
	must(o.t, err)
	defer client.Close()
	response, err := client.Kafka().Broker(1).Request(o.t.Context(), new(insight.Request[insight.DescribeReplicas, insight.Replicas]))
	must(o.t, err)
	if replicas := response.(*insight.Response[insight.DescribeReplicas, insight.Replicas]).Answer.Replicas; len(replicas) != 1 || replicas[0].Topic != topic {
		o.t.Errorf("was shown %+v", replicas)
	}
	if activities, err := client.Activities(o.t.Context()); err != nil || len(activities) > 0 {
		o.t.Errorf("was shown %+v, %v", activities, err)
	}
}

func TestWhyNamesAnEmptyGroupAndAnOffsetBelowTheStart(t *testing.T) {
	t.Parallel()
	o := operate(t, kafkatest.Topic("orders", 1))
	o.fail("group why billing", "not found")
	o.feed("a\nb\nc\n", "produce orders")
	o.do("consume orders -g billing --from-beginning -n 1")
	o.do("group why billing", "has no members", "Start a consumer")

	var below kadm.Offsets
	below.AddOffset("orders", 0, 2, -1)
	_, err := kadm.NewClient(o.client()).DeleteRecords(t.Context(), below)
	must(t, err)
	o.do("group why billing --json", `"offset-below-start"`, "offset in orders-0 is 1, and the log starts at 2")
}

func TestWhyNamesTheMemberThatHoldsUpARebalance(t *testing.T) {
	t.Parallel()
	o := operate(t, kafkatest.Topic("orders", 1))
	stuck := o.client(kgo.ClientID("stuck\x1b"))
	joined := o.join(stuck, "billing", "")
	o.do("group why billing", `client "stuck\x1b"`, "has not sent the assignment")
	_, err := (&kmsg.SyncGroupRequest{Group: "billing", MemberID: joined.MemberID, Generation: joined.Generation, ProtocolType: joined.ProtocolType, Protocol: joined.Protocol}).RequestWith(t.Context(), stuck)
	must(t, err)
	o.do("group why billing", "has read all that there is")

	newcomer, ended := o.client(kgo.ClientID("newcomer")), make(chan struct{})
	go func() { defer close(ended); o.join(newcomer, "billing", "") }()
	t.Cleanup(func() { <-ended })
	o.await("group why billing", `client "stuck\x1b"`, "has not joined again", "for the group to drop it")
}

func TestWhyNamesTheConsumerThatDoesNotRevoke(t *testing.T) {
	t.Parallel()
	o := operate(t, kafkatest.Topic("orders", 2), kafkatest.Settings("group.consumer.assignment.interval.ms=0"))
	for _, member := range []string{"stuck", "newcomer"} {
		request := kmsg.NewPtrConsumerGroupHeartbeatRequest()
		request.Group, request.MemberID, request.RebalanceTimeoutMillis = "billing", member, 600_000
		request.SubscribedTopicNames, request.Topics = []string{"orders"}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		response, err := request.RequestWith(t.Context(), o.client(kgo.MaxVersions(kversion.Tip())))
		if must(t, err); response.ErrorCode != 0 {
			t.Fatalf("%+v", response)
		}
	}
	o.do("group why billing", `member "stuck"`, "has not given up partitions")
}

func TestWhyNamesAnOpenTransactionAndItsOwner(t *testing.T) {
	t.Parallel()
	o := operate(t, kafkatest.Topic("orders", 1))
	o.feed("a\n", "produce orders")
	producer := o.client(kgo.TransactionalID("payments-7"))
	must(t, producer.BeginTransaction())
	must(t, producer.ProduceSync(t.Context(), order("k", "open")).FirstErr())
	o.do("consume orders -g billing --from-beginning --committed -n 1")
	o.await("group why billing", "passing offset 1 of orders-0", `Transactional id "payments-7"`, "times out in")
	o.do("topic describe orders", "0 1 0 1 2 ")

	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	o.await("topic describe orders", "0 1 0 3 3 ")
	if out := o.do("group why billing --json"); strings.Contains(out, "open-transaction") {
		t.Error(out)
	}
}

func TestWhyNamesTooFewReplicasAndNoLeader(t *testing.T) {
	t.Parallel()
	o := operate(t, kafkatest.Brokers(3), kafkatest.Topic("orders", 1, "min.insync.replicas=3"))
	o.do("topic create lone -p 1 -r 1")
	o.do("topic reassign lone 0=3")
	o.do("group reset billing --to 0 --topic orders --topic lone --yes")
	must(t, o.Stop(t.Context(), 3))
	o.await("group why billing", "orders-0 has 2 in sync of the 3 replicas", "Bring back brokers [3]", "lone-0 has no leader")
	o.do("topic describe orders", "!")
}
