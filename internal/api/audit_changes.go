package api

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/txnlink"
)

// audited records what an admin request changed, once it has its answer.
func (x access) audited(request kmsg.Request) func(kmsg.Response) {
	if x.api.Audit == nil {
		return nil
	}
	if record := x.auditOffsets(request); record != nil {
		return record
	}
	return func(response kmsg.Response) {
		x.auditTopics(request, response)
		x.auditSettings(request, response)
		x.auditAccess(request, response)
		x.auditCluster(request, response)
	}
}

// recordChange passes over what was refused. A change that timed out may still happen.
func (x access) recordChange(code int16, event string, details ...zap.Field) {
	switch kafka.ErrorCode(code) {
	case kafka.None:
	case kafka.RequestTimedOut:
		details = append(details, zap.Bool("unconfirmed", true))
	default:
		return
	}
	x.api.Audit.Change(event, append(x.fields(), details...)...)
}

func partitionField(topic string, index int32) zap.Field {
	return zap.Stringer("partition", kafka.TopicPartition{Topic: clipped(topic), Partition: index})
}

func (x access) auditTopics(request kmsg.Request, response kmsg.Response) {
	switch r := request.(type) {
	case *kmsg.CreateTopicsRequest:
		for _, t := range response.(*kmsg.CreateTopicsResponse).Topics {
			if !r.ValidateOnly {
				x.recordChange(t.ErrorCode, "topic created", zap.String("topic", clipped(t.Topic)))
			}
		}
	case *kmsg.DeleteTopicsRequest:
		for _, t := range response.(*kmsg.DeleteTopicsResponse).Topics {
			x.recordChange(t.ErrorCode, "topic deleted", zap.Stringp("topic", t.Topic), zap.Stringer("id", kafka.UUID(t.TopicID)))
		}
	case *kmsg.CreatePartitionsRequest:
		asked := indexBy(r.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
		for _, t := range response.(*kmsg.CreatePartitionsResponse).Topics {
			if !r.ValidateOnly {
				x.recordChange(t.ErrorCode, "partitions added", zap.String("topic", clipped(t.Topic)), zap.Int32("total", asked[t.Topic].Count))
			}
		}
	case *kmsg.DeleteRecordsRequest:
		for _, t := range response.(*kmsg.DeleteRecordsResponse).Topics {
			for _, p := range t.Partitions {
				x.recordChange(p.ErrorCode, "records deleted", partitionField(t.Topic, p.Partition), zap.Int64("start", p.LowWatermark))
			}
		}
	case *kmsg.WriteTxnMarkersRequest:
		x.auditMarkers(r, response.(*kmsg.WriteTxnMarkersResponse))
	}
}

type settingsOwner struct {
	kind kmsg.ConfigResourceType
	name string
}

func (x access) auditSettings(request kmsg.Request, response kmsg.Response) {
	asked := map[settingsOwner][]string{}
	record := func(code int16, event string, owner settingsOwner) {
		x.recordChange(code, event, zap.Stringer("type", owner.kind), zap.String("name", clipped(owner.name)), zap.Strings("settings", asked[owner]))
	}
	switch r := request.(type) {
	case *kmsg.AlterConfigsRequest:
		for _, resource := range r.Resources {
			asked[settingsOwner{resource.ResourceType, resource.ResourceName}] = each(resource.Configs, func(c kmsg.AlterConfigsRequestResourceConfig) string {
				return shownSetting(c.Name, c.Value)
			})
		}
		for _, result := range response.(*kmsg.AlterConfigsResponse).Resources {
			if !r.ValidateOnly {
				record(result.ErrorCode, "settings replaced", settingsOwner{result.ResourceType, result.ResourceName})
			}
		}
	case *kmsg.IncrementalAlterConfigsRequest:
		for _, resource := range r.Resources {
			asked[settingsOwner{resource.ResourceType, resource.ResourceName}] = each(resource.Configs, func(c kmsg.IncrementalAlterConfigsRequestResourceConfig) string {
				return c.Op.String() + " " + shownSetting(c.Name, c.Value)
			})
		}
		for _, result := range response.(*kmsg.IncrementalAlterConfigsResponse).Resources {
			if !r.ValidateOnly {
				record(result.ErrorCode, "settings changed", settingsOwner{result.ResourceType, result.ResourceName})
			}
		}
	case *kmsg.AlterClientQuotasRequest:
		x.auditQuotas(r, response.(*kmsg.AlterClientQuotasResponse))
	}
}

func shownSetting(key string, value *string) string {
	switch {
	case value == nil:
		return clipped(key)
	case config.MayBeSecret(key):
		return clipped(key) + "=[hidden]"
	}
	return clipped(key) + "=" + clipped(*value)
}

func (x access) auditQuotas(request *kmsg.AlterClientQuotasRequest, response *kmsg.AlterClientQuotasResponse) {
	shown := func(kind string, name *string) string {
		if name == nil {
			return "default " + clipped(kind)
		}
		return clipped(kind) + "=" + clipped(*name)
	}
	asked := indexBy(request.Entries, func(e kmsg.AlterClientQuotasRequestEntry) string {
		return fmt.Sprint(each(e.Entity, func(p kmsg.AlterClientQuotasRequestEntryEntity) string { return shown(p.Type, p.Name) }))
	})
	for _, result := range response.Entries {
		entity := each(result.Entity, func(p kmsg.AlterClientQuotasResponseEntryEntity) string { return shown(p.Type, p.Name) })
		changes := each(asked[fmt.Sprint(entity)].Ops, func(op kmsg.AlterClientQuotasRequestEntryOp) string {
			if op.Remove {
				return "DELETE " + clipped(op.Key)
			}
			return fmt.Sprintf("SET %s=%g", clipped(op.Key), op.Value)
		})
		if !request.ValidateOnly {
			x.recordChange(result.ErrorCode, "quota changed", zap.Strings("entity", entity), zap.Strings("quotas", changes))
		}
	}
}

func (x access) auditAccess(request kmsg.Request, response kmsg.Response) {
	switch r := request.(type) {
	case *kmsg.CreateACLsRequest:
		for i, result := range response.(*kmsg.CreateACLsResponse).Results {
			x.recordChange(result.ErrorCode, "ACL created", aclFields(r.Creations[i])...)
		}
	case *kmsg.DeleteACLsRequest:
		for _, result := range response.(*kmsg.DeleteACLsResponse).Results {
			if result.ErrorCode != 0 {
				x.recordChange(result.ErrorCode, "ACL deleted")
			}
			for _, a := range result.MatchingACLs {
				x.recordChange(a.ErrorCode, "ACL deleted", aclFields(kmsg.CreateACLsRequestCreation{
					ResourceType: a.ResourceType, ResourceName: a.ResourceName, ResourcePatternType: a.ResourcePatternType,
					Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
				})...)
			}
		}
	case *kmsg.AlterUserSCRAMCredentialsRequest:
		deleted := indexBy(r.Deletions, func(d kmsg.AlterUserSCRAMCredentialsRequestDeletion) string { return d.Name })
		for _, result := range response.(*kmsg.AlterUserSCRAMCredentialsResponse).Results {
			event := "password set"
			if _, found := deleted[result.User]; found {
				event = "password deleted"
			}
			x.recordChange(result.ErrorCode, event, zap.String("user", clipped(result.User)))
		}
	}
}

func aclFields(a kmsg.CreateACLsRequestCreation) []zap.Field {
	return []zap.Field{zap.Dict("acl",
		zap.Stringer("permission", a.PermissionType), zap.String("principal", clipped(a.Principal)), zap.String("host", clipped(a.Host)),
		zap.Stringer("operation", a.Operation), zap.Stringer("type", a.ResourceType), zap.Stringer("pattern", a.ResourcePatternType),
		zap.String("name", clipped(a.ResourceName)),
	)}
}

func (x access) auditCluster(request kmsg.Request, response kmsg.Response) {
	switch r := request.(type) {
	case *kmsg.ElectLeadersRequest:
		for _, t := range response.(*kmsg.ElectLeadersResponse).Topics {
			for _, p := range t.Partitions {
				x.recordChange(p.ErrorCode, "leader elected", partitionField(t.Topic, p.Partition), zap.Bool("unclean", r.ElectionType != 0))
			}
		}
	case *kmsg.AlterPartitionAssignmentsRequest:
		replicas := map[kafka.TopicPartition][]int32{}
		for _, t := range r.Topics {
			for _, p := range t.Partitions {
				replicas[kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = p.Replicas
			}
		}
		for _, t := range response.(*kmsg.AlterPartitionAssignmentsResponse).Topics {
			for _, p := range t.Partitions {
				x.recordChange(p.ErrorCode, "partition reassigned", partitionField(t.Topic, p.Partition),
					zap.Int32s("replicas", replicas[kafka.TopicPartition{Topic: t.Topic, Partition: p.Partition}]))
			}
		}
	case *kmsg.AlterReplicaLogDirsRequest:
		for _, t := range response.(*kmsg.AlterReplicaLogDirsResponse).Topics {
			for _, p := range t.Partitions {
				x.recordChange(p.ErrorCode, "replica sent to a directory", partitionField(t.Topic, p.Partition))
			}
		}
	case *kmsg.UpdateFeaturesRequest:
		for _, update := range r.FeatureUpdates {
			if !r.ValidateOnly {
				x.recordChange(response.(*kmsg.UpdateFeaturesResponse).ErrorCode, "feature changed",
					zap.String("feature", clipped(update.Feature)), zap.Int16("level", update.MaxVersionLevel))
			}
		}
	case *kmsg.UnregisterBrokerRequest:
		x.recordChange(response.(*kmsg.UnregisterBrokerResponse).ErrorCode, "broker unregistered", zap.Int32("broker", r.BrokerID))
	case *kmsg.AddRaftVoterRequest:
		x.recordChange(response.(*kmsg.AddRaftVoterResponse).ErrorCode, "voter added", zap.Int32("voter", r.VoterID))
	case *kmsg.RemoveRaftVoterRequest:
		x.recordChange(response.(*kmsg.RemoveRaftVoterResponse).ErrorCode, "voter removed", zap.Int32("voter", r.VoterID))
	}
}

// auditMarkers records an admin client's markers, and not the many that coordinators send.
func (x access) auditMarkers(request *kmsg.WriteTxnMarkersRequest, response *kmsg.WriteTxnMarkersResponse) {
	if x.client.Listener == x.api.Config.InterBrokerListener && strings.HasPrefix(x.clientID, txnlink.MarkerClient) &&
		x.May(acl.ClusterAction, acl.Cluster()) {
		return
	}
	for i, marker := range response.Markers {
		event := "transaction aborted"
		if request.Markers[i].Committed {
			event = "transaction committed"
		}
		for _, t := range marker.Topics {
			for _, p := range t.Partitions {
				x.recordChange(p.ErrorCode, event, partitionField(t.Topic, p.Partition), zap.Int64("producer", marker.ProducerID))
			}
		}
	}
}
