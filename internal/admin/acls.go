package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ACL allows or denies one operation.
type ACL = kmsg.CreateACLsRequestCreation

// ACLFilter selects ACLs.
type ACLFilter = kmsg.DeleteACLsRequestFilter

// ACLs lists those that a filter matches.
func (c *Client) ACLs(ctx context.Context, f ACLFilter) (acls []ACL, _ error) {
	response, err := (&kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}).RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	for _, r := range response.Resources {
		for _, a := range r.ACLs {
			acls = append(acls, ACL{
				ResourceType: r.ResourceType, ResourceName: r.ResourceName, ResourcePatternType: r.ResourcePatternType,
				Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
			})
		}
	}
	return acls, refused(response.ErrorCode, response.ErrorMessage)
}

// CreateACLs gives the first refusal, though the others are created.
func (c *Client) CreateACLs(ctx context.Context, acls []ACL) error {
	response, err := (&kmsg.CreateACLsRequest{Creations: acls}).RequestWith(ctx, c.kafka)
	if err != nil {
		return err
	}
	for _, result := range response.Results {
		err = cmp.Or(err, refused(result.ErrorCode, result.ErrorMessage))
	}
	return err
}

// DeleteACLs deletes exactly the given ones, so that none goes which the caller has not seen.
func (c *Client) DeleteACLs(ctx context.Context, acls []ACL) error {
	// A broker limits the filters of a request by the number of ACLs that each must look at.
	const perRequest = 50
	for some := range slices.Chunk(acls, perRequest) {
		request := kmsg.NewPtrDeleteACLsRequest()
		for _, a := range some {
			request.Filters = append(request.Filters, ACLFilter{
				ResourceType: a.ResourceType, ResourceName: &a.ResourceName, ResourcePatternType: a.ResourcePatternType,
				Principal: &a.Principal, Host: &a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
			})
		}
		response, err := request.RequestWith(ctx, c.kafka)
		if err != nil {
			return err
		}
		for _, result := range response.Results {
			if err := refused(result.ErrorCode, result.ErrorMessage); err != nil {
				return err
			}
		}
	}
	return nil
}
