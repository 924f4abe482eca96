package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) heartbeat(c call, request *kmsg.HeartbeatRequest) kmsg.Response {
	who := group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID}
	err := a.Groups.Heartbeat(c.ctx, request.Group, who, request.Generation)
	a.logGroupRefusal(c, "refused a heartbeat", request.Group, err)
	return &kmsg.HeartbeatResponse{ErrorCode: kafka.WireCode(err)}
}
