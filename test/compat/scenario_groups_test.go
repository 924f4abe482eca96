package compat

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// rebalance: a second member takes half of the partitions, and hands them back with its commits when it leaves.
func (s *scenario) rebalance(cooperative bool) {
	s.broker.createTopic(s.job.Topic, scenarioPartitions, nil)
	stayer, visitor := s.job, s.job
	stayer.ClientID, stayer.Cooperative, stayer.Count = "stayer", cooperative, seedsPerPartition*scenarioPartitions
	visitor.ClientID, visitor.Cooperative, visitor.Count = "visitor", cooperative, stayer.Count/2

	staying := s.join(stayer)
	s.awaitStable("stayer")
	visiting := s.join(visitor)
	group := s.awaitStable("stayer", "visitor")
	if (group.Protocol == "cooperative-sticky") != cooperative {
		s.t.Fatalf("the group chose protocol %q", group.Protocol)
	}

	s.expectRead(visiting, s.seed(assignments(group)["visitor"]))
	s.awaitStable("stayer")
	s.expectRead(staying, s.seed(allPartitions()))
}

// staticMember: a consumer with an instance id keeps its place while both it and the broker restart.
func (s *scenario) staticMember() {
	s.broker.createTopic(s.job.Topic, scenarioPartitions, nil)
	job := s.job
	job.Instance = "instance-1"

	s.expectToRead(job, s.seed(allPartitions()))
	first := s.awaitStable(job.ClientID).Members[0]
	generation := s.generationOf(first)

	s.broker.stop()
	s.broker.start()
	s.expectToRead(job, s.seed(allPartitions()))
	second := s.awaitStable(job.ClientID).Members[0]

	if err := s.heartbeat(second, generation); err != nil {
		s.t.Errorf("a heartbeat of the successor in generation %d, which no rebalance should have ended: %v", generation, err)
	}
	if err := s.heartbeat(first, generation); !errors.Is(err, kerr.FencedInstanceID) {
		s.t.Errorf("a heartbeat of the replaced member: got %v, want %v", err, kerr.FencedInstanceID)
	}
}

// awaitStable waits until exactly these clients are the group, and share the partitions evenly.
func (s *scenario) awaitStable(clientIDs ...string) kadm.DescribedGroup {
	s.t.Helper()
	admin := s.broker.admin()
	defer admin.Close()
	ctx := bounded(s.t)
	var group kadm.DescribedGroup
	eventually(s.t, fmt.Sprintf("a stable group of %v", clientIDs), func() error {
		groups, err := admin.DescribeGroups(ctx, s.job.Group)
		if err != nil {
			return err
		}
		group = groups[s.job.Group]
		assigned := assignments(group)
		even := group.State == "Stable" && len(group.Members) == len(clientIDs)
		var covered []int32
		for _, id := range clientIDs {
			even = even && len(assigned[id]) == scenarioPartitions/len(clientIDs)
			covered = append(covered, assigned[id]...)
		}
		slices.Sort(covered)
		if !even || !slices.Equal(covered, allPartitions()) {
			return fmt.Errorf("the group is %q (error: %w) with %d members and assignments %v", group.State, group.Err, len(group.Members), assigned)
		}
		return nil
	})
	return group
}

// assignments returns the partitions of each member, by client id.
func assignments(group kadm.DescribedGroup) map[string][]int32 {
	assigned := map[string][]int32{}
	for _, m := range group.Members {
		if assignment, ok := m.Assigned.AsConsumer(); ok {
			for _, topic := range assignment.Topics {
				assigned[m.ClientID] = append(assigned[m.ClientID], topic.Partitions...)
			}
		}
	}
	return assigned
}

// generationOf finds the generation by heartbeats, as DescribeGroups does not tell it.
func (s *scenario) generationOf(m kadm.DescribedGroupMember) int32 {
	s.t.Helper()
	var err error
	for generation := range int32(10) {
		if err = s.heartbeat(m, generation); err == nil {
			return generation
		}
	}
	s.t.Fatalf("member %s is in none of the first generations: %v", m.MemberID, err)
	return 0
}

func (s *scenario) heartbeat(m kadm.DescribedGroupMember, generation int32) error {
	client := s.broker.client()
	defer client.Close()
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group, request.Generation = s.job.Group, generation
	request.MemberID, request.InstanceID = m.MemberID, m.InstanceID
	response, err := request.RequestWith(bounded(s.t), client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}
