package controller

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// RefuseCreateTopics answers every topic of a request with err.
func RefuseCreateTopics(r *kmsg.CreateTopicsRequest, err error) *kmsg.CreateTopicsResponse {
	response := &kmsg.CreateTopicsResponse{Version: r.Version}
	code, message := kafka.WireCode(err), kafka.WireMessage(err)
	for _, t := range r.Topics {
		result := kmsg.NewCreateTopicsResponseTopic()
		result.Topic, result.ErrorCode, result.ErrorMessage = t.Topic, code, message
		response.Topics = append(response.Topics, result)
	}
	return response
}

// createTopics lists only the settings that each topic has of its own. The
// broker that was asked knows the other layers.
func (c *Controller) createTopics(d *draft, r *kmsg.CreateTopicsRequest) kmsg.Response {
	var partitions int64
	for _, t := range r.Topics {
		partitions += int64(max(c.partitionsOf(t), 0))
	}
	if err := checkSize(len(r.Topics), partitions); err != nil {
		return RefuseCreateTopics(r, err)
	}
	d.trial = r.ValidateOnly
	response := kmsg.NewPtrCreateTopicsResponse()
	name := func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic }
	eachOnce(r.Topics, name, func(t kmsg.CreateTopicsRequestTopic, err error) {
		result := kmsg.NewCreateTopicsResponseTopic()
		if err == nil {
			err = c.createTopic(d, t, &result)
		}
		result.Topic, result.ErrorCode, result.ErrorMessage = t.Topic, kafka.WireCode(err), kafka.WireMessage(err)
		response.Topics = append(response.Topics, result)
	})
	return response
}

func (c *Controller) partitionsOf(t kmsg.CreateTopicsRequestTopic) int32 {
	switch {
	case len(t.ReplicaAssignment) > 0:
		return int32(len(t.ReplicaAssignment))
	case t.NumPartitions == -1:
		return c.settings.NumPartitions
	}
	return t.NumPartitions
}

// createTopic checks in Kafka's order, so a topic with two faults gets the same error.
func (c *Controller) createTopic(d *draft, t kmsg.CreateTopicsRequestTopic, result *kmsg.CreateTopicsResponseTopic) error {
	if err := checkNewName(d.image, t.Topic); err != nil {
		return err
	}
	configs, err := topicConfigs(t.Configs)
	if err != nil {
		return err
	}
	assignment, err := c.assignmentOf(d.image, t)
	// Full brokers must not keep groups and transactions from working.
	if err == nil && !kafka.IsInternalTopic(t.Topic) {
		err = c.checkRoom(d.image, nil, assignment...)
	}
	if err != nil {
		return err
	}
	id, err := kafka.NewUUID(c.random)
	if err != nil {
		return err
	}
	records := []metadata.Record{&metadata.CreateTopic{ID: id, Name: t.Topic}}
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		records = append(records, &metadata.SetConfig{Scope: metadata.TopicScope, TopicID: id, Key: key, Value: configs[key]})
		result.Configs = append(result.Configs, kmsg.CreateTopicsResponseTopicConfig{
			Name: key, Value: new(configs[key]), Source: int8(kmsg.ConfigSourceDynamicTopicConfig),
		})
	}
	d.add(append(records, newPartitions(d.image, id, 0, assignment)...)...)
	result.TopicID, result.NumPartitions, result.ReplicationFactor = id, int32(len(assignment)), int16(len(assignment[0]))
	return nil
}

func checkNewName(image *metadata.Image, name string) error {
	if name == kafka.MetadataTopic {
		return kafka.InvalidRequest.Errorf("The name %q is reserved.", name)
	}
	if err := kafka.CheckTopicName(name); err != nil {
		return err
	}
	if image.Topic(name) != nil {
		return kafka.TopicAlreadyExists.Errorf("Topic '%s' already exists.", name)
	}
	if other := image.CollidingTopic(name); other != nil {
		return kafka.InvalidTopic.Errorf("Topic %q would collide with %q, because metric names treat '.' and '_' alike.", name, other.Name)
	}
	return nil
}

// topicConfigs takes the last value of a repeated key, but a null anywhere is a fault.
func topicConfigs(requested []kmsg.CreateTopicsRequestTopicConfig) (map[string]string, error) {
	settings := make(map[string]*string, len(requested))
	for _, setting := range requested {
		if earlier, repeated := settings[setting.Name]; !repeated || earlier != nil {
			settings[setting.Name] = setting.Value
		}
	}
	return config.ValidateTopic(settings)
}

func (c *Controller) assignmentOf(image *metadata.Image, t kmsg.CreateTopicsRequestTopic) ([][]int32, error) {
	if len(t.ReplicaAssignment) > 0 {
		return explicitAssignment(image, t)
	}
	count, factor := c.partitionsOf(t), t.ReplicationFactor
	if factor == -1 {
		factor = c.settings.ReplicationFactor
	}
	switch {
	case factor < 1:
		return nil, kafka.InvalidReplicationFactor.Errorf("The replication factor is %d; give 1 or more, or -1 for the default.", factor)
	case count < 1:
		return nil, kafka.InvalidPartitions.Errorf("The partition count is %d; give 1 or more, or -1 for the default.", count)
	}
	return c.place(image, nil, count, int(factor))
}

func explicitAssignment(image *metadata.Image, t kmsg.CreateTopicsRequestTopic) ([][]int32, error) {
	if t.NumPartitions != -1 || t.ReplicationFactor != -1 {
		return nil, kafka.InvalidRequest.Errorf("With an assignment, the partition count and the replication factor must both be -1.")
	}
	count := len(t.ReplicaAssignment)
	assignment, seen := make([][]int32, count), make([]bool, count)
	for _, a := range t.ReplicaAssignment {
		if a.Partition < 0 || int(a.Partition) >= count || seen[a.Partition] {
			return nil, kafka.InvalidReplicaAssignment.Errorf("The assignment must list partitions 0 to %d once each; partition %d breaks that.", count-1, a.Partition)
		}
		assignment[a.Partition], seen[a.Partition] = a.Replicas, true
	}
	return assignment, checkAssignment(image, assignment, len(assignment[0]))
}
