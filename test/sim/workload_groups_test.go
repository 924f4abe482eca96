package sim

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

const billingGroup = "billing"

// groups has two members share the orders and commit as they go. Their commits
// replace each other, which would hide a loss, so each carries a label that is
// looked for in the log; and an archivist commits to groups that it never uses again.
type groups struct {
	*run
	crew      *crew
	members   []*reader
	archivist *kadm.Client

	mu sync.Mutex
	// labels holds when each of the members' commits was acknowledged.
	labels map[string]time.Duration
	// committed is the highest offset acknowledged for each partition.
	committed map[int32]int64
	archived  []string
}

func (g *groups) start(r *run) {
	g.run, g.crew = r, r.newCrew()
	g.labels, g.committed = map[string]time.Duration{}, map[int32]int64{}
	client := r.client("archivist")
	g.archivist = kadm.NewClient(client)
	// The first use of a group creates the topic behind all groups.
	r.must(g.archive(r.ctx, "archive-0"))
	r.mustAlter(client, kafka.OffsetsTopic, "segment.ms", "2000", "min.cleanable.dirty.ratio", "0.2")
	g.crew.add(func(ctx context.Context) {
		rng := random(r.seed, "archivist")
		for serial := 1; pause(ctx, between(rng, 0, 600*time.Millisecond)); serial++ {
			_ = g.archive(ctx, fmt.Sprint("archive-", serial)) // only what succeeds is promised
		}
	})
	for _, name := range []string{"member1", "member2"} {
		member := newReader(r, name)
		client := r.client(name, kgo.ConsumerGroup(billingGroup), kgo.ConsumeTopics(ordersTopic), kgo.DisableAutoCommit(),
			kgo.SessionTimeout(6*time.Second), kgo.RebalanceTimeout(3*time.Second), kgo.HeartbeatInterval(time.Second))
		g.members = append(g.members, member)
		g.crew.add(func(ctx context.Context) {
			for serial := 1; pause(ctx, 400*time.Millisecond); serial++ {
				member.take(pollNow(client))
				g.commit(ctx, client, fmt.Sprint(name, "/", serial))
			}
		})
	}
}

func (g *groups) archive(ctx context.Context, group string) error {
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: ordersTopic, At: 1, LeaderEpoch: -1, Metadata: group})
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := g.archivist.CommitAllOffsets(ctx, group, offsets); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.archived = append(g.archived, group)
	return nil
}

func (g *groups) commit(ctx context.Context, client *kgo.Client, label string) {
	uncommitted := client.UncommittedOffsets()
	if len(uncommitted) == 0 {
		return
	}
	labelOf := func(partition int32) string { return fmt.Sprint(label, "/", partition) }
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, topic := range request.Topics {
			for i := range topic.Partitions {
				topic.Partitions[i].Metadata = new(labelOf(topic.Partitions[i].Partition))
			}
		}
		return nil
	})
	client.CommitOffsetsSync(ctx, uncommitted, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		if err != nil || len(response.Topics) == 0 {
			return
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, p := range response.Topics[0].Partitions {
			if kerr.ErrorForCode(p.ErrorCode) == nil {
				g.labels[labelOf(p.Partition)] = time.Since(g.began)
				g.committed[p.Partition] = max(g.committed[p.Partition], uncommitted[ordersTopic][p.Partition].Offset)
			}
		}
	})
}

func (g *groups) finish() {
	for _, last := range g.lastOrders() {
		g.await(fmt.Sprintf("the group has read and committed %v", last), func() bool {
			g.mu.Lock()
			defer g.mu.Unlock()
			return g.committed[last.Partition] > last.offset
		})
	}
	g.crew.dismiss()
}

func (g *groups) check(final logs) {
	checkReads(final, g.members...)
	stored, latest := g.storedCommits(final)
	for label, at := range g.labels {
		if !stored[label] {
			g.failf(commitsSurvive, "commit %s was acknowledged at %.3f, and is not in the log", label, at.Seconds())
		}
	}
	var fetched kadm.FetchOffsetsResponses
	// The client may have yet to learn that a connection died with a machine.
	g.await("the commits can be read", func() bool {
		fetched = g.archivist.FetchManyOffsets(g.ctx, append(slices.Clone(g.archived), billingGroup)...)
		return fetched.Error() == nil
	})
	for partition, label := range latest {
		if got, _ := fetched[billingGroup].Fetched.Lookup(ordersTopic, partition); got.Metadata != label {
			g.failf(commitsSurvive, "the coordinator has commit %q, and its log ends with %q", got.Metadata, label)
		}
	}
	for _, group := range g.archived {
		if got, _ := fetched[group].Fetched.Lookup(ordersTopic, 0); got.Metadata != group {
			g.failf(commitsSurvive, "the coordinator has forgotten the commit of %s", group)
		}
	}
}

// storedCommits gives the labels of the members' commits in the log, and the last for each partition.
func (g *groups) storedCommits(final logs) (stored map[string]bool, latest map[int32]string) {
	stored, latest = map[string]bool{}, map[int32]string{}
	for tp := range final {
		if tp.Topic != kafka.OffsetsTopic {
			continue
		}
		final.each(tp, func(_ int64, r batch.Record) {
			var key kmsg.OffsetCommitKey
			if key.ReadFrom(r.Key) != nil || key.Version > 1 || key.Group != billingGroup {
				return
			}
			var value kmsg.OffsetCommitValue
			g.must(value.ReadFrom(r.Value))
			stored[value.Metadata], latest[key.Partition] = true, value.Metadata
		})
	}
	return stored, latest
}
