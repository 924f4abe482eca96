package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/txn"
)

func (a *API) addPartitionsToTxn(c call, request *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	if request.Version >= 4 {
		return a.addPartitionsForBroker(c, request)
	}
	claim := txn.Claim{ID: request.TransactionalID, Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}}
	for _, topic := range request.Topics {
		claim.Partitions = appendPartitions(claim.Partitions, topic.Topic, topic.Partitions)
	}
	outcomes := a.Transactions.Claim(c.ctx, []txn.Claim{claim})[0]
	response := kmsg.NewPtrAddPartitionsToTxnResponse()
	for _, topic := range request.Topics {
		result := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
		for i, index := range topic.Partitions {
			code := a.transactionCode(c, "refused AddPartitionsToTxn", claim.ID, outcomes[i], request.Version >= 2)
			result.Partitions = append(result.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: index, ErrorCode: code})
		}
		response.Topics, outcomes = append(response.Topics, result), outcomes[len(topic.Partitions):]
	}
	return response
}

// addPartitionsForBroker answers a partition leader, which logs its clients' refusals itself.
func (a *API) addPartitionsForBroker(c call, request *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	claims := make([]txn.Claim, len(request.Transactions))
	for i, t := range request.Transactions {
		claims[i] = txn.Claim{
			ID: t.TransactionalID, Producer: txn.Producer{ID: t.ProducerID, Epoch: t.ProducerEpoch}, Protocol: txn.Version2, VerifyOnly: t.VerifyOnly,
		}
		for _, topic := range t.Topics {
			claims[i].Partitions = appendPartitions(claims[i].Partitions, topic.Topic, topic.Partitions)
		}
	}
	response := kmsg.NewPtrAddPartitionsToTxnResponse()
	for n, outcomes := range a.Transactions.Claim(c.ctx, claims) {
		results := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: claims[n].ID}
		for _, topic := range request.Transactions[n].Topics {
			result := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: topic.Topic}
			for i, index := range topic.Partitions {
				result.Partitions = append(result.Partitions,
					kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{Partition: index, ErrorCode: kafka.WireCode(outcomes[i])})
			}
			results.Topics, outcomes = append(results.Topics, result), outcomes[len(topic.Partitions):]
		}
		response.Transactions = append(response.Transactions, results)
	}
	return response
}

func appendPartitions(partitions []kafka.TopicPartition, topic string, indexes []int32) []kafka.TopicPartition {
	for _, index := range indexes {
		partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: index})
	}
	return partitions
}
