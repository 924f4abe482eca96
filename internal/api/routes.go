package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/insight"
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
	guard          guard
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
		{kmsg.ApiVersions, 0, 5, clients | controllers, small, (*API).apiVersions, anyone},
		{kmsg.Metadata, 0, 13, clients, lengthy, boundedList(mayWait((*API).metadata)), inHandler},
		{kmsg.DescribeCluster, 0, 2, clients | controllers, small, answer((*API).describeCluster), screened(screenDescribeCluster)},
		{kmsg.DescribeTopicPartitions, 0, 0, clients, lengthy, boundedList(answer((*API).describeTopicPartitions)), inHandler},
		{kmsg.DescribeConfigs, 0, 4, clients | controllers, lengthy, boundedList(answer((*API).describeConfigs)), screened(screenDescribeConfigs)},
		{kmsg.ListConfigResources, 0, 1, clients, small, answer((*API).listConfigResources), onCluster(acl.DescribeConfigs)},
		{kmsg.DescribeQuorum, 0, 2, clients | controllers, small, answer((*API).describeQuorum), onCluster(acl.Describe)},
		{kmsg.DescribeLogDirs, 0, 5, clients, listing, answer((*API).describeLogDirs), onCluster(acl.Describe)},

		{kmsg.CreateTopics, 0, 7, clients | controllers, listing, boundedList(answer((*API).createTopics)), screened(screenCreateTopics)},
		{kmsg.DeleteTopics, 0, 6, clients | controllers, listing, boundedList(answer((*API).deleteTopics)), screened(screenDeleteTopics)},
		{kmsg.CreatePartitions, 0, 3, clients | controllers, listing, boundedList(answer((*API).createPartitions)), screened(screenCreatePartitions)},
		{kmsg.AlterConfigs, 0, 2, clients | controllers, listing, boundedList(answer((*API).alterConfigs)), screened(screenAlterConfigs)},
		{kmsg.IncrementalAlterConfigs, 0, 1, clients | controllers, listing, boundedList(answer((*API).incrementalAlterConfigs)), screened(screenIncrementalAlterConfigs)},
		{kmsg.AlterReplicaLogDirs, 0, 2, clients, listing, answer((*API).alterReplicaLogDirs), onClusterItems(acl.Alter, refuseAlterReplicaLogDirs)},
		{kmsg.DescribeClientQuotas, 0, 1, clients, lengthy, answer((*API).describeClientQuotas), onCluster(acl.DescribeConfigs)},
		{kmsg.AlterClientQuotas, 0, 1, clients | controllers, listing, answer((*API).alterClientQuotas), onClusterItems(acl.AlterConfigs, controller.RefuseAlterClientQuotas)},
		{kmsg.ElectLeaders, 0, 2, clients | controllers, listing, answer((*API).electLeaders), onClusterItems(acl.Alter, controller.RefuseElectLeaders)},
		{kmsg.UpdateFeatures, 0, 2, clients | controllers, small, answer((*API).updateFeatures), onCluster(acl.Alter)},
		{kmsg.AddRaftVoter, 0, 1, clients | controllers, small, answer((*API).addRaftVoter), onCluster(acl.Alter)},
		{kmsg.RemoveRaftVoter, 0, 0, clients | controllers, small, answer((*API).removeRaftVoter), onCluster(acl.Alter)},
		{kmsg.UnregisterBroker, 0, 0, clients | controllers, small, answer((*API).unregisterBroker), onCluster(acl.Alter)},
		{kmsg.AlterPartitionAssignments, 0, 1, clients | controllers, listing, answer((*API).alterPartitionReassignments), onClusterItems(acl.Alter, controller.RefuseAlterReassignments)},
		{kmsg.ListPartitionReassignments, 0, 0, clients | controllers, listing, answer((*API).listPartitionReassignments), onCluster(acl.Describe)},

		{kmsg.SASLHandshake, 0, 1, clients | controllers, small, answer((*API).saslHandshake), anyone},
		{kmsg.SASLAuthenticate, 0, 2, clients | controllers, small, answer((*API).saslAuthenticate), anyone},
		{kmsg.DescribeUserSCRAMCredentials, 0, 0, clients | controllers, names, answer((*API).describeScramUsers), onCluster(acl.Describe)},
		{kmsg.AlterUserSCRAMCredentials, 0, 0, clients | controllers, listing, answer((*API).alterScramUsers), onClusterItems(acl.Alter, controller.RefuseAlterScramUsers)},
		{kmsg.DescribeACLs, 0, 3, clients | controllers, small, answer((*API).describeACLs), onCluster(acl.Describe)},
		{kmsg.CreateACLs, 0, 3, clients | controllers, listing, answer((*API).createACLs), onClusterItems(acl.Alter, controller.RefuseCreateACLs)},
		{kmsg.DeleteACLs, 0, 3, clients | controllers, listing, answer((*API).deleteACLs), onClusterItems(acl.Alter, controller.RefuseDeleteACLs)},

		{kmsg.Produce, 3, 13, clients, records, (*API).produce, inHandler},
		{kmsg.Fetch, 4, 18, clients, polling, (*API).fetch, inHandler},
		{kmsg.ListOffsets, 0, 11, clients, listing, answer((*API).listOffsets), screened(screenListOffsets)},
		{kmsg.OffsetForLeaderEpoch, 0, 4, clients, listing, answer((*API).offsetForLeaderEpoch), screened(screenOffsetForLeaderEpoch)},
		{kmsg.DeleteRecords, 0, 2, clients, listing, mayWait((*API).deleteRecords), screened(screenDeleteRecords)},
		{kmsg.DescribeProducers, 0, 0, clients, listing, answer((*API).describeProducers), screened(screenDescribeProducers)},
		{kmsg.WriteTxnMarkers, 0, 2, clients, listing, answer((*API).writeTxnMarkers), allOrNothing(checkWriteTxnMarkers, refuseWriteTxnMarkers)},

		{kmsg.InitProducerID, 0, 5, clients, small, answer((*API).initProducerID), allOrNothing(checkInitProducerID, refuseInitProducerID)},
		{kmsg.AddPartitionsToTxn, 0, 5, clients, listing, answer((*API).addPartitionsToTxn), screened(screenAddPartitionsToTxn)},
		{kmsg.AddOffsetsToTxn, 0, 4, clients, small, answer((*API).addOffsetsToTxn), allOrNothing(checkAddOffsetsToTxn, refuseWhole)},
		{kmsg.EndTxn, 0, 5, clients, small, answer((*API).endTxn), allOrNothing(checkEndTxn, refuseWhole)},
		{kmsg.DescribeTransactions, 0, 0, clients, names, answer((*API).describeTransactions), screened(screenDescribeTransactions)},
		{kmsg.ListTransactions, 0, 2, clients, small, answer((*API).listTransactions), screened(screenListTransactions)},

		{kmsg.FindCoordinator, 0, 6, clients, names, mayWait((*API).findCoordinator), screened(screenFindCoordinator)},
		{kmsg.JoinGroup, 0, 9, clients, members, mayWait((*API).joinGroup), asMember(joinedGroup)},
		{kmsg.SyncGroup, 0, 5, clients, members, mayWait((*API).syncGroup), asMember(syncedGroup)},
		{kmsg.Heartbeat, 0, 4, clients, small, answer((*API).heartbeat), asMember(heartbeatGroup)},
		{kmsg.LeaveGroup, 0, 5, clients, listing, answer((*API).leaveGroup), asMember(leftGroup)},
		{kmsg.ConsumerGroupHeartbeat, 0, 1, clients, members, answer((*API).consumerGroupHeartbeat), allOrNothing(checkConsumerGroupHeartbeat, refuseWhole)},
		{kmsg.OffsetCommit, 0, 10, clients, members, answer((*API).offsetCommit), screened(screenOffsetCommit)},
		{kmsg.TxnOffsetCommit, 0, 6, clients, members, answer((*API).txnOffsetCommit), screened(screenTxnOffsetCommit)},
		{kmsg.OffsetFetch, 0, 10, clients, listing, answer((*API).offsetFetch), screened(screenOffsetFetch)},
		{kmsg.OffsetDelete, 0, 0, clients, listing, answer((*API).offsetDelete), screened(screenOffsetDelete)},
		{kmsg.ListGroups, 0, 5, clients, small, answer((*API).listGroups), screened(screenListGroups)},
		{kmsg.DescribeGroups, 0, 6, clients, names, answer((*API).describeGroups), screened(screenDescribeGroups)},
		{kmsg.ConsumerGroupDescribe, 0, 1, clients, names, answer((*API).consumerGroupDescribe), screened(screenConsumerGroupDescribe)},
		{kmsg.DeleteGroups, 0, 3, clients, names, answer((*API).deleteGroups), screened(screenDeleteGroups)},

		{insight.DescribeReplicasKey, 0, 0, clients, polling, answerQuestion((*API).describeReplicas), inHandler},
		{insight.DescribeActivityKey, 0, 0, clients, polling, answerQuestion((*API).describeActivity), inHandler},
		{insight.CompactTopicKey, 0, 0, clients, small, answerQuestion((*API).compactTopic), inHandler},
		{insight.MeasureLagKey, 0, 0, clients, server.Policy{MaxBytes: 1 << 20, Amplification: amplification}, answerQuestion((*API).measureLag), nodesOnly},

		{quorum.HelloKey, 0, 0, controllers, server.Policy{MaxBytes: 1 << 10}, (*API).quorumHello, nodesOnly},
		{quorum.RaftKey, 0, 0, controllers, server.Policy{}, (*API).quorumRaft, nodesOnly},
		{quorum.FollowKey, 0, 0, controllers, server.Policy{MaxBytes: 1 << 10}, (*API).quorumFollow, nodesOnly},
		{quorum.DecideKey, 0, 0, controllers, server.Policy{MaxBytes: 4 << 20}, (*API).quorumDecide, nodesOnly},
	}
}

// produceDecodingBytes goes by the partitions, as records are never decoded into memory.
func produceDecodingBytes(version int16, body []byte) int {
	const bytesPerPartition = 600 // its entry, its result and a refusal's text
	return bytesPerPartition * wire.CountProducePartitions(version, body)
}

// nameOf is kmsg's name for a key, or ours for a private one.
func nameOf(key kmsg.Key) string {
	switch key {
	case insight.DescribeReplicasKey:
		return "DescribeReplicas"
	case insight.DescribeActivityKey:
		return "DescribeActivity"
	case insight.CompactTopicKey:
		return "CompactTopic"
	case insight.MeasureLagKey:
		return "MeasureLag"
	case quorum.HelloKey:
		return "QuorumHello"
	case quorum.RaftKey:
		return "QuorumRaft"
	case quorum.FollowKey:
		return "QuorumFollow"
	case quorum.DecideKey:
		return "QuorumDecide"
	}
	return key.Name()
}
