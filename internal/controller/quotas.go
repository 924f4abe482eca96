package controller

import (
	"math"
	"net/netip"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// Every node holds the quotas in memory, so their number and their names are bounded.
const (
	maxQuotaEntities  = 100_000
	maxQuotaNameBytes = 1 << 10
)

func (c *Controller) alterClientQuotas(d *draft, r *kmsg.AlterClientQuotasRequest) kmsg.Response {
	d.trial = r.ValidateOnly
	verdicts, entities := make([]error, len(r.Entries)), make([]metadata.QuotaEntity, len(r.Entries))
	mentions := make(map[metadata.QuotaEntity]int, len(r.Entries))
	for i, entry := range r.Entries {
		if entities[i], verdicts[i] = quotaEntity(entry.Entity); verdicts[i] == nil {
			mentions[entities[i]]++
		}
	}
	var records []metadata.Record
	room := maxQuotaEntities - d.image.Quotas().Len()
	for i, entry := range r.Entries {
		if verdicts[i] != nil {
			continue
		}
		stored, _ := d.image.Quotas().Get(entities[i])
		changes, err := quotaChanges(entities[i], stored, entry.Ops)
		isNew := len(stored) == 0 && len(changes) > 0
		switch {
		case mentions[entities[i]] > 1:
			verdicts[i] = kafka.InvalidRequest.Errorf("The request names this entity more than once.")
		case err != nil:
			verdicts[i] = err
		case isNew && room <= 0:
			verdicts[i] = kafka.PolicyViolation.Errorf("At most %d entities can have quotas; give the others a default.", maxQuotaEntities)
		default:
			if records = append(records, changes...); isNew {
				room--
			}
		}
	}
	if len(records) > 0 {
		if err := c.write(d, records...); err != nil {
			return RefuseAlterClientQuotas(r, err)
		}
	}
	return answerAlterClientQuotas(r, verdicts)
}

func quotaEntity(components []kmsg.AlterClientQuotasRequestEntryEntity) (entity metadata.QuotaEntity, err error) {
	if len(components) == 0 {
		return entity, kafka.InvalidRequest.Errorf("The entity is empty; name a user, a client-id or an ip.")
	}
	for _, component := range components {
		part := QuotaPart(&entity, component.Type)
		switch name := component.Name; {
		case part == nil:
			return entity, kafka.InvalidRequest.Errorf("The entity type %.100q is unknown; it must be user, client-id or ip.", component.Type)
		case part.Kind != metadata.AbsentPart:
			return entity, kafka.InvalidRequest.Errorf("The entity has more than one %s.", component.Type)
		case name == nil:
			part.Kind = metadata.DefaultPart
		case *name == "" || len(*name) > maxQuotaNameBytes:
			return entity, kafka.InvalidRequest.Errorf("The name of a %s must have 1 to %d bytes.", component.Type, maxQuotaNameBytes)
		default:
			*part = metadata.EntityPart{Kind: metadata.NamedPart, Name: *name}
		}
	}
	if entity.IP.Kind != metadata.AbsentPart && len(components) > 1 {
		return entity, kafka.InvalidRequest.Errorf("An ip cannot be combined with a user or a client-id.")
	}
	return entity, nil
}

// QuotaPart returns the part of an entity that Kafka's requests call entityType, or nil.
func QuotaPart(entity *metadata.QuotaEntity, entityType string) *metadata.EntityPart {
	switch entityType {
	case "user":
		return &entity.User
	case "client-id":
		return &entity.ClientID
	case "ip":
		return &entity.IP
	}
	return nil
}

// quotaChanges checks only what is set, so that anything that Kafka stored can be removed.
func quotaChanges(entity metadata.QuotaEntity, stored map[string]float64, ops []kmsg.AlterClientQuotasRequestEntryOp) ([]metadata.Record, error) {
	var records []metadata.Record
	seen := make(map[string]bool, len(ops))
	for _, op := range ops {
		if seen[op.Key] {
			return nil, kafka.InvalidRequest.Errorf("The quota %.100q is named more than once.", op.Key)
		}
		seen[op.Key] = true
		old, isStored := stored[op.Key]
		if op.Remove {
			if isStored {
				records = append(records, &metadata.SetQuota{Entity: entity, Key: op.Key, Remove: true})
			}
			continue
		}
		if err := checkQuota(entity, op.Key, op.Value); err != nil {
			return nil, err
		}
		if old != op.Value {
			records = append(records, &metadata.SetQuota{Entity: entity, Key: op.Key, Value: op.Value})
		}
	}
	return records, nil
}

func checkQuota(entity metadata.QuotaEntity, key string, value float64) error {
	most, whole := float64(math.MaxInt64), true
	switch isAddress := entity.IP.Kind != metadata.AbsentPart; {
	case isAddress && key == "connection_creation_rate":
		if _, err := netip.ParseAddr(entity.IP.Name); err != nil && entity.IP.Kind == metadata.NamedPart {
			return kafka.InvalidRequest.Errorf("%q is not an IP address.", entity.IP.Name)
		}
		most = math.MaxInt32
	case isAddress:
		return kafka.InvalidRequest.Errorf("%.100q is no quota of an ip, which has only connection_creation_rate.", key)
	case key == "producer_byte_rate", key == "consumer_byte_rate":
	case key == "request_percentage":
		most, whole = math.MaxFloat64, false
	case key == "controller_mutation_rate":
		return kafka.InvalidRequest.Errorf("Tidemark does not enforce controller_mutation_rate, so it cannot be set.")
	default:
		return kafka.InvalidRequest.Errorf("%.100q is no quota of a user or a client-id, which have producer_byte_rate, consumer_byte_rate and request_percentage.", key)
	}
	const roundingError = 1e-6
	switch {
	case math.IsNaN(value) || value <= 0 || value > most:
		return kafka.InvalidRequest.Errorf("%s is %v, and must be above 0 and at most %v.", key, value, most)
	case whole && (value < 1 || value-math.Floor(value) > roundingError):
		return kafka.InvalidRequest.Errorf("%s is %v, and must be a whole number.", key, value)
	}
	return nil
}

// RefuseAlterClientQuotas answers every entry of a request with err.
func RefuseAlterClientQuotas(r *kmsg.AlterClientQuotasRequest, err error) *kmsg.AlterClientQuotasResponse {
	return answerAlterClientQuotas(r, slices.Repeat([]error{err}, len(r.Entries)))
}

func answerAlterClientQuotas(r *kmsg.AlterClientQuotasRequest, verdicts []error) *kmsg.AlterClientQuotasResponse {
	response := &kmsg.AlterClientQuotasResponse{Version: r.Version}
	for i, err := range verdicts {
		entry := kmsg.AlterClientQuotasResponseEntry{ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)}
		for _, component := range r.Entries[i].Entity {
			entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: component.Type, Name: component.Name})
		}
		response.Entries = append(response.Entries, entry)
	}
	return response
}
