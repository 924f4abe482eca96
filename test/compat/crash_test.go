package compat

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// Each round kills the broker amid produce requests and commits, just after a topic was created.
func TestKillsUnderLoadLoseNothing(t *testing.T) {
	rounds := 10
	if *long {
		rounds = 100
	}
	b := startBroker(t, map[string]string{
		// Recovery must cope with a recovery point that is on the move.
		"log.flush.offset.checkpoint.interval.ms": "50",
		"offsets.topic.num.partitions":            "2",
		"offsets.topic.segment.bytes":             segmentBytes,
	})
	ledger := newLedger(b)
	var committers []*committer
	for i := range 4 {
		committers = append(committers, newCommitter(b, fmt.Sprint("group-", i)))
	}

	for round := range rounds {
		var committing sync.WaitGroup
		for _, c := range committers {
			committing.Go(c.commitUntilCut)
		}
		topic := fmt.Sprint("round-", round)
		b.createTopic(topic, 2, nil)
		ledger.extendAround(entriesPerSegment, 1+rand.Int64N(2*entriesPerSegment), func() {
			b.kill()
			committing.Wait()
			b.start()
		})
		for _, c := range committers {
			c.verify()
		}
	}

	ledger.verify()
	for round := range rounds {
		if ends := b.ends(fmt.Sprint("round-", round)); len(ends) != 2 {
			t.Errorf("the topic of round %d has %d partitions, want 2", round, len(ends))
		}
	}
}

// A committer commits ever higher offsets for a group, the same for each of the ledger's partitions.
type committer struct {
	broker       *broker
	group        string
	acknowledged int64
	refusal      error
}

// newCommitter commits offset 1 through a client that finds the coordinator and waits for it to load.
func newCommitter(b *broker, group string) *committer {
	b.t.Helper()
	var offsets kadm.Offsets
	for partition := range int32(ledgerPartitions) {
		offsets.AddOffset(ledgerTopic, partition, 1, -1)
	}
	admin := b.admin()
	defer admin.Close()
	must(b.t, "committing", admin.CommitAllOffsets(bounded(b.t), group, offsets))
	return &committer{broker: b, group: group, acknowledged: 1}
}

// commitUntilCut never retries, so that no later commit can hide the loss of an earlier one.
func (c *committer) commitUntilCut() {
	conn, err := rawclient.Dial(c.broker.Addr)
	if err != nil {
		return
	}
	defer conn.Close()
	for {
		response, err := conn.Call(c.request(c.acknowledged + 1))
		if err != nil {
			return
		}
		for _, partition := range response.(*kmsg.OffsetCommitResponse).Topics[0].Partitions {
			if c.refusal = kerr.ErrorForCode(partition.ErrorCode); c.refusal != nil {
				return
			}
		}
		c.acknowledged++
	}
}

func (c *committer) request(offset int64) *kmsg.OffsetCommitRequest {
	topic := kmsg.OffsetCommitRequestTopic{Topic: ledgerTopic}
	for index := range int32(ledgerPartitions) {
		partition := kmsg.NewOffsetCommitRequestTopicPartition()
		partition.Partition, partition.Offset = index, offset
		topic.Partitions = append(topic.Partitions, partition)
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Version, request.Group, request.Topics = 8, c.group, []kmsg.OffsetCommitRequestTopic{topic}
	return request
}

// verify demands the last acknowledged commit or the one that was in flight, and either one whole.
func (c *committer) verify() {
	t := c.broker.t
	t.Helper()
	must(t, "committing for "+c.group, c.refusal)
	stored := c.broker.committed(c.group, ledgerTopic)
	if stored[0] == c.acknowledged+1 {
		c.acknowledged++
	}
	for partition := range int32(ledgerPartitions) {
		if stored[partition] != c.acknowledged {
			t.Fatalf("%s has offsets %v, want %d for each partition", c.group, stored, c.acknowledged)
		}
	}
}
