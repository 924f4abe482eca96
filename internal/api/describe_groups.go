package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) describeGroups(c call, request *kmsg.DescribeGroupsRequest) kmsg.Response {
	request.Groups = withFewRepeats(request.Groups)
	descriptions, outcomes := a.Groups.Describe(c.ctx, request.Groups)
	response := &kmsg.DescribeGroupsResponse{Groups: make([]kmsg.DescribeGroupsResponseGroup, len(descriptions))}
	for i, err := range outcomes {
		result := &response.Groups[i]
		result.Group = request.Groups[i]
		a.logGroupRefusal(c, "refused to describe a group", result.Group, err)
		if err == nil {
			fillDescription(result, descriptions[i])
			if descriptions[i].Phase == group.Dead && request.Version >= 6 {
				err = kafka.GroupIDNotFound.Errorf("There is no classic group %q.", result.Group)
			}
		}
		result.ErrorCode, result.ErrorMessage = kafka.WireCode(err), kafka.WireMessage(err)
		result.AuthorizedOperations = operationsIf(request.IncludeAuthorizedOperations && err == nil, groupOperations)
	}
	return response
}

func fillDescription(result *kmsg.DescribeGroupsResponseGroup, g group.Description) {
	result.State, result.ProtocolType, result.Protocol = string(g.Phase), g.ProtocolType, g.Protocol
	result.Members = make([]kmsg.DescribeGroupsResponseGroupMember, len(g.Members))
	for i, m := range g.Members {
		result.Members[i] = kmsg.DescribeGroupsResponseGroupMember{
			MemberID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.ClientID, ClientHost: m.ClientHost,
			ProtocolMetadata: m.Metadata, MemberAssignment: m.Assignment,
		}
	}
}
