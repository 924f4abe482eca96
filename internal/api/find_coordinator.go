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
	if request.CoordinatorType != groupKey || a.Broker.Image().Topic(kafka.OffsetsTopic) != nil {
		return a.listCoordinators(c, request), nil
	}
	return nil, func(ctx context.Context) kmsg.Response {
		a.autoCreate(ctx, c, []string{kafka.OffsetsTopic})
		return a.listCoordinators(c, request)
	}
}

func (a *API) listCoordinators(c call, request *kmsg.FindCoordinatorRequest) kmsg.Response {
	cluster := a.clusterFor(c)
	unserved := checkKeyType(request.CoordinatorType)
	if unserved != nil {
		a.logRefusal(c, "refused FindCoordinator", unserved)
	}
	find := func(key string) (address, error) {
		if unserved != nil {
			return address{id: kafka.NoNode, port: -1}, unserved
		}
		return cluster.groupCoordinator(key)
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

// checkKeyType refuses coordinators that we lack with a code that clients
// report. They would retry CoordinatorNotAvailable until they timed out.
func checkKeyType(keyType int8) error {
	switch keyType {
	case groupKey:
		return nil
	case transactionKey:
		return kafka.UnsupportedVersion.Errorf("This broker does not support transactions.")
	case shareKey:
		return kafka.UnsupportedVersion.Errorf("This broker does not support share groups.")
	}
	return kafka.InvalidRequest.Errorf("Key type %d is unknown.", keyType)
}

func (v clusterView) groupCoordinator(group string) (address, error) {
	if offsets := v.Topic(kafka.OffsetsTopic); offsets != nil {
		index := kafka.CoordinatorPartition(group, len(offsets.Partitions))
		if at, ok := v.live(offsets.Partitions[index].Leader); ok {
			return at, nil
		}
	}
	return address{id: kafka.NoNode, port: -1}, kafka.CoordinatorNotAvailable
}
