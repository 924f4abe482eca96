package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/quorum"
	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// listenerKind is a set of the kinds of listener.
type listenerKind uint8

const (
	clients listenerKind = 1 << iota
	controllers
)

// route says how one API is served.
type route struct {
	key            kmsg.Key
	oldest, newest int16
	listeners      listenerKind
	policy         server.Policy
	serve          serveFunc
}

func (r *route) serves(version int16) bool { return version >= r.oldest && version <= r.newest }

// routes lists every API that is served. ApiVersions is derived from it, and
// leaves out the private keys.
func routes() []route {
	// kmsg can decode a frame into a hundred times its size, so frames are
	// capped at what an honest request of their kind can reach.
	const amplification = 100
	var (
		small   = server.Policy{MaxBytes: 128 << 10, Amplification: amplification}
		listing = server.Policy{MaxBytes: 2 << 20, Amplification: amplification}
		members = server.Policy{MaxBytes: 4 << 20, Amplification: amplification}
		records = server.Policy{Pipelined: true, DecodingBytes: produceDecodingBytes, KeptPercent: 30}
		polling = server.Policy{MaxBytes: 2 << 20, Amplification: amplification, KeptPercent: 20}
		lengthy = server.Policy{MaxBytes: 2 << 20, Amplification: amplification, KeptPercent: 100, Lengthy: true}
		// One byte names a group, and gets a whole entry in the answer.
		names = server.Policy{MaxBytes: 512 << 10, Amplification: 4 * amplification, KeptPercent: 5}
	)
	return []route{
		{kmsg.ApiVersions, 0, 5, clients | controllers, small, (*API).apiVersions},
		{kmsg.Metadata, 0, 13, clients, lengthy, boundedList(mayWait((*API).metadata))},
		{kmsg.DescribeCluster, 0, 2, clients, small, answer((*API).describeCluster)},
		{kmsg.DescribeTopicPartitions, 0, 0, clients, lengthy, boundedList(answer((*API).describeTopicPartitions))},
		{kmsg.DescribeConfigs, 0, 4, clients | controllers, lengthy, boundedList(answer((*API).describeConfigs))},
		{kmsg.ListConfigResources, 0, 1, clients, small, answer((*API).listConfigResources)},
		{kmsg.DescribeQuorum, 0, 2, clients | controllers, small, answer((*API).describeQuorum)},
		{kmsg.DescribeLogDirs, 0, 5, clients, listing, answer((*API).describeLogDirs)},

		{kmsg.CreateTopics, 0, 7, clients | controllers, listing, boundedList(answer((*API).createTopics))},
		{kmsg.DeleteTopics, 0, 6, clients | controllers, listing, boundedList(answer((*API).deleteTopics))},
		{kmsg.CreatePartitions, 0, 3, clients | controllers, listing, boundedList(answer((*API).createPartitions))},
		{kmsg.AlterConfigs, 0, 2, clients | controllers, listing, boundedList(answer((*API).alterConfigs))},
		{kmsg.IncrementalAlterConfigs, 0, 1, clients | controllers, listing, boundedList(answer((*API).incrementalAlterConfigs))},
		{kmsg.DescribeClientQuotas, 0, 1, clients, lengthy, answer((*API).describeClientQuotas)},
		{kmsg.AlterClientQuotas, 0, 1, clients, listing, answer((*API).alterClientQuotas)},
		{kmsg.ElectLeaders, 0, 2, clients | controllers, listing, answer((*API).electLeaders)},
		{kmsg.UpdateFeatures, 0, 2, clients | controllers, small, answer((*API).updateFeatures)},
		{kmsg.UnregisterBroker, 0, 0, clients | controllers, small, answer((*API).unregisterBroker)},
		{kmsg.AlterPartitionAssignments, 0, 1, clients | controllers, listing, answer((*API).alterPartitionReassignments)},
		{kmsg.ListPartitionReassignments, 0, 0, clients | controllers, listing, answer((*API).listPartitionReassignments)},

		{kmsg.Produce, 3, 13, clients, records, (*API).produce},
		{kmsg.Fetch, 4, 18, clients, polling, (*API).fetch},
		{kmsg.ListOffsets, 0, 11, clients, listing, answer((*API).listOffsets)},
		{kmsg.OffsetForLeaderEpoch, 0, 4, clients, listing, answer((*API).offsetForLeaderEpoch)},
		{kmsg.DeleteRecords, 0, 2, clients, listing, mayWait((*API).deleteRecords)},
		{kmsg.InitProducerID, 0, 5, clients, small, answer((*API).initProducerID)},

		{kmsg.FindCoordinator, 0, 6, clients, names, mayWait((*API).findCoordinator)},
		{kmsg.JoinGroup, 0, 9, clients, members, mayWait((*API).joinGroup)},
		{kmsg.SyncGroup, 0, 5, clients, members, mayWait((*API).syncGroup)},
		{kmsg.Heartbeat, 0, 4, clients, small, answer((*API).heartbeat)},
		{kmsg.LeaveGroup, 0, 5, clients, listing, answer((*API).leaveGroup)},
		{kmsg.OffsetCommit, 0, 10, clients, members, answer((*API).offsetCommit)},
		{kmsg.OffsetFetch, 0, 10, clients, listing, answer((*API).offsetFetch)},
		{kmsg.OffsetDelete, 0, 0, clients, listing, answer((*API).offsetDelete)},
		{kmsg.ListGroups, 0, 5, clients, small, answer((*API).listGroups)},
		{kmsg.DescribeGroups, 0, 6, clients, names, answer((*API).describeGroups)},
		{kmsg.DeleteGroups, 0, 3, clients, names, answer((*API).deleteGroups)},

		{quorum.HelloKey, 0, 0, controllers, server.Policy{MaxBytes: 1 << 10}, (*API).quorumHello},
		{quorum.RaftKey, 0, 0, controllers, server.Policy{}, (*API).quorumRaft},
		{quorum.FollowKey, 0, 0, controllers, server.Policy{MaxBytes: 1 << 10}, (*API).quorumFollow},
		{quorum.DecideKey, 0, 0, controllers, server.Policy{MaxBytes: 4 << 20}, (*API).quorumDecide},
	}
}

// produceDecodingBytes goes by the partitions, as records are never decoded into memory.
func produceDecodingBytes(version int16, body []byte) int {
	const bytesPerPartition = 600 // its entry, its result and a refusal's text
	return bytesPerPartition * wire.CountProducePartitions(version, body)
}
