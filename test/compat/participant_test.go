package compat

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// errUnanswered is a failure that says nothing about the group: its coordinator is down, frozen or on the move.
var errUnanswered = errors.New("no coordinator answered")

// askCoordinator makes one attempt, through new connections. Client libraries hold on to a frozen
// coordinator and rejoin when a dead one refuses them, which would hide what the cluster does.
func askCoordinator[Response kmsg.Response](f *fleet, group string, request kmsg.Request, code func(Response) int16) (none Response, err error) {
	const timeout = time.Second
	found, err := askWithin[*kmsg.FindCoordinatorResponse](f.access, timeout/4, f.seeds[rand.N(len(f.seeds))], &kmsg.FindCoordinatorRequest{CoordinatorKey: group})
	if err == nil {
		err = kerr.ErrorForCode(found.ErrorCode)
	}
	if err != nil {
		return none, fmt.Errorf("%w: %w", errUnanswered, err)
	}
	response, err := askWithin[Response](f.access, timeout, fmt.Sprint(found.Host, ":", found.Port), request)
	if err == nil {
		if err = kerr.ErrorForCode(code(response)); !kerr.IsRetriable(err) {
			return response, err
		}
	}
	return none, fmt.Errorf("%w: %w", errUnanswered, err)
}

func askWithin[Response kmsg.Response](access rawclient.Access, timeout time.Duration, address string, request kmsg.Request) (none Response, err error) {
	conn, err := access.Dial(address, timeout)
	if err != nil {
		return none, err
	}
	defer conn.Close()
	response, err := conn.Call(request)
	if err != nil {
		return none, err
	}
	return response.(Response), nil
}

// A participant is the only member of its group, and never joins again: a rebalance shows as an error.
type participant struct {
	fleet      *fleet
	group, id  string
	generation int32
}

// joinGroup uses a static id, so that an attempt whose answer was lost leaves no second member.
func joinGroup(f *fleet, group string) *participant {
	f.t.Helper()
	m := &participant{fleet: f, group: group}
	timeout := int32(patience.Milliseconds())
	f.eventually("a place in "+group, func() error {
		joined, err := askCoordinator(f, group, &kmsg.JoinGroupRequest{
			Version: 5, Group: group, InstanceID: new("only"), SessionTimeoutMillis: timeout, RebalanceTimeoutMillis: timeout,
			ProtocolType: "test", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "solo"}},
		}, func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
		if err != nil {
			return err
		}
		m.id, m.generation = joined.MemberID, joined.Generation
		_, err = askCoordinator(f, group, &kmsg.SyncGroupRequest{
			Version: 3, Group: group, MemberID: m.id, Generation: m.generation,
			GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.id, MemberAssignment: []byte("everything")}},
		}, func(r *kmsg.SyncGroupResponse) int16 { return r.ErrorCode })
		return err
	})
	return m
}

// expectNoRebalance demands that the coordinator, whichever it is, accepts a heartbeat and a commit
// in the member's first generation.
func (m *participant) expectNoRebalance() {
	t := m.fleet.t
	t.Helper()
	m.fleet.eventually("the coordinator of "+m.group, func() error {
		_, err := askCoordinator(m.fleet, m.group, &kmsg.HeartbeatRequest{Version: 3, Group: m.group, MemberID: m.id, Generation: m.generation},
			func(r *kmsg.HeartbeatResponse) int16 { return r.ErrorCode })
		if err == nil {
			err = m.commit(1)
		}
		if !errors.Is(err, errUnanswered) {
			must(t, fmt.Sprintf("carrying on as %s in generation %d", m.id, m.generation), err)
		}
		return err
	})
}

// commit makes one attempt to commit an offset for the first partition of the traffic.
func (m *participant) commit(offset int64) error {
	partition := kmsg.NewOffsetCommitRequestTopicPartition()
	partition.Offset = offset
	_, err := askCoordinator(m.fleet, m.group, &kmsg.OffsetCommitRequest{
		Version: 8, Group: m.group, MemberID: m.id, Generation: m.generation,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: trafficTopic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition}}},
	}, func(r *kmsg.OffsetCommitResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	return err
}
