package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// The kinds of node that DescribeCluster can list.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (a *API) describeCluster(c call, request *kmsg.DescribeClusterRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeClusterResponse()
	if err := checkEndpointType(request.EndpointType); err != nil {
		response.ErrorCode, response.ErrorMessage = kafka.WireCode(err), kafka.WireMessage(err)
		return response
	}
	cluster := a.clusterFor(c)
	response.ClusterID = cluster.ClusterID()
	response.ControllerID = cluster.controllerID(a.Config.ID)
	response.ClusterAuthorizedOperations = operationsIf(request.IncludeClusterAuthorizedOperations, clusterOperations)
	for _, b := range cluster.addresses() {
		if !b.fenced || request.IncludeFencedBrokers {
			response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{
				NodeID: b.id, Host: b.host, Port: b.port, Rack: b.rack, IsFenced: b.fenced,
			})
		}
	}
	return response
}

func checkEndpointType(endpointType int8) error {
	switch endpointType {
	case brokerEndpoints:
		return nil
	case controllerEndpoints:
		return kafka.MismatchedEndpointType.Errorf("The request asks for controllers, but this listener is a broker's.")
	}
	return kafka.UnsupportedEndpointType.Errorf("Endpoint type %d is unknown.", endpointType)
}
