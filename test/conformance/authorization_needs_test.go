package conformance

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// need is one right that a request takes, and the error without it.
type need struct {
	operation kmsg.ACLOperation
	kind      kmsg.ACLResourceType
	name      string
}

func (n need) denial() code {
	return map[kmsg.ACLResourceType]code{
		kmsg.ACLResourceTypeTopic: 29, kmsg.ACLResourceTypeGroup: 30, kmsg.ACLResourceTypeCluster: 31, kmsg.ACLResourceTypeTransactionalId: 53,
	}[n.kind]
}

func isDenial(c code) bool { return c >= 29 && c <= 31 || c == 53 }

// guarded is a request and the rights that it takes, in the order in which they are checked.
type guarded struct {
	request kmsg.Request
	needs   []need
	// versions are the first and last for which the row holds, if not all.
	versions [2]int16
}

// guardedRequests aims every kind of request at a topic, a group and a transactional id.
func guardedRequests(to topic, group, transaction string) []guarded {
	const (
		read, write, create, remove = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete
		alter, describe, act        = kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationClusterAction
		readConfigs, alterConfigs   = kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs
	)
	onTopic := func(o kmsg.ACLOperation) need { return need{o, kmsg.ACLResourceTypeTopic, to.name} }
	onGroup := func(o kmsg.ACLOperation) need { return need{o, kmsg.ACLResourceTypeGroup, group} }
	onID := func(o kmsg.ACLOperation) need { return need{o, kmsg.ACLResourceTypeTransactionalId, transaction} }
	onCluster := func(o kmsg.ACLOperation) need { return need{o, kmsg.ACLResourceTypeCluster, "kafka-cluster"} }
	takes := func(r kmsg.Request, needs ...need) guarded { return guarded{request: r, needs: needs} }
	at := func(first, last int16, g guarded) guarded { g.versions = [2]int16{first, last}; return g }

	const newest, timeout = 99, 10_000
	first, fresh := []int32{0}, uniqueName()
	oldFollower, follower := fetchRequest(from(to, 0, 0)), fetchRequest(from(to, 0, 0))
	oldFollower.ReplicaID, follower.ReplicaState.ID = 77, 77
	asked := []kmsg.OffsetFetchRequestGroupTopic{offsetsOf(to, 0)}
	stranger := kmsg.DeleteACLsRequestFilter{ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1, Principal: new("User:bystander")}
	retention := []kmsg.AlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("86400000")}}
	settingsOf := func(kind kmsg.ConfigResourceType, name string) kmsg.Request {
		return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}
	}
	setting := func(kind kmsg.ConfigResourceType, name, key, value string) kmsg.Request {
		return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kind, ResourceName: name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
		}}}
	}

	return []guarded{
		takes(produceRequest(to, 0, batchOf("intruder").Bytes()), onTopic(write)),
		takes(fetchRequest(from(to, 0, 0)), onTopic(read)),
		takes(listOffsetsRequest(to, 0, -1), onTopic(describe)),
		takes(metadataRequest(to.name), onTopic(describe)),
		takes(metadataRequest(fresh), need{describe, kmsg.ACLResourceTypeTopic, fresh}),
		takes(&kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 10, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: to.name}}}, onTopic(describe)),
		takes(&kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: to.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}},
		}}}, onTopic(describe)),
		takes(&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: to.name, Partitions: first}}}, onTopic(read)),
		takes(createTopicsRequest(newTopic(fresh+"-made", 1)), need{create, kmsg.ACLResourceTypeTopic, fresh + "-made"}),
		takes(&kmsg.CreatePartitionsRequest{TimeoutMillis: timeout, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: to.name, Count: 2}}}, onTopic(alter)),
		takes(&kmsg.DeleteRecordsRequest{TimeoutMillis: timeout, Topics: []kmsg.DeleteRecordsRequestTopic{{
			Topic: to.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}},
		}}}, onTopic(remove)),

		takes(settingsOf(kmsg.ConfigResourceTypeTopic, to.name), onTopic(readConfigs)),
		takes(settingsOf(kmsg.ConfigResourceTypeGroupConfig, group), onGroup(readConfigs)),
		takes(settingsOf(kmsg.ConfigResourceTypeBroker, "1"), onCluster(readConfigs)),
		takes(settingsOf(kmsg.ConfigResourceTypeBrokerLogger, "1"), onCluster(readConfigs)),
		takes(&kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: to.name, Configs: retention,
		}}}, onTopic(alterConfigs)),
		takes(setting(kmsg.ConfigResourceTypeTopic, to.name, "retention.ms", "86400001"), onTopic(alterConfigs)),
		takes(setting(kmsg.ConfigResourceTypeGroupConfig, group, "consumer.session.timeout.ms", "50000"), onGroup(alterConfigs)),
		takes(setting(kmsg.ConfigResourceTypeBroker, "", "log.retention.ms", "864000000"), onCluster(alterConfigs)),
		takes(setting(kmsg.ConfigResourceTypeBrokerLogger, "1", "root", "INFO"), onCluster(alterConfigs)),
		takes(&kmsg.ListConfigResourcesRequest{}, onCluster(readConfigs)),

		at(0, newest, takes(&kmsg.FindCoordinatorRequest{CoordinatorKey: group, CoordinatorKeys: []string{group}}, onGroup(describe))),
		at(1, newest, takes(&kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKey: transaction, CoordinatorKeys: []string{transaction}}, onID(describe))),
		takes(&kmsg.JoinGroupRequest{Group: group, MemberID: "stranger", SessionTimeoutMillis: timeout, ProtocolType: "consumer", Protocols: groupProtocols("range")}, onGroup(read)),
		takes(&kmsg.SyncGroupRequest{Group: group, MemberID: "stranger", ProtocolType: new("consumer"), Protocol: new("range")}, onGroup(read)),
		takes(&kmsg.HeartbeatRequest{Group: group, MemberID: "stranger"}, onGroup(read)),
		takes(&kmsg.LeaveGroupRequest{Group: group, MemberID: "stranger", Members: []kmsg.LeaveGroupRequestMember{{MemberID: "stranger"}}}, onGroup(read)),
		takes(&kmsg.ConsumerGroupHeartbeatRequest{Group: group, MemberID: "stranger", MemberEpoch: 5, RebalanceTimeoutMillis: -1, SubscribedTopicNames: []string{to.name}},
			onGroup(read), onTopic(describe)),
		takes(&kmsg.ConsumerGroupDescribeRequest{Groups: []string{group}}, onGroup(describe)),
		takes(&kmsg.DescribeGroupsRequest{Groups: []string{group}}, onGroup(describe)),
		takes(&kmsg.OffsetCommitRequest{Group: group, Generation: -1, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{commitTopic(to, 0)}},
			onGroup(read), onTopic(read)),
		takes(testGroup{id: group}.offsetFetchRequest(asked), onGroup(describe), onTopic(describe)),
		takes(&kmsg.OffsetDeleteRequest{Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: to.name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}}}},
			onGroup(remove), onTopic(read)),
		takes(&kmsg.DeleteGroupsRequest{Groups: []string{group}}, onGroup(remove)),

		takes(&kmsg.InitProducerIDRequest{ProducerID: -1, ProducerEpoch: -1}, onCluster(kmsg.ACLOperationIdempotentWrite)),
		takes(&kmsg.InitProducerIDRequest{TransactionalID: &transaction, TransactionTimeoutMillis: timeout, ProducerID: -1, ProducerEpoch: -1}, onID(write)),
		at(0, 3, takes(&kmsg.AddPartitionsToTxnRequest{TransactionalID: transaction, ProducerID: 77, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: to.name, Partitions: first}}},
			onID(write), onTopic(write))),
		at(4, newest, takes(&kmsg.AddPartitionsToTxnRequest{Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{TransactionalID: transaction, VerifyOnly: true}}}, onCluster(act))),
		takes(&kmsg.AddOffsetsToTxnRequest{TransactionalID: transaction, ProducerID: 77, Group: group}, onID(write), onGroup(read)),
		takes(&kmsg.EndTxnRequest{TransactionalID: transaction, ProducerID: 77}, onID(write)),
		takes(&kmsg.TxnOffsetCommitRequest{TransactionalID: transaction, Group: group, ProducerID: 77, Generation: -1, Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: to.name, TopicID: to.id, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{}},
		}}}, onID(write), onGroup(read), onTopic(read)),
		takes(&kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{ProducerID: 77, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: to.name, Partitions: first}}}}},
			onCluster(alter)),
		takes(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{transaction}}, onID(describe)),

		takes(&kmsg.DescribeACLsRequest{ResourceType: 1, ResourcePatternType: 1, Operation: 1, PermissionType: 1}, onCluster(describe)),
		takes(&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{grant("newcomer", onTopic(read))}}, onCluster(alter)),
		takes(&kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{stranger}}, onCluster(alter)),
		takes(&kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: "newcomer"}}}, onCluster(describe)),
		takes(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{
			Name: "newcomer", Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: make([]byte, 32),
		}}}, onCluster(alter)),
		takes(&kmsg.DescribeClientQuotasRequest{}, onCluster(readConfigs)),
		takes(&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: new("newcomer")}},
			Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1e9}},
		}}}, onCluster(alterConfigs)),

		takes(&kmsg.ElectLeadersRequest{TimeoutMillis: timeout, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: to.name, Partitions: first}}}, onCluster(alter)),
		takes(&kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: timeout, AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
			Topic: to.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{1}}},
		}}}, onCluster(alter)),
		takes(&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeout}, onCluster(describe)),
		at(3, newest, takes(&kmsg.DescribeLogDirsRequest{}, onCluster(describe))),
		takes(&kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
			Dir: "/nowhere", Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: to.name, Partitions: first}},
		}}}, onCluster(alter)),
		takes(&kmsg.UpdateFeaturesRequest{TimeoutMillis: timeout, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "group.version", MaxVersionLevel: 1, UpgradeType: 1}}},
			onCluster(alter)),
		takes(&kmsg.UnregisterBrokerRequest{BrokerID: 77}, onCluster(alter)),
		takes(&kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}}},
			onCluster(describe)),
		takes(&kmsg.AddRaftVoterRequest{TimeoutMillis: 100, VoterID: 77, AckWhenCommitted: true}, onCluster(alter)),
		takes(&kmsg.RemoveRaftVoterRequest{VoterID: 77}, onCluster(alter)),

		// A would-be follower is told of the topic, though what it lacks is a right on the cluster.
		at(0, 14, takes(oldFollower, onCluster(act))),
		at(15, newest, takes(follower, onCluster(act))),
		// This is last, since a user who may do it removes what the others aim at.
		takes(deleteTopicsRequest(to.name), onTopic(remove)),
	}
}

func grant(user string, n need) kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType: n.kind, ResourceName: n.name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:" + user, Host: "*", Operation: n.operation, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}
