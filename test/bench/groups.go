package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const (
	groupPartitions = 4
	// groupRequests are shared out among the groups, however many there are.
	groupRequests = 100_000
	groupRepeats  = 5
	// sessionMillis outlasts a round.
	sessionMillis = 600_000
)

func groupsWorkload() workload {
	return workload{name: "groups", size: size{5000, "groups"}, ownNode: true, run: manyGroups,
		settings: func(*round) map[string]string {
			return map[string]string{
				"group.consumer.session.timeout.ms": fmt.Sprint(sessionMillis), "group.consumer.max.session.timeout.ms": fmt.Sprint(sessionMillis),
			}
		},
		figures: []figure{
			{"Form a group and commit", "CPU µs each", lower, 0, 0},
			{"Groups with a member and four offsets", "resident KB each", lower, 0, 0},
			{"Heartbeat", "CPU µs", lower, 0, 0},
			{"Commit of four offsets", "CPU µs", lower, 0, 0},
			{"ListGroups", "CPU ms", lower, 0, 0},
			{"A scrape of the metrics", "CPU ms", lower, 0, 0},
			{"Create and delete a topic beside them", "CPU ms", lower, 0, 0},
			{"`kill -9` until all have their offsets", "CPU ms", lower, 0, 0},
			{"Leave, commit and expire", "CPU µs each", lower, 0, 0},
		}}
}

// A census is many groups with one member each. Every second one uses the consumer protocol.
type census struct {
	*round
	commitLoad commitLoad
	members    []groupMember
	// turn is that of the groups' last commits.
	turn int
}

type groupMember struct {
	id    string
	epoch int32
}

func isClassic(group int) bool { return group/commitConnections%2 == 0 }

func manyGroups(ctx context.Context, r *round) (values []float64, err error) {
	node := r.nodes[0]
	c := &census{round: r, commitLoad: commitLoad{addr: node.Addr, topic: r.topic, groups: r.size}, members: make([]groupMember, r.size)}
	baseMB, err := c.prepare(ctx)
	if err != nil {
		return nil, err
	}
	forming, err := r.cpuEach(r.size, func() error { return c.form(ctx) })
	resident, residentErr := node.ResidentMB()
	if err := errors.Join(err, residentErr); err != nil {
		return nil, err
	}
	values = []float64{forming, max(0, resident-baseMB) * 1e3 / float64(r.size)}

	const microsPerMilli = 1000
	turns := max(1, r.scaled(groupRequests)/r.size)
	for _, step := range []struct {
		times, per int
		do         func(context.Context) error
	}{
		{turns, r.size, c.heartbeat}, {turns, r.size, c.commit},
		{groupRepeats, microsPerMilli, c.list}, {groupRepeats, microsPerMilli, c.scrape}, {groupRepeats, microsPerMilli, c.passTopic},
	} {
		each, err := r.cpuEach(step.times*step.per, func() (err error) {
			for i := 0; i < step.times && err == nil; i++ {
				err = step.do(ctx)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		values = append(values, each)
	}

	loading, err := c.reload(ctx)
	if err != nil {
		return nil, err
	}
	ending, err := r.cpuEach(r.size, func() error { return c.expire(ctx) })
	return append(values, milliseconds(loading), ending), err
}

// prepare returns the node's memory once its coordinators serve.
func (c *census) prepare(ctx context.Context) (residentMB float64, err error) {
	if err := c.nodes[0].Restart(); err != nil {
		return 0, err
	}
	client, err := c.primedProducer(ctx, groupPartitions)
	if err != nil {
		return 0, err
	}
	if _, err := kadm.NewClient(client).FetchOffsets(ctx, "first"); err != nil {
		return 0, err
	}
	if err := c.commitLoad.awaitOffsets(ctx, func(int) int64 { return -1 }); err != nil {
		return 0, err
	}
	return c.nodes[0].ResidentMB()
}

// ask sends a request for each group, and takes note of what the answers tell the members.
func (c *census) ask(ctx context.Context, request func(group int, name string, m groupMember) kmsg.Request) error {
	return c.commitLoad.share(ctx, func(ctx context.Context, conn *rawclient.Conn, groups []int) error {
		return pipeline(ctx, conn, len(groups), func(i int) kmsg.Request {
			return request(groups[i], c.commitLoad.group(groups[i]), c.members[groups[i]])
		}, func(i int, response kmsg.Response) error {
			if err := kerr.ErrorForCode(c.members[groups[i]].hear(response)); err != nil {
				return fmt.Errorf("%s for %s: %w", kmsg.NameForKey(response.Key()), c.commitLoad.group(groups[i]), err)
			}
			return nil
		})
	})
}

func (m *groupMember) hear(response kmsg.Response) (code int16) {
	switch r := response.(type) {
	case *kmsg.JoinGroupResponse:
		m.id, m.epoch = r.MemberID, r.Generation
		return r.ErrorCode
	case *kmsg.ConsumerGroupHeartbeatResponse:
		m.epoch = r.MemberEpoch
		return r.ErrorCode
	case *kmsg.SyncGroupResponse:
		return r.ErrorCode
	case *kmsg.HeartbeatResponse:
		return r.ErrorCode
	case *kmsg.LeaveGroupResponse:
		return r.ErrorCode
	}
	return response.(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode
}

func consumerHeartbeat(name string, epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: name, MemberID: "member-of-" + name, MemberEpoch: epoch, RebalanceTimeoutMillis: -1}
}

func (c *census) form(ctx context.Context) error {
	all := []int32{0, 1, 2, 3}
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: []string{c.topic}}).AppendTo(nil)
	assignment := (&kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: c.topic, Partitions: all}}}).AppendTo(nil)
	err := c.ask(ctx, func(group int, name string, _ groupMember) kmsg.Request {
		if isClassic(group) {
			return &kmsg.JoinGroupRequest{
				Version: 3, Group: name, SessionTimeoutMillis: sessionMillis, RebalanceTimeoutMillis: sessionMillis,
				ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription}},
			}
		}
		join := consumerHeartbeat(name, 0)
		join.RebalanceTimeoutMillis, join.SubscribedTopicNames, join.Topics = sessionMillis, []string{c.topic}, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		c.members[group].id = join.MemberID
		return join
	})
	if err != nil {
		return err
	}
	err = c.ask(ctx, func(group int, name string, m groupMember) kmsg.Request {
		if isClassic(group) {
			return &kmsg.SyncGroupRequest{
				Version: 3, Group: name, MemberID: m.id, Generation: m.epoch,
				GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.id, MemberAssignment: assignment}},
			}
		}
		accept := consumerHeartbeat(name, m.epoch)
		accept.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: c.topicID, Partitions: all}}
		return accept
	})
	if err != nil {
		return err
	}
	return c.commit(ctx)
}

func (c *census) heartbeat(ctx context.Context) error {
	return c.ask(ctx, func(group int, name string, m groupMember) kmsg.Request {
		if isClassic(group) {
			return &kmsg.HeartbeatRequest{Version: 4, Group: name, MemberID: m.id, Generation: m.epoch}
		}
		return consumerHeartbeat(name, m.epoch)
	})
}

func (c *census) offsets(group int) []kmsg.OffsetCommitRequestTopic {
	topic := kmsg.OffsetCommitRequestTopic{Topic: c.topic}
	for partition := range int32(groupPartitions) {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: partition, Offset: c.commitLoad.offset(group, c.turn)})
	}
	return []kmsg.OffsetCommitRequestTopic{topic}
}

func (c *census) commit(ctx context.Context) error {
	c.turn++
	return c.ask(ctx, func(group int, name string, m groupMember) kmsg.Request {
		return &kmsg.OffsetCommitRequest{Version: commitVersion, Group: name, MemberID: m.id, Generation: m.epoch, Topics: c.offsets(group)}
	})
}

func (c *census) count(ctx context.Context) (int, error) {
	listed, err := kadm.NewClient(c.clients[0]).ListGroups(ctx)
	return len(listed), err
}

func (c *census) list(ctx context.Context) error {
	count, err := c.count(ctx)
	if err == nil && count != c.size {
		err = fmt.Errorf("%d groups are listed, want %d", count, c.size)
	}
	return err
}

func (c *census) scrape(ctx context.Context) error {
	_, err := download(ctx, "http://"+c.nodes[0].HTTPAddr+"/metrics")
	return err
}

// passTopic has the coordinators look for offsets of a deleted topic.
func (c *census) passTopic(ctx context.Context) error {
	admin := kadm.NewClient(c.clients[0])
	_, createErr := admin.CreateTopic(ctx, 1, 1, nil, "passing")
	_, err := admin.DeleteTopic(ctx, "passing")
	return errors.Join(createErr, err)
}

// reload returns the CPU time of a start, and demands every offset and member after it. The node
// looks for expired offsets from then on, as that would have been counted in the other figures.
func (c *census) reload(ctx context.Context) (time.Duration, error) {
	node := c.nodes[0]
	settings, err := os.ReadFile(node.PropertiesFile)
	if err != nil {
		return 0, err
	}
	settings = append(settings, "offsets.retention.check.interval.ms=2000\n"...)
	if err := errors.Join(node.Kill(), os.WriteFile(node.PropertiesFile, settings, 0o644), node.Restart()); err != nil {
		return 0, err
	}
	if err := c.commitLoad.awaitOffsets(ctx, func(group int) int64 { return c.commitLoad.offset(group, c.turn) }); err != nil {
		return 0, err
	}
	took, err := node.CPUTime()
	return took, errors.Join(err, c.heartbeat(ctx))
}

// expire uses a version of OffsetCommit that names its own retention, since the least setting is a minute.
func (c *census) expire(ctx context.Context) error {
	err := c.ask(ctx, func(group int, name string, m groupMember) kmsg.Request {
		if isClassic(group) {
			return &kmsg.LeaveGroupRequest{Version: 2, Group: name, MemberID: m.id}
		}
		return consumerHeartbeat(name, -1)
	})
	if err != nil {
		return err
	}
	err = c.ask(ctx, func(group int, name string, _ groupMember) kmsg.Request {
		return &kmsg.OffsetCommitRequest{Version: 4, Group: name, Generation: -1, RetentionTimeMillis: 1, Topics: c.offsets(group)}
	})
	for left := c.size; left > 0 && err == nil; {
		if err = pause(ctx, time.Second); err == nil {
			left, err = c.count(ctx)
		}
	}
	return err
}
