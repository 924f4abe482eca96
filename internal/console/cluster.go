package console

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/admin"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// clusterView counts only the topics that the visitor may see.
type clusterView struct {
	ID      string        `json:"id"`
	Brokers []*brokerView `json:"brokers"`
	Topics  int           `json:"topics"`
	health
	Quorum *quorumView `json:"quorum"`
	// Unknown says in words what could not be found out, here and in the other views.
	Unknown []string `json:"unknown"`
}

// health counts partitions.
type health struct {
	Partitions      int `json:"partitions"`
	UnderReplicated int `json:"underReplicated"`
	Offline         int `json:"offline"`
}

func (h *health) count(p admin.Partition) {
	h.Partitions++
	if p.Leader < 0 {
		h.Offline++
	} else if len(p.ISR) < len(p.Replicas) {
		h.UnderReplicated++
	}
}

type brokerView struct {
	ID       int32   `json:"id"`
	Address  string  `json:"address"`
	Rack     *string `json:"rack"`
	Fenced   bool    `json:"fenced"`
	Leads    int     `json:"leads"`
	Replicas int     `json:"replicas"`
	InSync   int     `json:"inSync"`
}

type quorumView struct {
	Leader        int32          `json:"leader"`
	Epoch         int32          `json:"epoch"`
	HighWatermark int64          `json:"highWatermark"`
	Members       []quorumMember `json:"members"`
}

type quorumMember struct {
	ID    int32 `json:"id"`
	Votes bool  `json:"votes"`
	End   int64 `json:"end"`
}

func (v visit) cluster(ctx context.Context) (any, error) {
	cluster, err := v.client.DescribeCluster(ctx, true)
	if err != nil {
		return nil, err
	}
	topics, err := v.client.Topics(ctx)
	if err != nil {
		return nil, err
	}
	view, brokers := clusterView{ID: cluster.ID, Topics: len(topics)}, map[int32]*brokerView{}
	for _, b := range cluster.Brokers {
		brokers[b.ID] = &brokerView{ID: b.ID, Address: net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))), Rack: b.Rack, Fenced: b.Fenced}
		view.Brokers = append(view.Brokers, brokers[b.ID])
	}
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			view.count(p)
			for _, id := range p.Replicas {
				brokers[id].count(p)
			}
		}
	}
	// Asking in vain would put a denial in the audit log at every poll.
	if !v.mayDescribeCluster(ctx) {
		view.Unknown = append(view.Unknown, "The quorum: it takes the right to describe the cluster.")
	} else if view.Quorum, err = v.quorum(ctx); err != nil {
		view.Unknown = append(view.Unknown, "The quorum: "+err.Error())
	}
	return view, nil
}

// count takes nil for a broker that is no longer registered.
func (b *brokerView) count(p admin.Partition) {
	if b == nil {
		return
	}
	b.Replicas++
	if p.Leader == b.ID {
		b.Leads++
	}
	if slices.Contains(p.ISR, b.ID) {
		b.InSync++
	}
}

// mayDescribeCluster holds unless a broker says otherwise.
func (v visit) mayDescribeCluster(ctx context.Context) bool {
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeClusterAuthorizedOperations = true
	response, err := request.RequestWith(ctx, v.client.Kafka())
	return err != nil || response.ClusterAuthorizedOperations&(1<<kmsg.ACLOperationDescribe) != 0
}

func (v visit) quorum(ctx context.Context) (*quorumView, error) {
	ctx, cancel := context.WithTimeout(ctx, extrasWithin)
	defer cancel()
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: kafka.MetadataTopic, Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}
	response, err := request.RequestWith(ctx, v.client.Kafka())
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, cmp.Or(refusalOf(response.ErrorCode), errOddAnswer)
	}
	p := response.Topics[0].Partitions[0]
	if err := refusalOf(p.ErrorCode); err != nil {
		return nil, err
	}
	view := &quorumView{Leader: p.LeaderID, Epoch: p.LeaderEpoch, HighWatermark: p.HighWatermark}
	for i, member := range slices.Concat(p.CurrentVoters, p.Observers) {
		view.Members = append(view.Members, quorumMember{member.ReplicaID, i < len(p.CurrentVoters), member.LogEndOffset})
	}
	slices.SortFunc(view.Members, func(a, b quorumMember) int { return cmp.Compare(a.ID, b.ID) })
	return view, nil
}
