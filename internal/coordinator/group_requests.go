package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/insight"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Join enters a member into its group, and waits for the rebalance if there is one.
func (c *Groups) Join(ctx context.Context, request *group.Join) group.Reply {
	err := request.Check(c.settings)
	if err != nil {
		return group.Reply{Err: err, MemberID: request.MemberID}
	}
	reply, err := c.park(ctx, request.Group, func(state *group.State, now time.Time, ticket uint64) {
		state.Join(now, ticket, request)
	})
	if err != nil {
		return group.Reply{Err: err, MemberID: request.MemberID}
	}
	return reply
}

// Sync waits for a member's assignment.
func (c *Groups) Sync(ctx context.Context, request *group.Sync) group.Reply {
	reply, err := c.park(ctx, request.Group, func(state *group.State, now time.Time, ticket uint64) {
		state.Sync(now, ticket, request)
	})
	if errors.Is(err, kafka.CoordinatorLoadInProgress) {
		// A rebalance does not survive a load, and clients expect no other code here.
		err = kafka.RebalanceInProgress
	}
	if err != nil {
		return group.Reply{Err: err}
	}
	return reply
}

// Heartbeat renews a member's session.
func (c *Groups) Heartbeat(ctx context.Context, groupID string, who group.Identity, generation int32) error {
	err := c.do(ctx, groupID, func(state *group.State, now time.Time) error {
		return state.Heartbeat(now, groupID, who, generation)
	})
	if errors.Is(err, kafka.CoordinatorLoadInProgress) {
		// Every session starts afresh when the load ends.
		return nil
	}
	return err
}

// ConsumerHeartbeat serves a member of a consumer group. Its regular expression
// matches only the topics that mayDescribe allows.
func (c *Groups) ConsumerHeartbeat(
	ctx context.Context, request *group.ConsumerHeartbeat, mayDescribe func(topic string) bool,
) (reply group.ConsumerReply, err error) {
	if err := request.Check(c.settings); err != nil {
		return reply, err
	}
	beat := func(state *group.State, now time.Time) (err error) {
		reply, err = state.ConsumerHeartbeat(now, request)
		return err
	}
	if err = c.do(ctx, request.Group, beat); errors.Is(err, group.ErrMatchFirst) {
		request.Match(&c.topics, mayDescribe)
		err = c.do(ctx, request.Group, beat)
	}
	return reply, err
}

// Leave removes members. Unless it fails, each leaver has its own outcome.
func (c *Groups) Leave(ctx context.Context, groupID string, leavers []group.Leaver) error {
	return c.do(ctx, groupID, func(state *group.State, now time.Time) error {
		state.Leave(now, groupID, leavers)
		return nil
	})
}

// Commit stores offsets. An error applies to those that have no refusal of their own.
func (c *Groups) Commit(ctx context.Context, request *group.Commit) error {
	s, err := c.shardOf(request.Group)
	if err == nil {
		err = s.do(ctx, func(state *group.State, now time.Time) error { return state.Commit(now, request) })
	}
	if err != nil {
		c.failedCommits.Inc()
		// Any broker can tell which partitions do not exist.
		request.Resolve(&c.topics)
		return err
	}
	c.commits.Inc()
	return nil
}

// DeleteOffsets deletes a group's offsets. Unless it fails, each partition has its own outcome.
func (c *Groups) DeleteOffsets(ctx context.Context, groupID string, partitions []group.PartitionOffset) error {
	return c.do(ctx, groupID, func(state *group.State, now time.Time) error {
		return state.DeleteOffsets(now, groupID, partitions)
	})
}

// Fetch fills in the offsets of several groups, and gives each one's outcome.
func (c *Groups) Fetch(ctx context.Context, requests []group.Fetch) []error {
	outcomes := doEach(ctx, len(requests), func(i int) (*groupShard, error) {
		return c.shardOf(requests[i].Group)
	}, func(i int, state *group.State, _ time.Time) error {
		return state.Fetch(&requests[i])
	})
	for i, err := range outcomes {
		if errors.Is(err, kafka.CoordinatorNotAvailable) {
			// Older consumers give up on that code when they fetch offsets.
			outcomes[i] = kafka.NotCoordinator
		}
	}
	return outcomes
}

// Describe gives several classic groups, and each one's outcome.
func (c *Groups) Describe(ctx context.Context, groupIDs []string) ([]group.Description, []error) {
	descriptions := make([]group.Description, len(groupIDs))
	return descriptions, doEach(ctx, len(groupIDs), func(i int) (*groupShard, error) {
		return c.shardOf(groupIDs[i])
	}, func(i int, state *group.State, _ time.Time) error {
		descriptions[i] = state.Describe(groupIDs[i])
		return nil
	})
}

// DescribeConsumerGroups is Describe for consumer groups.
func (c *Groups) DescribeConsumerGroups(ctx context.Context, groupIDs []string) ([]group.ConsumerDescription, []error) {
	descriptions := make([]group.ConsumerDescription, len(groupIDs))
	return descriptions, doEach(ctx, len(groupIDs), func(i int) (*groupShard, error) {
		return c.shardOfValid(groupIDs[i])
	}, func(i int, state *group.State, _ time.Time) (err error) {
		descriptions[i], err = state.DescribeConsumerGroup(groupIDs[i])
		return err
	})
}

// Delete removes empty groups, and gives each one's outcome.
func (c *Groups) Delete(ctx context.Context, groupIDs []string) []error {
	return doEach(ctx, len(groupIDs), func(i int) (*groupShard, error) {
		return c.shardOf(groupIDs[i])
	}, func(i int, state *group.State, now time.Time) error {
		return state.Delete(now, groupIDs[i])
	})
}

// List gives every group that this broker coordinates.
func (c *Groups) List(ctx context.Context) ([]group.Summary, error) {
	return gather(ctx, c.runtime, (*group.State).Summaries)
}

// Activities describes those of the groups that this broker coordinates, or all of its groups if none is named.
func (c *Groups) Activities(ctx context.Context, groupIDs []string) ([]insight.Activity, error) {
	return gather(ctx, c.runtime, func(state *group.State) []insight.Activity { return state.Activities(groupIDs) })
}

// do and park serve the requests that need a valid group id.
func (c *Groups) do(ctx context.Context, groupID string, operation func(*group.State, time.Time) error) error {
	s, err := c.shardOfValid(groupID)
	if err != nil {
		return err
	}
	return s.do(ctx, operation)
}

func (c *Groups) park(ctx context.Context, groupID string, operation func(*group.State, time.Time, uint64)) (group.Reply, error) {
	s, err := c.shardOfValid(groupID)
	if err != nil {
		return group.Reply{}, err
	}
	return s.park(ctx, operation)
}

func (c *Groups) shardOfValid(groupID string) (*groupShard, error) {
	if err := group.CheckID(groupID); err != nil {
		return nil, err
	}
	return c.shardOf(groupID)
}
