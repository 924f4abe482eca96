package quorum

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

type replicaState = kmsg.DescribeQuorumResponseTopicPartitionReplicaState

// describe shows the quorum as Kafka shows its metadata partition. An entry's
// index stands for an offset, and a term for an epoch.
func (d *driver) describe(request *kmsg.DescribeQuorumRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeQuorumResponse()
	response.Version = request.Version
	topics := request.Topics
	if len(topics) == 1 && topics[0].Topic == kafka.MetadataTopic && len(topics[0].Partitions) == 1 && topics[0].Partitions[0].Partition == 0 {
		response.Topics = []kmsg.DescribeQuorumResponseTopic{
			{Topic: kafka.MetadataTopic, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{d.describeLog()}},
		}
		response.Nodes = d.describeNodes()
		return response
	}
	for _, topic := range topics {
		refused := kmsg.DescribeQuorumResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			refused.Partitions = append(refused.Partitions,
				kmsg.DescribeQuorumResponseTopicPartition{Partition: p.Partition, ErrorCode: int16(kafka.UnknownTopicOrPartition)})
		}
		response.Topics = append(response.Topics, refused)
	}
	return response
}

func (d *driver) describeLog() kmsg.DescribeQuorumResponseTopicPartition {
	log := kmsg.DescribeQuorumResponseTopicPartition{
		LeaderID: d.self.NodeID, LeaderEpoch: int32(d.activeTerm), HighWatermark: int64(d.image.Index()) + 1,
	}
	quorum, now := d.image.Quorum(), time.Now()
	for _, voter := range quorum.Voters {
		contact := d.contact(voter.RaftID)
		state := describeReplica(voter.NodeID, d.matchOf(voter.RaftID), contact.heardAt, contact.caughtUpAt)
		if voter.NodeID == d.self.NodeID {
			state = describeReplica(voter.NodeID, d.controller.Image().Index(), now, now)
		}
		if state.ReplicaDirectoryID = d.directoryOf(voter); slices.Contains(d.members.GetVoters(), voter.RaftID) {
			log.CurrentVoters = append(log.CurrentVoters, state)
		} else {
			log.Observers = append(log.Observers, state)
		}
	}
	for _, broker := range d.image.Brokers() {
		if contact := d.watch.brokers[broker.ID]; contact != nil && indexOfNode(quorum, broker.ID) < 0 {
			log.Observers = append(log.Observers, describeReplica(broker.ID, contact.applied, contact.heardAt, contact.caughtUpAt))
		}
	}
	return log
}

// describeReplica gives -1 for what is not known.
func describeReplica(nodeID int32, lastIndex uint64, heardAt, caughtUpAt time.Time) replicaState {
	state := replicaState{
		ReplicaID: nodeID, LogEndOffset: -1,
		LastFetchTimestamp: max(heardAt.UnixMilli(), -1), LastCaughtUpTimestamp: max(caughtUpAt.UnixMilli(), -1),
	}
	if lastIndex > 0 {
		state.LogEndOffset = int64(lastIndex) + 1
	}
	return state
}

func (d *driver) describeNodes() (nodes []kmsg.DescribeQuorumResponseNode) {
	for _, voter := range d.Controllers() {
		host, port := voter.HostPort()
		nodes = append(nodes, kmsg.DescribeQuorumResponseNode{NodeID: voter.ID, Listeners: []kmsg.DescribeQuorumResponseNodeListener{
			{Name: d.listenerName(), Host: host, Port: uint16(port)},
		}})
	}
	return nodes
}
