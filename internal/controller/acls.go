package controller

import (
	"net/netip"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

const (
	// maxACLTextBytes is the longest string that the first versions of DescribeAcls can carry.
	maxACLTextBytes = 1<<15 - 1
	// maxACLComparisons bounds the time that one request's filters take, as each looks at every ACL.
	maxACLComparisons = 5_000_000
)

// RefuseCreateACLs answers every creation of a request with err.
func RefuseCreateACLs(r *kmsg.CreateACLsRequest, err error) *kmsg.CreateACLsResponse {
	response := &kmsg.CreateACLsResponse{Version: r.Version}
	for range r.Creations {
		response.Results = append(response.Results, kmsg.CreateACLsResponseResult{ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)})
	}
	return response
}

// createACLs succeeds for an ACL that exists, and keeps the one copy.
func (c *Controller) createACLs(d *draft, r *kmsg.CreateACLsRequest) kmsg.Response {
	if len(r.Creations) > maxPerRequest {
		return RefuseCreateACLs(r, kafka.PolicyViolation.Errorf("One request may create %d ACLs, and this one has %d.", maxPerRequest, len(r.Creations)))
	}
	existing := make(map[metadata.ACL]bool, d.image.ACLs().Len())
	for _, stored := range d.image.ACLs().All() {
		content := *stored
		content.ID = kafka.UUID{}
		existing[content] = true
	}
	response := kmsg.NewPtrCreateACLsResponse()
	var records []metadata.Record
	for _, asked := range r.Creations {
		acl := metadata.ACL{
			ResourceType: int8(asked.ResourceType), ResourceName: asked.ResourceName, PatternType: int8(asked.ResourcePatternType),
			Principal: asked.Principal, Host: asked.Host, Operation: int8(asked.Operation), Permission: int8(asked.PermissionType),
		}
		err := checkACL(&asked)
		if err == nil && !existing[acl] {
			existing[acl] = true
			if acl.ID, err = kafka.NewUUID(c.random); err != nil {
				return RefuseCreateACLs(r, err)
			}
			records = append(records, &acl)
		}
		response.Results = append(response.Results, kmsg.CreateACLsResponseResult{ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)})
	}
	if err := c.write(d, records...); err != nil {
		return RefuseCreateACLs(r, err)
	}
	return response
}

func checkACL(a *kmsg.CreateACLsRequestCreation) error {
	const twoPhaseCommit = 15 // the last operation that Kafka defines
	refuse := kafka.InvalidRequest.Errorf
	switch {
	case a.ResourceType < kmsg.ACLResourceTypeTopic || a.ResourceType > kmsg.ACLResourceTypeUser:
		return refuse("An ACL needs one type of resource, and %d is none.", a.ResourceType)
	case a.ResourcePatternType != kmsg.ACLResourcePatternTypeLiteral && a.ResourcePatternType != kmsg.ACLResourcePatternTypePrefixed:
		return refuse("An ACL's pattern must be literal or prefixed.")
	case a.Operation < kmsg.ACLOperationAll || a.Operation > twoPhaseCommit:
		return refuse("An ACL needs one operation, or All, and %d is neither.", a.Operation)
	case a.PermissionType != kmsg.ACLPermissionTypeAllow && a.PermissionType != kmsg.ACLPermissionTypeDeny:
		return refuse("An ACL must either allow or deny.")
	case max(len(a.ResourceName), len(a.Principal), len(a.Host)) > maxACLTextBytes:
		return refuse("An ACL's resource name, principal and host may each have %d bytes.", maxACLTextBytes)
	case a.ResourceName == "":
		return refuse("The resource name is empty. For all resources of a type, use *.")
	case a.ResourceType == kmsg.ACLResourceTypeCluster && a.ResourceName != "kafka-cluster":
		return refuse("The cluster's resource name is always kafka-cluster.")
	case !strings.Contains(a.Principal, ":"):
		return refuse("The principal %q lacks its type, as in User:NAME.", a.Principal)
	case a.Host == "":
		return refuse("The host is empty. For all hosts, use *.")
	case strings.Contains(a.Host, "/"):
		if _, err := netip.ParsePrefix(a.Host); err != nil {
			return refuse("The host %q is not a network such as 10.0.0.0/8.", a.Host)
		}
	}
	return nil
}

// RefuseDeleteACLs answers every filter of a request with err.
func RefuseDeleteACLs(r *kmsg.DeleteACLsRequest, err error) *kmsg.DeleteACLsResponse {
	response := &kmsg.DeleteACLsResponse{Version: r.Version}
	for range r.Filters {
		response.Results = append(response.Results, kmsg.DeleteACLsResponseResult{ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)})
	}
	return response
}

// deleteACLs matches every filter before it deletes, so two of them may report the same ACL.
func (c *Controller) deleteACLs(d *draft, r *kmsg.DeleteACLsRequest) kmsg.Response {
	if limit := max(maxACLComparisons/max(d.image.ACLs().Len(), maxACLComparisons/maxPerRequest), 1); len(r.Filters) > limit {
		return RefuseDeleteACLs(r, kafka.PolicyViolation.Errorf("With %d ACLs stored, one request may have %d filters, and this one has %d.",
			d.image.ACLs().Len(), limit, len(r.Filters)))
	}
	response := kmsg.NewPtrDeleteACLsResponse()
	var records []metadata.Record
	for i := range r.Filters {
		filter := (*metadata.ACLFilter)(&r.Filters[i])
		var matches []*metadata.ACL
		err := filter.Check()
		if err == nil {
			matches = d.image.FindACLs(filter)
		}
		if len(records)+len(matches) > maxPerRequest {
			return RefuseDeleteACLs(r, kafka.InvalidRequest.Errorf("One request may delete %d ACLs. Use narrower filters.", maxPerRequest))
		}
		result := kmsg.DeleteACLsResponseResult{ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)}
		for _, a := range matches {
			records = append(records, &metadata.DeleteACL{ID: a.ID})
			result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: kmsg.ACLResourceType(a.ResourceType), ResourceName: a.ResourceName, ResourcePatternType: kmsg.ACLResourcePatternType(a.PatternType),
				Principal: a.Principal, Host: a.Host, Operation: kmsg.ACLOperation(a.Operation), PermissionType: kmsg.ACLPermissionType(a.Permission),
			})
		}
		response.Results = append(response.Results, result)
	}
	if err := c.write(d, records...); err != nil {
		return RefuseDeleteACLs(r, err)
	}
	return response
}
