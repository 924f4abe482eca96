package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// The kinds of key that FindCoordinator takes.
const (
	groupKey       = 0
	transactionKey = 1
	shareKey       = 2
)

func (a *API) findCoordinator(c call, request *kmsg.FindCoordinatorRequest) (kmsg.Response, deferred) {
	topic, unserved := a.coordinatorTopic(request.CoordinatorType)
	if unserved != nil || a.Broker.Image().Topic(topic) != nil {
		return a.listCoordinators(c, request), nil
	}
	return nil, func(ctx context.Context) kmsg.Response {
		a.autoCreate(ctx, c, []string{topic})
		return a.listCoordinators(c, request)
	}
}

func (a *API) listCoordinators(c call, request *kmsg.FindCoordinatorRequest) kmsg.Response {
	cluster := a.clusterFor(c)
	topic, unserved := a.coordinatorTopic(request.CoordinatorType)
	if unserved != nil {
		a.logRefusal(c, "refused FindCoordinator", unserved)
	}
	find := func(key string) (address, error) {
		if unserved != nil {
			return address{id: kafka.NoNode, port: -1}, unserved
		}
		return cluster.coordinator(topic, key)
	}

	response := kmsg.NewPtrFindCoordinatorResponse()
	if request.Version < 4 {
		at, err := find(request.CoordinatorKey)
		response.NodeID, response.Host, response.Port = at.id, at.host, at.port
		response.ErrorCode, response.ErrorMessage = kafka.WireCode(err), kafka.WireMessage(err)
		return response
	}
	for _, key := range withFewRepeats(request.CoordinatorKeys) {
		at, err := find(key)
		response.Coordinators = append(response.Coordinators, kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: at.id, Host: at.host, Port: at.port,
			ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err),
		})
	}
	return response
}

// coordinatorTopic gives the topic whose leaders coordinate a kind of key. It refuses
// with a code that clients report: they would retry CoordinatorNotAvailable until they timed out.
func (a *API) coordinatorTopic(keyType int8) (string, error) {
	switch keyType {
	case groupKey:
		return kafka.OffsetsTopic, nil
	case transactionKey:
		return kafka.TransactionStateTopic, checkBrokersKnowTransactions(a.Broker.Image())
	case shareKey:
		return "", kafka.UnsupportedVersion.Errorf("This broker does not support share groups.")
	}
	return "", kafka.InvalidRequest.Errorf("Key type %d is unknown.", keyType)
}

func (v clusterView) coordinator(topicName, key string) (address, error) {
	if topic := v.Topic(topicName); topic != nil {
		index := kafka.CoordinatorPartition(key, len(topic.Partitions))
		if at, ok := v.live(topic.Partitions[index].Leader); ok {
			return at, nil
		}
	}
	return address{id: kafka.NoNode, port: -1}, kafka.CoordinatorNotAvailable
}
