package node_test

import (
	"context"
	"encoding/binary"
	"runtime"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/quorum"
)

// rawRequest is a request between nodes with any body.
type rawRequest struct {
	kmsg.ApiVersionsRequest
	key  kmsg.Key
	body []byte
}

func (r *rawRequest) Key() int16                 { return int16(r.key) }
func (*rawRequest) IsFlexible() bool             { return true }
func (r *rawRequest) AppendTo(dst []byte) []byte { return append(dst, r.body...) }

// mustHangUpOn sends a request, and wants the connection closed at little cost.
func (m *machine) mustHangUpOn(what string, key kmsg.Key, body []byte) {
	m.t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	closings := m.logged("whose request failed").Len()
	_, err := m.requestAt(9093, &rawRequest{key: key, body: body})
	runtime.ReadMemStats(&after)
	if err == nil || m.logged("whose request failed").Len() == closings {
		m.t.Errorf("%s was not refused: %v", what, err)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 32<<20 {
		m.t.Errorf("%s took %d bytes", what, allocated)
	}
}

func (m *machine) status() quorum.Status {
	m.t.Helper()
	client := quorum.NewClient(m.network.Host("client").Dial, m.name+":9093", 9, "test", kafka.UUID{})
	defer client.Close()
	status, err := client.Status(context.Background())
	if err != nil {
		m.t.Fatal(err)
	}
	return status
}

func packed(quorumID kafka.UUID, rest []byte, numbers ...int) []byte {
	body := quorumID[:]
	for _, n := range numbers {
		body = binary.AppendVarint(body, int64(n))
	}
	return append(body, rest...)
}

func TestMalformedRaftMessagesCostOnlyTheirConnection(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters)
		c.mustStayCalm(func() {
			for _, node := range nodes {
				s := node.status()
				last, later := uint64(node.metric("tidemark_metadata_committed_index")), s.Term+1
				for what, m := range map[string]*pb.Message{
					"a message without a term": {Type: pb.MsgHeartbeat.Enum(), Commit: new(last + 9)},
					"an entry out of place":    {Type: pb.MsgApp.Enum(), Term: &later, Index: &last, LogTerm: &s.Term, Entries: []*pb.Entry{{Index: new(last + 9), Term: &later}}},
					"an answer to no read":     {Type: pb.MsgHeartbeatResp.Enum(), Term: &s.Term, Context: []byte{1}},
					"a missing snapshot":       {Type: pb.MsgSnap.Enum(), Term: &later},
				} {
					m.To, m.From = &s.RaftID, &s.RaftID
					data, err := proto.Marshal(m)
					if err != nil {
						t.Error(err)
					}
					node.mustHangUpOn(what, quorum.RaftKey, packed(s.Quorum.ID, data, 1, len(data)))
				}
			}
		})
		nodes[0].mustCreate("t", 1, 3)
	})
}

func TestRequestsBetweenNodesCannotSwell(t *testing.T) {
	inCluster(t, func(c *cluster) {
		node := c.three(combined, threeVoters)[0]
		const count = 1 << 20
		id := node.status().Quorum.ID
		node.mustHangUpOn("a million empty messages", quorum.RaftKey, packed(id, make([]byte, count), count))
		foreign := (&kmsg.DescribeGroupsRequest{Version: 5, Groups: make([]string, count)}).AppendTo(nil)
		node.mustHangUpOn("a request that no controller serves", quorum.DecideKey, packed(id, foreign, 1, int(kmsg.DescribeGroups), 5, len(foreign)))
	})
}
