package quorum

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// Caller is one inbound connection on a controller listener. Its methods take
// a request's body, which they do not keep; an error means a malformed one.
type Caller struct{ q *Quorum }

// Reply makes an answer, and may wait for it.
type Reply func(context.Context) kmsg.Response

// Accept returns the Caller for a new connection.
func (q *Quorum) Accept() *Caller { return &Caller{q} }

// HungUp reports the end of the connection, which may be that of its process.
func (c *Caller) HungUp() {
	if c.q.feed.load().image.Index() > 0 { // before that there is no driver to tell
		c.q.post(context.Background(), func(d *driver) error { return d.hungUp(c) })
	}
}

// Hello answers with this node's Status.
func (c *Caller) Hello(body []byte) (kmsg.Response, error) {
	var request hello
	if err := decode(body, &request); err != nil {
		return nil, err
	}
	q := c.q
	status := q.status()
	if err := checkClaim(&request, &status); err != nil {
		q.Fatal(err)
	}
	for _, l := range q.links() {
		if s := l.last.Load(); s.err == nil && s.NodeID == request.from.NodeID && s.Incarnation != request.from.Incarnation {
			status.rival = rival{l.Address, s.RaftID, time.Since(s.askedAt)}
		}
	}
	if request.wantsSnapshot && status.hasQuorum() {
		snapshot, err := q.wal.Storage().Snapshot()
		if err == nil && isMember(snapshot.GetMetadata().GetConfState(), request.from.RaftID) {
			status.snapshot, err = proto.Marshal(snapshot)
		}
		if err != nil {
			return nil, err
		}
	}
	return pack(HelloKey, &status), nil
}

func isMember(members *pb.ConfState, raftID uint64) bool {
	return slices.Contains(members.GetVoters(), raftID) || slices.Contains(members.GetLearners(), raftID)
}

// isOurs reports whether a request was meant for the quorum that this node is in.
func (c *Caller) isOurs(quorumID kafka.UUID) bool {
	return !quorumID.IsZero() && quorumID == c.q.feed.load().image.Quorum().ID
}

// Raft passes messages to Raft. It drops those for another quorum, and those
// for a disk that this node has lost, which must not be answered for.
func (c *Caller) Raft(ctx context.Context, body []byte) error {
	var batch raftBatch
	if err := decode(body, &batch); err != nil {
		return err
	}
	if !c.isOurs(batch.quorumID) {
		c.q.metrics.misaddressed.Add(float64(len(batch.messages)))
		return nil
	}
	for _, data := range batch.messages {
		m := new(pb.Message)
		if err := proto.Unmarshal(data, m); err != nil {
			return err
		}
		switch {
		case m.GetTo() != c.q.self.RaftID:
			c.q.metrics.misaddressed.Inc()
		case !isWellFormed(m):
			return fmt.Errorf("%v: %w", m.GetType(), errMalformed)
		default:
			c.q.post(ctx, func(d *driver) error { return d.receive(c, m) })
		}
	}
	return nil
}

// isWellFormed checks what Raft takes on trust, and would panic on.
func isWellFormed(m *pb.Message) bool {
	switch m.GetType() {
	case pb.MsgApp:
		for i, entry := range m.GetEntries() {
			if entry.GetIndex() != m.GetIndex()+1+uint64(i) {
				return false
			}
		}
	case pb.MsgSnap:
		if raft.IsEmptySnap(m.GetSnapshot()) {
			return false
		}
	case pb.MsgHeartbeat, pb.MsgHeartbeatResp:
		if len(m.GetContext()) > 0 { // it is for reads, which no voter asks for
			return false
		}
	default:
	}
	return m.GetTerm() > 0 // without one it passes for this node's own
}

// Follow serves Client.Follow.
func (c *Caller) Follow(body []byte) (Reply, error) {
	var request followRequest
	if err := decode(body, &request); err != nil {
		return nil, err
	}
	return func(ctx context.Context) kmsg.Response {
		response := followResponse{err: kafka.NotController}
		if c.isOurs(request.quorumID) {
			response.update, response.err = c.q.Follow(ctx, request.after)
		}
		return pack(FollowKey, &response)
	}, nil
}

// Decide serves Client.Request, as far as screen lets it.
func (c *Caller) Decide(body []byte, screen Screen) (Reply, error) {
	var wrapped decideRequest
	if err := decode(body, &wrapped); err != nil {
		return nil, err
	}
	if !c.isOurs(wrapped.quorumID) {
		return func(context.Context) kmsg.Response { return pack(DecideKey, &decideResponse{err: kafka.NotController}) }, nil
	}
	request, err := wrapped.unwrap()
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) kmsg.Response {
		if request.Key() == int16(kmsg.BrokerHeartbeat) {
			// Behind a slow commit the broker would give up and drop its
			// connection, which looks like its death. So it is answered first.
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, c.q.Config.BrokerSessionTimeout/HeartbeatsPerSession)
			defer cancel()
		}
		var index uint64
		response, err := screen(wrapped.origin, request, func() (response kmsg.Response, err error) {
			response, index, err = c.q.submit(call{ctx: ctx, request: request, caller: c, sequence: wrapped.sequence})
			return response, err
		})
		if err != nil {
			return pack(DecideKey, &decideResponse{err: err})
		}
		return pack(DecideKey, &decideResponse{index: index, body: response.AppendTo(nil)})
	}, nil
}

func (r *decideRequest) unwrap() (kmsg.Request, error) {
	var request kmsg.Request
	switch kmsg.Key(r.key) {
	case wire.ReportLogsKey:
		request = new(wire.ReportLogsRequest)
	case kmsg.BrokerRegistration, kmsg.BrokerHeartbeat, kmsg.UnregisterBroker, kmsg.AlterPartition, kmsg.AllocateProducerIDs,
		kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.ElectLeaders, kmsg.AlterPartitionAssignments, kmsg.DescribeQuorum,
		kmsg.UpdateFeatures, kmsg.AddRaftVoter, kmsg.RemoveRaftVoter, kmsg.AlterClientQuotas, kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.AlterUserSCRAMCredentials, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs:
		request = kmsg.RequestForKey(r.key)
	default: // not worth the memory that decoding takes
	}
	if request == nil || r.version < 0 || r.version > request.MaxVersion() {
		return nil, fmt.Errorf("version %d of API key %d is not for a controller", r.version, r.key)
	}
	request.SetVersion(r.version)
	return request, request.ReadFrom(bytes.Clone(r.body))
}
