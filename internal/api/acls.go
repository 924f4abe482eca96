package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// checkAuthorizer refuses to keep ACLs that nothing would enforce.
func (a *API) checkAuthorizer() error {
	if a.Authorizer == nil {
		return kafka.SecurityDisabled.Errorf("No Authorizer is configured on the broker. Set authorizer.class.name.")
	}
	return nil
}

func (a *API) createACLs(c call, request *kmsg.CreateACLsRequest) kmsg.Response {
	if err := a.checkAuthorizer(); err != nil {
		return controller.RefuseCreateACLs(request, err)
	}
	return forwardUntimed(a, c, request, controller.RefuseCreateACLs)
}

func (a *API) deleteACLs(c call, request *kmsg.DeleteACLsRequest) kmsg.Response {
	if err := a.checkAuthorizer(); err != nil {
		return controller.RefuseDeleteACLs(request, err)
	}
	return forwardUntimed(a, c, request, controller.RefuseDeleteACLs)
}

func (a *API) describeACLs(_ call, request *kmsg.DescribeACLsRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeACLsResponse()
	filter := &metadata.ACLFilter{
		ResourceType: request.ResourceType, ResourceName: request.ResourceName, ResourcePatternType: request.ResourcePatternType,
		Principal: request.Principal, Host: request.Host, Operation: request.Operation, PermissionType: request.PermissionType,
	}
	err := a.checkAuthorizer()
	if err == nil {
		err = filter.Check()
	}
	if err != nil {
		response.ErrorCode, response.ErrorMessage = kafka.WireCode(err), kafka.WireMessage(err)
		return response
	}
	var last *metadata.ACL
	for _, found := range a.image().FindACLs(filter) {
		if last == nil || found.ResourceType != last.ResourceType || found.ResourceName != last.ResourceName || found.PatternType != last.PatternType {
			response.Resources = append(response.Resources, kmsg.DescribeACLsResponseResource{
				ResourceType: kmsg.ACLResourceType(found.ResourceType), ResourceName: found.ResourceName,
				ResourcePatternType: kmsg.ACLResourcePatternType(found.PatternType),
			})
		}
		resource := &response.Resources[len(response.Resources)-1]
		resource.ACLs = append(resource.ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: found.Principal, Host: found.Host,
			Operation: kmsg.ACLOperation(found.Operation), PermissionType: kmsg.ACLPermissionType(found.Permission),
		})
		last = found
	}
	return response
}
