package devcluster

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// failable lists the requests that a fault can answer with an error.
func failable() []kmsg.Key {
	return []kmsg.Key{
		kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.Metadata, kmsg.OffsetForLeaderEpoch,
		kmsg.FindCoordinator, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.ConsumerGroupHeartbeat,
		kmsg.OffsetCommit, kmsg.OffsetFetch, kmsg.OffsetDelete,
		kmsg.ListGroups, kmsg.DescribeGroups, kmsg.ConsumerGroupDescribe, kmsg.DeleteGroups,
		kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn,
		kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.DeleteRecords,
		kmsg.DescribeCluster, kmsg.DescribeConfigs, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs,
	}
}

// canFail is false for a request whose answer has no place for an error.
func canFail(request kmsg.Request) bool {
	switch r := request.(type) {
	case *kmsg.FetchRequest:
		return len(r.Topics) > 0
	case *kmsg.MetadataRequest:
		return len(r.Topics) > 0 || r.Topics == nil || r.Version == 0
	}
	return true
}

func failTopics(response *kmsg.MetadataResponse, code kafka.ErrorCode) {
	for i := range response.Topics {
		response.Topics[i].ErrorCode, response.Topics[i].Partitions = int16(code), nil
	}
}

// refuse answers a request, and all that it names, with an error. Kafka's
// answers have the shape of their requests, so one walk serves every kind.
func refuse(request kmsg.Request, code kafka.ErrorCode) kmsg.Response {
	response := request.ResponseKind()
	mirror(reflect.ValueOf(response).Elem(), reflect.ValueOf(request).Elem(), code)
	response.SetVersion(request.GetVersion())
	if fetch, ok := response.(*kmsg.FetchResponse); ok {
		fetch.ErrorCode = 0 // at the top it would be about the session
	}
	return response
}

// mirror fills one struct of an answer from its counterpart in the request,
// which is a struct too, or just a name or a number.
func mirror(answer, asked reflect.Value, code kafka.ErrorCode) {
	answer.Addr().Interface().(interface{ Default() }).Default()
	for info, field := range answer.Fields() {
		switch name := info.Name; {
		case name == "ErrorCode":
			field.SetInt(int64(code))
		case name == "RecordBatches":
			field.SetBytes([]byte{}) // some clients cannot read null here
		case isIdentity(name):
			copyIdentity(field, asked, name)
		case isUnknownAfterError(name):
			field.SetInt(-1)
		case field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Struct && asked.Kind() == reflect.Struct:
			items := listFor(asked, name)
			for i := 0; items.IsValid() && i < items.Len(); i++ {
				field.Set(reflect.Append(field, reflect.Zero(field.Type().Elem())))
				mirror(field.Index(i), items.Index(i), code)
			}
		}
	}
}

func isIdentity(field string) bool {
	return slices.Contains([]string{
		"Topic", "TopicID", "Partition", "Group", "Key", "MemberID", "InstanceID", "ResourceType", "ResourceName", "TransactionalID",
	}, field)
}

// isUnknownAfterError names the fields in which 0 would be a claim.
func isUnknownAfterError(field string) bool {
	return slices.Contains([]string{"BaseOffset", "HighWatermark", "LowWatermark", "Offset", "EndOffset", "NodeID", "Port", "ProducerID", "ProducerEpoch"}, field)
}

func copyIdentity(field, asked reflect.Value, name string) {
	if asked.Kind() == reflect.Struct {
		asked = asked.FieldByName(name)
	}
	switch {
	case !asked.IsValid():
	case asked.Type() == field.Type():
		field.Set(asked)
	case reflect.PointerTo(asked.Type()) == field.Type():
		field.Set(asked.Addr())
	}
}

// listFor finds the list in a request that a list in its answer stands for.
func listFor(asked reflect.Value, name string) reflect.Value {
	otherName := map[string]string{"Coordinators": "CoordinatorKeys", "Topics": "TopicNames"}[name]
	for _, name := range []string{name, otherName} {
		if list := asked.FieldByName(name); list.Kind() == reflect.Slice && list.Len() > 0 {
			return list
		}
	}
	return reflect.Value{}
}
