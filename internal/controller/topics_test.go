package controller

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// topicAdmin is a controller with three live brokers and a topic "orders" of one partition.
func topicAdmin(t *testing.T, orders metadata.Partition) *Controller {
	t.Helper()
	settings := Settings{NumPartitions: 4, ReplicationFactor: 2, MinInsyncReplicas: 1, DeleteTopics: true}
	image, err := Found(settings, metadata.Quorum{ClusterID: "test"})
	if err != nil {
		t.Fatal(err)
	}
	id := kafka.UUID{1}
	image, err = image.Apply(image.Index()+1, &metadata.Broker{ID: 1}, &metadata.Broker{ID: 2}, &metadata.Broker{ID: 3},
		&metadata.CreateTopic{ID: id, Name: "orders"}, &metadata.SetPartition{TopicID: id, State: orders})
	if err != nil {
		t.Fatal(err)
	}
	c, _, err := Activate(settings, image, rand.NewChaCha8([32]byte{}))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func onTwoBrokers() metadata.Partition {
	return metadata.Partition{Replicas: []int32{1, 2}, ISR: []int32{1, 2}, Leader: 1}
}

// topicVerdicts handles a request about topics, and gives each one's code and whether anything changed.
func topicVerdicts(t *testing.T, c *Controller, request kmsg.Request) (codes []kafka.ErrorCode, changed bool) {
	t.Helper()
	response, entry, err := c.Handle(request)
	if err != nil {
		t.Fatal(err)
	}
	switch r := response.(type) {
	case *kmsg.CreateTopicsResponse:
		for _, topic := range r.Topics {
			codes = append(codes, kafka.ErrorCode(topic.ErrorCode))
		}
	case *kmsg.CreatePartitionsResponse:
		for _, topic := range r.Topics {
			codes = append(codes, kafka.ErrorCode(topic.ErrorCode))
		}
	case *kmsg.DeleteTopicsResponse:
		for _, topic := range r.Topics {
			codes = append(codes, kafka.ErrorCode(topic.ErrorCode))
		}
	}
	return codes, entry != nil
}

func TestARequestWithTooManyTopicsIsRefusedWhole(t *testing.T) {
	create, grow, remove := &kmsg.CreateTopicsRequest{}, &kmsg.CreatePartitionsRequest{}, &kmsg.DeleteTopicsRequest{}
	names := []string{"orders"}
	for i := range maxPerRequest {
		names = append(names, fmt.Sprint("topic-", i))
	}
	for _, name := range names {
		create.Topics = append(create.Topics, kmsg.CreateTopicsRequestTopic{Topic: name})
		grow.Topics = append(grow.Topics, kmsg.CreatePartitionsRequestTopic{Topic: name, Count: 2})
	}
	remove.TopicNames = names
	for _, request := range []kmsg.Request{create, grow, remove} {
		codes, changed := topicVerdicts(t, topicAdmin(t, onTwoBrokers()), request)
		if changed || !slices.Equal(codes, slices.Repeat([]kafka.ErrorCode{kafka.PolicyViolation}, len(names))) {
			t.Errorf("%T: changed %t, with %d codes: %v", request, changed, len(codes), slices.Compact(codes))
		}
	}
}

func TestTopicRequestsOnSeveralBrokers(t *testing.T) {
	type assigned = kmsg.CreateTopicsRequestTopicReplicaAssignment
	create := func(count int32, factor int16, assignment ...assigned) kmsg.Request {
		return &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{
			{Topic: "new", NumPartitions: count, ReplicationFactor: factor, ReplicaAssignment: assignment},
		}}
	}
	on := func(partition int32, replicas ...int32) assigned {
		return assigned{Partition: partition, Replicas: replicas}
	}
	growOnto := func(replicas ...int32) kmsg.Request {
		return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{
			{Topic: "orders", Count: 2, Assignment: []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: replicas}}},
		}}
	}
	for name, test := range map[string]struct {
		request kmsg.Request
		want    kafka.ErrorCode
	}{
		"a replica on each broker":   {create(1, 3), kafka.None},
		"one replica more":           {create(1, 4), kafka.InvalidReplicationFactor},
		"an even assignment":         {create(-1, -1, on(1, 3, 1), on(0, 2, 3)), kafka.None},
		"an uneven assignment":       {create(-1, -1, on(0, 1, 2), on(1, 3)), kafka.InvalidReplicaAssignment},
		"a partition assigned twice": {create(-1, -1, on(0, 1), on(0, 2)), kafka.InvalidReplicaAssignment},
		"growth with equal replicas": {growOnto(3, 1), kafka.None},
		"growth with fewer replicas": {growOnto(3), kafka.InvalidReplicaAssignment},
	} {
		codes, changed := topicVerdicts(t, topicAdmin(t, onTwoBrokers()), test.request)
		if !slices.Equal(codes, []kafka.ErrorCode{test.want}) || changed != (test.want == kafka.None) {
			t.Errorf("%s: got %v and changed %t, want %v", name, codes, changed, test.want)
		}
	}
}

func TestANewTopicTakesTheControllersDefaults(t *testing.T) {
	c := topicAdmin(t, onTwoBrokers())
	topicVerdicts(t, c, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "new", NumPartitions: -1, ReplicationFactor: -1}}})
	if got := c.Image().Topic("new").Partitions; len(got) != 4 || len(got[3].Replicas) != 2 {
		t.Errorf("got %+v, want 4 partitions of 2 replicas", got)
	}
}

func TestPartitionsAddedDuringAReassignmentGetItsTargetFactor(t *testing.T) {
	c := topicAdmin(t, metadata.Partition{Replicas: []int32{2, 3, 1}, ISR: []int32{1, 2}, Adding: []int32{3}, Removing: []int32{1}, Leader: 1})
	topicVerdicts(t, c, &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "orders", Count: 2}}})
	if got := c.Image().Topic("orders").Partitions; len(got) != 2 || len(got[1].Replicas) != 2 {
		t.Errorf("got %+v, want a second partition of 2 replicas", got)
	}
}
