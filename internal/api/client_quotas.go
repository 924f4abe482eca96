package api

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func (a *API) alterClientQuotas(c call, request *kmsg.AlterClientQuotasRequest) kmsg.Response {
	return forwardUntimed(a, c, request, controller.RefuseAlterClientQuotas)
}

func (a *API) describeClientQuotas(_ call, request *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeClientQuotasResponse()
	if err := checkQuotaFilter(request.Components); err != nil {
		response.ErrorCode, response.ErrorMessage = kafka.WireCode(err), kafka.WireMessage(err)
		return response
	}
	quotas := a.Broker.Image().Quotas()
	var found []metadata.QuotaEntity
	for entity := range quotas.All() {
		if matchesQuotaFilter(entity, request) {
			found = append(found, entity)
		}
	}
	slices.SortFunc(found, metadata.QuotaEntity.Compare)
	response.Entries = make([]kmsg.DescribeClientQuotasResponseEntry, len(found))
	for i, entity := range found {
		values, _ := quotas.Get(entity)
		response.Entries[i] = describeQuotas(entity, values)
	}
	return response
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	var named metadata.QuotaEntity
	for _, component := range components {
		switch part := controller.QuotaPart(&named, component.EntityType); {
		case component.EntityType == "":
			return kafka.InvalidRequest.Errorf("The filter has an empty entity type.")
		case part == nil:
			return kafka.UnsupportedVersion.Errorf("The entity type %.100q is unknown; it must be user, client-id or ip.", component.EntityType)
		case part.Kind != metadata.AbsentPart:
			return kafka.InvalidRequest.Errorf("The filter has more than one %s.", component.EntityType)
		case component.MatchType < kmsg.QuotasMatchTypeExact || component.MatchType > kmsg.QuotasMatchTypeAny:
			return kafka.InvalidRequest.Errorf("The match type %d is unknown.", component.MatchType)
		case (component.MatchType == kmsg.QuotasMatchTypeExact) != (component.Match != nil):
			return kafka.InvalidRequest.Errorf("An exact match needs a name, and no other match may have one.")
		default:
			part.Kind = metadata.NamedPart
		}
	}
	if named.IP.Kind != metadata.AbsentPart && len(components) > 1 {
		return kafka.InvalidRequest.Errorf("An ip cannot be combined with a user or a client-id.")
	}
	return nil
}

func matchesQuotaFilter(entity metadata.QuotaEntity, request *kmsg.DescribeClientQuotasRequest) bool {
	for _, component := range request.Components {
		part := controller.QuotaPart(&entity, component.EntityType)
		switch {
		case part.Kind == metadata.AbsentPart,
			component.MatchType == kmsg.QuotasMatchTypeDefault && part.Kind != metadata.DefaultPart,
			component.MatchType == kmsg.QuotasMatchTypeExact && *part != metadata.EntityPart{Kind: metadata.NamedPart, Name: *component.Match}:
			return false
		}
		*part = metadata.EntityPart{}
	}
	// A strict filter leaves no part unmatched.
	return !request.Strict || entity == metadata.QuotaEntity{}
}

func describeQuotas(entity metadata.QuotaEntity, values map[string]float64) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for _, entityType := range []string{"user", "client-id", "ip"} {
		switch part := controller.QuotaPart(&entity, entityType); part.Kind {
		case metadata.NamedPart:
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType, Name: &part.Name})
		case metadata.DefaultPart:
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType})
		case metadata.AbsentPart:
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: values[key]})
	}
	return entry
}
