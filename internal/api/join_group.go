package api

import (
	"bytes"
	"context"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) joinGroup(c call, request *kmsg.JoinGroupRequest) (kmsg.Response, deferred) {
	join := &group.Join{
		Group:    request.Group,
		Identity: group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		ClientID: c.clientID,
		// The slash is how Java prints an address, and tools expect it.
		ClientHost:        "/" + c.client.Host,
		SessionTimeout:    time.Duration(request.SessionTimeoutMillis) * time.Millisecond,
		RebalanceTimeout:  time.Duration(request.RebalanceTimeoutMillis) * time.Millisecond,
		ProtocolType:      request.ProtocolType,
		Protocols:         make([]group.Protocol, len(request.Protocols)),
		Reason:            shortReason(request.Reason),
		CanTakeIDFirst:    request.Version >= 4,
		CanSkipAssignment: request.Version >= 9,
	}
	if request.Version == 0 || join.RebalanceTimeout < 0 {
		join.RebalanceTimeout = join.SessionTimeout
	}
	for i, p := range request.Protocols {
		join.Protocols[i] = group.Protocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)}
	}
	return nil, func(ctx context.Context) kmsg.Response {
		reply := a.Groups.Join(ctx, join)
		a.logGroupRefusal(c, "refused to let a member join its group", join.Group, reply.Err)
		return joinResponse(reply)
	}
}

func joinResponse(reply group.Reply) *kmsg.JoinGroupResponse {
	response := kmsg.NewPtrJoinGroupResponse()
	response.MemberID = reply.MemberID
	if reply.Err != nil {
		response.ErrorCode = kafka.WireCode(reply.Err)
		return response
	}
	response.Generation = reply.Generation
	response.ProtocolType = &reply.ProtocolType
	if reply.Protocol != "" {
		response.Protocol = &reply.Protocol
	}
	response.LeaderID, response.SkipAssignment = reply.Leader, reply.SkipAssignment
	response.Members = make([]kmsg.JoinGroupResponseMember, len(reply.Members))
	for i, m := range reply.Members {
		response.Members[i] = kmsg.JoinGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID, ProtocolMetadata: m.Metadata}
	}
	return response
}

// shortReason cuts a client's account of why it joins or leaves down to what a log line can take.
func shortReason(reason *string) string {
	const maxBytes = 255
	if reason == nil {
		return ""
	}
	return strings.Clone(strings.ToValidUTF8((*reason)[:min(len(*reason), maxBytes)], ""))
}
