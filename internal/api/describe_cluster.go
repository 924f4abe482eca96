package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/quorum"
)

// The kinds of node that DescribeCluster can list.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (a *API) describeCluster(c call, request *kmsg.DescribeClusterRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeClusterResponse()
	if err := checkEndpointType(request.EndpointType, a.onControllerListener(c)); err != nil {
		response.ErrorCode, response.ErrorMessage = kafka.WireCode(err), kafka.WireMessage(err)
		return response
	}
	if request.EndpointType == controllerEndpoints {
		return a.describeControllers(c, request)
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

// describeControllers waits out an election. Kafka's admin client does not ask
// again after an answer that names no leader, and hangs.
func (a *API) describeControllers(c call, request *kmsg.DescribeClusterRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(c.ctx, describeQuorumTimeout)
	defer cancel()
	leader, err := a.Voter.AwaitLeader(ctx, quorum.Leader{})
	response := kmsg.NewPtrDescribeClusterResponse()
	response.EndpointType, response.ClusterID = controllerEndpoints, a.clusterID()
	response.ClusterAuthorizedOperations = operationsIf(request.IncludeClusterAuthorizedOperations, clusterOperations)
	for _, voter := range a.Voter.Controllers() {
		host, port := voter.HostPort()
		response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: voter.ID, Host: host, Port: int32(port)})
		if err == nil && voter.ID == leader.NodeID { // a client throws on a leader that is not listed
			response.ControllerID = voter.ID
		}
	}
	return response
}

func checkEndpointType(endpointType int8, onController bool) error {
	switch {
	case endpointType != brokerEndpoints && endpointType != controllerEndpoints:
		return kafka.UnsupportedEndpointType.Errorf("Endpoint type %d is unknown.", endpointType)
	case endpointType == controllerEndpoints && !onController:
		return kafka.MismatchedEndpointType.Errorf("The request asks for controllers, but this listener is a broker's.")
	case endpointType == brokerEndpoints && onController:
		return kafka.MismatchedEndpointType.Errorf("The request asks for brokers, but this listener is a controller's.")
	}
	return nil
}
