package api

import (
	"bytes"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) syncGroup(c call, request *kmsg.SyncGroupRequest) (kmsg.Response, deferred) {
	if request.Version >= 5 && (request.ProtocolType == nil || request.Protocol == nil) {
		err := kafka.InconsistentGroupProtocol.Errorf("From version 5, SyncGroup must name the protocol and its type.")
		return a.syncResponse(c, request.Group, group.Reply{Err: err}), nil
	}
	sync := &group.Sync{
		Group:        request.Group,
		Identity:     group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		Generation:   request.Generation,
		ProtocolType: request.ProtocolType,
		Protocol:     request.Protocol,
		Assignments:  map[string][]byte{},
	}
	for _, assigned := range request.GroupAssignment {
		sync.Assignments[assigned.MemberID] = bytes.Clone(assigned.MemberAssignment)
	}
	return nil, func(ctx context.Context) kmsg.Response {
		return a.syncResponse(c, sync.Group, a.Groups.Sync(ctx, sync))
	}
}

func (a *API) syncResponse(c call, groupID string, reply group.Reply) *kmsg.SyncGroupResponse {
	response := kmsg.NewPtrSyncGroupResponse()
	if reply.Err != nil {
		a.logGroupRefusal(c, "refused a member its assignment", groupID, reply.Err)
		response.ErrorCode = kafka.WireCode(reply.Err)
		return response
	}
	response.ProtocolType, response.Protocol = &reply.ProtocolType, &reply.Protocol
	response.MemberAssignment = reply.Assignment
	return response
}
