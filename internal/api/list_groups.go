package api

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func (a *API) listGroups(c call, request *kmsg.ListGroupsRequest) kmsg.Response {
	response := kmsg.NewPtrListGroupsResponse()
	summaries, err := a.Groups.List(c.ctx)
	response.ErrorCode = kafka.WireCode(err)
	admittedTypes := map[group.Type]bool{}
	for _, groupType := range []group.Type{group.ClassicType, group.ConsumerType} {
		admittedTypes[groupType] = filterAdmits(request.TypesFilter, string(groupType))
	}
	// Spaces around a state are forgiven, though not around a type.
	for i, state := range request.StatesFilter {
		request.StatesFilter[i] = strings.TrimSpace(state)
	}
	admitted := map[group.Phase]bool{}
	for _, phase := range []group.Phase{group.Empty, group.PreparingRebalance, group.CompletingRebalance, group.Assigning, group.Reconciling, group.Stable} {
		admitted[phase] = filterAdmits(request.StatesFilter, string(phase))
	}
	response.Groups = make([]kmsg.ListGroupsResponseGroup, 0, len(summaries))
	for _, g := range summaries {
		if admitted[g.Phase] && admittedTypes[g.Type] {
			response.Groups = append(response.Groups, kmsg.ListGroupsResponseGroup{
				Group: g.ID, ProtocolType: g.ProtocolType, GroupState: string(g.Phase), GroupType: string(g.Type),
			})
		}
	}
	slices.SortFunc(response.Groups, func(a, b kmsg.ListGroupsResponseGroup) int { return strings.Compare(a.Group, b.Group) })
	return response
}

// filterAdmits reports whether a filter is empty or names value, in any case.
func filterAdmits(filter []string, value string) bool {
	return len(filter) == 0 || slices.ContainsFunc(filter, func(name string) bool {
		return strings.EqualFold(name, value)
	})
}
