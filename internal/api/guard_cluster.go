package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// screenDescribeCluster shows the brokers to anybody, and the controllers to those who may alter the cluster.
func screenDescribeCluster(x access, request *kmsg.DescribeClusterRequest) verdict {
	if request.EndpointType == controllerEndpoints {
		if err := x.require(acl.Alter, acl.Cluster()); err != nil {
			return verdict{refusal: refuseWhole(request, err)}
		}
	}
	return amending(func(response *kmsg.DescribeClusterResponse) { x.narrowOnCluster(&response.ClusterAuthorizedOperations) })
}

// ownerOfSettings gives the resource whose ACLs cover a set of settings.
func ownerOfSettings(kind kmsg.ConfigResourceType, name string) acl.Resource {
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		return acl.Topic(name)
	case kmsg.ConfigResourceTypeGroupConfig:
		return acl.Group(name)
	default:
		return acl.Cluster()
	}
}

func screenDescribeConfigs(x access, request *kmsg.DescribeConfigsRequest) verdict {
	refused := sift(&request.Resources, func(r kmsg.DescribeConfigsRequestResource) error {
		return x.require(acl.DescribeConfigs, ownerOfSettings(r.ResourceType, r.ResourceName))
	}, func(r kmsg.DescribeConfigsRequestResource, err error) kmsg.DescribeConfigsResponseResource {
		return kmsg.DescribeConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: kafka.WireCode(err)}
	})
	return amending(func(response *kmsg.DescribeConfigsResponse) {
		response.Resources = append(response.Resources, refused...)
	})
}

func screenAlterConfigs(x access, request *kmsg.AlterConfigsRequest) verdict {
	refused := sift(&request.Resources, func(r kmsg.AlterConfigsRequestResource) error {
		return x.require(acl.AlterConfigs, ownerOfSettings(r.ResourceType, r.ResourceName))
	}, func(r kmsg.AlterConfigsRequestResource, err error) kmsg.AlterConfigsResponseResource {
		return kmsg.AlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: kafka.WireCode(err)}
	})
	return amending(func(response *kmsg.AlterConfigsResponse) { response.Resources = append(response.Resources, refused...) })
}

func screenIncrementalAlterConfigs(x access, request *kmsg.IncrementalAlterConfigsRequest) verdict {
	refused := sift(&request.Resources, func(r kmsg.IncrementalAlterConfigsRequestResource) error {
		if r.ResourceType == kmsg.ConfigResourceTypeBrokerLogger && x.api.onControllerListener(x.call) {
			return x.require(acl.ClusterAction, acl.Cluster()) // as on Kafka
		}
		return x.require(acl.AlterConfigs, ownerOfSettings(r.ResourceType, r.ResourceName))
	}, func(r kmsg.IncrementalAlterConfigsRequestResource, err error) kmsg.IncrementalAlterConfigsResponseResource {
		return kmsg.IncrementalAlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: kafka.WireCode(err)}
	})
	return amending(func(response *kmsg.IncrementalAlterConfigsResponse) {
		response.Resources = append(response.Resources, refused...)
	})
}
