package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) leaveGroup(c call, request *kmsg.LeaveGroupRequest) kmsg.Response {
	single := request.Version < 3
	if single {
		request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: request.MemberID}}
	}
	leavers := make([]group.Leaver, len(request.Members))
	for i, m := range request.Members {
		leavers[i] = group.Leaver{Identity: group.Identity{MemberID: m.MemberID, InstanceID: m.InstanceID}, Reason: shortReason(m.Reason)}
	}

	response := kmsg.NewPtrLeaveGroupResponse()
	switch err := a.Groups.Leave(c.ctx, request.Group, leavers); {
	case err != nil:
		a.logGroupRefusal(c, "refused to let members leave their group", request.Group, err)
		response.ErrorCode = kafka.WireCode(err)
	case single:
		response.ErrorCode = int16(leavers[0].Code)
	default:
		response.Members = make([]kmsg.LeaveGroupResponseMember, len(leavers))
		for i, l := range leavers {
			response.Members[i] = kmsg.LeaveGroupResponseMember{MemberID: l.MemberID, InstanceID: l.InstanceID, ErrorCode: int16(l.Code)}
		}
	}
	return response
}
