package node_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// tryAlter sets each "key=value" and deletes each bare key, on a topic if
// resource is a name, on a broker if it is a machine, and on all for nil.
func (m *machine) tryAlter(resource any, settings ...string) error {
	m.t.Helper()
	edited := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeBroker}
	switch r := resource.(type) {
	case string:
		edited.ResourceType, edited.ResourceName = kmsg.ConfigResourceTypeTopic, r
	case *machine:
		edited.ResourceName = fmt.Sprint(r.id)
	}
	for _, setting := range settings {
		key, value, isSet := strings.Cut(setting, "=")
		change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value}
		if !isSet {
			change.Op = kmsg.IncrementalAlterConfigOpDelete
		}
		edited.Configs = append(edited.Configs, change)
	}
	request := &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{edited}}
	result := ask[*kmsg.IncrementalAlterConfigsResponse](m, request).Resources[0]
	return kafka.ErrorFromWire(result.ErrorCode, result.ErrorMessage)
}

func (m *machine) alter(resource any, settings ...string) {
	m.t.Helper()
	if err := m.tryAlter(resource, settings...); err != nil {
		m.t.Fatalf("alter %q through %s: %v", settings, m.name, err)
	}
}

// offer writes a batch with acks=all to the first partition of a topic that m leads.
func (m *machine) offer(topic string, batch []byte) kafka.ErrorCode {
	m.t.Helper()
	for index, p := range m.topics()[topic] {
		if p.Leader == m.id {
			request := &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 5000, Topics: []kmsg.ProduceRequestTopic{
				{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: int32(index), Records: batch}}},
			}}
			return kafka.ErrorCode(ask[*kmsg.ProduceResponse](m, request).Topics[0].Partitions[0].ErrorCode)
		}
	}
	return kafka.NotLeaderOrFollower
}

func (m *machine) mustAnswerAWrite(topic string, want kafka.ErrorCode) {
	m.t.Helper()
	if got := m.offer(topic, oneRecord()); got != want {
		m.t.Fatalf("%s answers a write with %v, want %v", m.name, got, want)
	}
}

func TestAChangeThroughAnyBrokerHoldsOnAllOnceAnswered(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters)
		nodes[0].mustCreate("t", 3, 3)
		mustTake := func(takers ...bool) {
			c.t.Helper()
			for i, m := range nodes {
				m.mustAnswerAWrite("t", map[bool]kafka.ErrorCode{false: kafka.MessageTooLarge}[takers[i]])
			}
		}
		nodes[0].alter(nil, "message.max.bytes=10")
		mustTake(false, false, false)
		nodes[1].alter(nodes[2], "message.max.bytes=1000")
		mustTake(false, false, true)
		nodes[2].alter("t", "max.message.bytes=1000")
		mustTake(true, true, true)
		nodes[0].alter("t", "max.message.bytes")
		mustTake(false, false, true)
		for _, line := range []string{"changed the default settings", "changed a broker's settings", "changed a topic's settings"} {
			if c.logged(line).Len() == 0 {
				c.t.Errorf("nobody logged %q", line)
			}
		}
	})
}

func TestABrokerThatWasAwayLearnsOfChanges(t *testing.T) {
	forEachVictim(t, func(_ *cluster, victim, witness *machine) {
		victim.kill()
		witness.alter(victim, "message.max.bytes=10")
		startAll(victim)
		victim.mustCreate("u", 3, 1)
		victim.mustAnswerAWrite("u", kafka.MessageTooLarge)
		witness.mustAnswerAWrite("u", kafka.None)
	})
}

func TestANewMinimumISRBindsLeadersAtOnce(t *testing.T) {
	forEachVictim(t, func(c *cluster, victim, witness *machine) {
		victim.stop()
		witness.alter(nil, "min.insync.replicas=3")
		witness.mustAnswerAWrite("t", kafka.NotEnoughReplicas)
		witness.alter("t", "min.insync.replicas=2")
		witness.mustAnswerAWrite("t", kafka.None)
		c.mustNotHaveLogged("min.insync.replicas has no effect")
	})
}

func TestAChangeWithoutAQuorumTimesOut(t *testing.T) {
	forEachVictim(t, func(c *cluster, _, witness *machine) {
		each(without(c.machines, witness), (*machine).kill)
		time.Sleep(3 * time.Second)
		if err := witness.tryAlter("t", "flush.ms=5"); kafka.CodeOf(err) != kafka.RequestTimedOut {
			c.t.Errorf("got %v", err)
		}
	})
}
