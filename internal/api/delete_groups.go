package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) deleteGroups(c call, request *kmsg.DeleteGroupsRequest) kmsg.Response {
	// A group that is named twice is deleted, and answered for, once.
	seen := map[string]bool{}
	ids := slices.DeleteFunc(request.Groups, func(id string) bool {
		repeated := seen[id]
		seen[id] = true
		return repeated
	})
	response := kmsg.NewPtrDeleteGroupsResponse()
	for i, err := range a.Groups.Delete(c.ctx, ids) {
		a.logGroupRefusal(c, "refused to delete a group", ids[i], err)
		response.Groups = append(response.Groups, kmsg.DeleteGroupsResponseGroup{
			Group: ids[i], ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err),
		})
	}
	return response
}
