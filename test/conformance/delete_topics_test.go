package conformance

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// deletion is a result of DeleteTopics without its message.
type deletion struct {
	Name *string
	ID   [16]byte
	Code code
}

func (c *client) tryDelete(topics ...kmsg.DeleteTopicsRequestTopic) []deletion {
	c.t.Helper()
	var results []deletion
	for _, result := range call(c, deleteTopicsVersion, &kmsg.DeleteTopicsRequest{Topics: topics, TimeoutMillis: patienceMs}).Topics {
		results = append(results, deletion{result.Topic, result.TopicID, code(result.ErrorCode)})
	}
	// Kafka shuffles them.
	slices.SortFunc(results, func(a, b deletion) int { return int(a.Code - b.Code) })
	return results
}

func TestDeleteTopicsAtEachVersion(t *testing.T) {
	eachVersion(t, oldestServed(t, 1), deleteTopicsVersion, func(t *testing.T, c *client, version int16) {
		doomed := c.createTopic(2)
		wantEqual(t, "result", only(t, call(c, version, deleteTopicsRequest(doomed.name)).Topics),
			kmsg.DeleteTopicsResponseTopic{Topic: &doomed.name, TopicID: since(6, version, doomed.id, [16]byte{})})
		c.awaitNoTopic(doomed.name)
		wantCode(t, "delete again", only(t, call(c, version, deleteTopicsRequest(doomed.name)).Topics).ErrorCode, unknownTopicOrPartition)
	})
}

func TestDeleteTopicsByID(t *testing.T) {
	c := connect(t)
	doomed, missing := c.createTopic(1), missingTopic()
	wantEqual(t, "results", c.tryDelete([]kmsg.DeleteTopicsRequestTopic{{TopicID: missing.id}, {TopicID: doomed.id}, {Topic: &missing.name}}...), []deletion{
		{&doomed.name, doomed.id, none},
		{Name: &missing.name, Code: unknownTopicOrPartition},
		{ID: missing.id, Code: unknownTopicID},
	})
	c.awaitNoTopic(doomed.name)
}

func TestDeleteTopicsRefusesAnUnclearRequest(t *testing.T) {
	c := connect(t)
	kept := c.createTopic(1)
	byName, byID := kmsg.DeleteTopicsRequestTopic{Topic: &kept.name}, kmsg.DeleteTopicsRequestTopic{TopicID: kept.id}
	wantEqual(t, "neither", c.tryDelete(kmsg.DeleteTopicsRequestTopic{}), []deletion{{Code: invalidRequest}})
	wantEqual(t, "both", c.tryDelete(kmsg.DeleteTopicsRequestTopic{Topic: &kept.name, TopicID: kept.id}), []deletion{{&kept.name, kept.id, invalidRequest}})
	wantEqual(t, "the name twice", c.tryDelete(byName, byName), []deletion{{Name: &kept.name, Code: invalidRequest}})
	wantEqual(t, "the id twice", c.tryDelete(byID, byID), []deletion{{ID: kept.id, Code: invalidRequest}})
	wantEqual(t, "the name and the id", c.tryDelete(byName, byID), []deletion{{&kept.name, kept.id, invalidRequest}})
	c.produce(kept, 0, batchOf("still here"))
}

func TestDeleteTopicsRefusesARepeatedNameOnce(t *testing.T) {
	c := connect(t)
	kept, doomed := c.createTopic(1), c.createTopic(1)
	names := append(slices.Repeat([]string{kept.name}, 20), doomed.name)
	wantEqual(t, "results", c.tryDelete(deleteTopicsRequest(names...).Topics...), []deletion{{&doomed.name, doomed.id, none}, {Name: &kept.name, Code: invalidRequest}})
}

func TestDeleteTopicsFindsNoTopicUnderAnIllegalName(t *testing.T) {
	c := connect(t)
	for _, name := range append(illegalTopicNames(), "__cluster_metadata") {
		wantEqual(t, "result", c.tryDelete(kmsg.DeleteTopicsRequestTopic{Topic: &name}), []deletion{{Name: &name, Code: unknownTopicOrPartition}})
	}
}

func TestDeleteTopicsFreesACollidingName(t *testing.T) {
	c, prefix := connect(t), uniqueName()
	c.deleteTopic(c.createNamedTopic(prefix+".a", 1).name)
	c.createNamedTopic(prefix+"_a", 1)
}

func TestRecreatedTopicIsNew(t *testing.T) {
	c := connect(t)
	old := c.createTopic(2, "retention.ms=86400000")
	idempotent := batchOf("first")
	idempotent.ProducerID, idempotent.ProducerEpoch, idempotent.BaseSequence = 4242, 0, 0
	c.produce(old, 0, batchOf("old"), idempotent)
	c.deleteTopic(old.name)

	fresh := c.createNamedTopic(old.name, 1)
	if fresh.id == old.id {
		t.Error("the id is the old one")
	}
	wantEqual(t, "settings", ownSettings(c.describeSettings(topicResource(fresh.name))), map[string]string{})
	// With the old producer state this would pass for a retry, at offset 1.
	wantEqual(t, "first offset", c.produce(fresh, 0, idempotent), 0)
	wantEqual(t, "records", values(c.readLog(fresh, 0)), []string{"first"})

	wantCode(t, "produce to the old id", c.tryProduce(old, batchOf("lost").Bytes()).ErrorCode, unknownTopicID)
	wantCode(t, "fetch from the old id", c.fetchOne(fetchVersion, fetchRequest(from(old, 0, 0))).ErrorCode, unknownTopicID)
	described := call(c, metadataVersion, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: old.id}}})
	wantCode(t, "metadata of the old id", only(t, described.Topics).ErrorCode, unknownTopicID)
	wantEqual(t, "delete the old id", c.tryDelete(kmsg.DeleteTopicsRequestTopic{TopicID: old.id}), []deletion{{ID: old.id, Code: unknownTopicID}})
}
