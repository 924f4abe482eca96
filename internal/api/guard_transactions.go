package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func checkInitProducerID(x access, request *kmsg.InitProducerIDRequest) error {
	switch {
	case request.TransactionalID != nil:
		return x.require(acl.Write, acl.Transaction(*request.TransactionalID))
	case x.MayOnSomeTopic(acl.Write):
		return nil
	}
	return x.require(acl.IdempotentWrite, acl.Cluster())
}

func refuseInitProducerID(_ *kmsg.InitProducerIDRequest, err error) kmsg.Response {
	return &kmsg.InitProducerIDResponse{ErrorCode: kafka.WireCode(err), ProducerID: -1, ProducerEpoch: -1}
}

// screenAddPartitionsToTxn adds all of a client's partitions or none. From version 4 the request is a broker's.
func screenAddPartitionsToTxn(x access, request *kmsg.AddPartitionsToTxnRequest) verdict {
	if request.Version >= 4 {
		return onCluster(acl.ClusterAction).screen(x, request)
	}
	idErr := x.require(acl.Write, acl.Transaction(request.TransactionalID))
	denied := idErr != nil
	results := each(request.Topics, func(t kmsg.AddPartitionsToTxnRequestTopic) kmsg.AddPartitionsToTxnResponseTopic {
		err := idErr
		if err == nil {
			err = x.require(acl.Write, acl.Topic(t.Topic))
		}
		if denied = denied || err != nil; err == nil {
			err = kafka.OperationNotAttempted
		}
		return kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions, func(p int32) kmsg.AddPartitionsToTxnResponseTopicPartition {
			return kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: p, ErrorCode: kafka.WireCode(err)}
		})}
	})
	if denied {
		return verdict{refusal: &kmsg.AddPartitionsToTxnResponse{Topics: results}}
	}
	return verdict{}
}

func (x access) requireForOffsets(transactionalID, groupID string) error {
	if err := x.require(acl.Write, acl.Transaction(transactionalID)); err != nil {
		return err
	}
	return x.require(acl.Read, acl.Group(groupID))
}

func checkAddOffsetsToTxn(x access, request *kmsg.AddOffsetsToTxnRequest) error {
	return x.requireForOffsets(request.TransactionalID, request.Group)
}

func checkEndTxn(x access, request *kmsg.EndTxnRequest) error {
	return x.require(acl.Write, acl.Transaction(request.TransactionalID))
}

func screenTxnOffsetCommit(x access, request *kmsg.TxnOffsetCommitRequest) verdict {
	wholeErr := x.requireForOffsets(request.TransactionalID, request.Group)
	refused := sift(&request.Topics, func(t kmsg.TxnOffsetCommitRequestTopic) error {
		if wholeErr != nil {
			return wholeErr
		}
		return x.requireOnTopic(acl.Read, t.Topic, t.TopicID)
	}, func(t kmsg.TxnOffsetCommitRequestTopic, err error) kmsg.TxnOffsetCommitResponseTopic {
		return kmsg.TxnOffsetCommitResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: each(t.Partitions,
			func(p kmsg.TxnOffsetCommitRequestTopicPartition) kmsg.TxnOffsetCommitResponseTopicPartition {
				return kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: kafka.WireCode(err)}
			})}
	})
	if len(request.Topics) == 0 {
		return verdict{refusal: &kmsg.TxnOffsetCommitResponse{Topics: refused}}
	}
	return amending(func(response *kmsg.TxnOffsetCommitResponse) { response.Topics = append(response.Topics, refused...) })
}

// checkWriteTxnMarkers lets in coordinators, and operators who abort a hanging transaction.
func checkWriteTxnMarkers(x access, _ *kmsg.WriteTxnMarkersRequest) error {
	if x.May(acl.Alter, acl.Cluster()) {
		return nil
	}
	return x.require(acl.ClusterAction, acl.Cluster())
}

func refuseWriteTxnMarkers(request *kmsg.WriteTxnMarkersRequest, err error) kmsg.Response {
	partition := func(p int32) kmsg.WriteTxnMarkersResponseMarkerTopicPartition {
		return kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: p, ErrorCode: kafka.WireCode(err)}
	}
	topic := func(t kmsg.WriteTxnMarkersRequestMarkerTopic) kmsg.WriteTxnMarkersResponseMarkerTopic {
		return kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic, Partitions: each(t.Partitions, partition)}
	}
	return &kmsg.WriteTxnMarkersResponse{Markers: each(request.Markers, func(m kmsg.WriteTxnMarkersRequestMarker) kmsg.WriteTxnMarkersResponseMarker {
		return kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID, Topics: each(m.Topics, topic)}
	})}
}

func screenDescribeTransactions(x access, request *kmsg.DescribeTransactionsRequest) verdict {
	request.TransactionalIDs = withFewRepeats(request.TransactionalIDs)
	refused := sift(&request.TransactionalIDs, func(id string) error {
		return x.require(acl.Describe, acl.Transaction(id))
	}, func(id string, err error) kmsg.DescribeTransactionsResponseTransactionState {
		return kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: kafka.WireCode(err)}
	})
	return amending(func(response *kmsg.DescribeTransactionsResponse) {
		for i := range response.TransactionStates {
			state := &response.TransactionStates[i]
			state.Topics = slices.DeleteFunc(state.Topics, func(t kmsg.DescribeTransactionsResponseTransactionStateTopic) bool {
				return !x.May(acl.Describe, acl.Topic(t.Topic))
			})
		}
		response.TransactionStates = append(response.TransactionStates, refused...)
	})
}

func screenListTransactions(x access, _ *kmsg.ListTransactionsRequest) verdict {
	return amending(func(response *kmsg.ListTransactionsResponse) {
		response.TransactionStates = slices.DeleteFunc(response.TransactionStates, func(t kmsg.ListTransactionsResponseTransactionState) bool {
			return !x.May(acl.Describe, acl.Transaction(t.TransactionalID))
		})
	})
}
