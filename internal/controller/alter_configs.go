package controller

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// alteration is what either of the two requests asks of one resource.
type alteration struct {
	kind    kmsg.ConfigResourceType
	name    string
	changes []config.Change
	// replaces is set if the keys that changes leaves out are to be deleted.
	replaces bool
}

func (c *Controller) alterConfigs(d *draft, r *kmsg.AlterConfigsRequest) kmsg.Response {
	asked := make([]alteration, len(r.Resources))
	for i, resource := range r.Resources {
		asked[i] = alteration{kind: resource.ResourceType, name: resource.ResourceName, replaces: true}
		for _, setting := range resource.Configs {
			asked[i].changes = append(asked[i].changes, config.Change{Key: setting.Name, Value: setting.Value})
		}
	}
	d.trial = r.ValidateOnly
	return answerAlterConfigs(r, c.alter(d, asked))
}

func (c *Controller) incrementalAlterConfigs(d *draft, r *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	asked := make([]alteration, len(r.Resources))
	for i, resource := range r.Resources {
		asked[i] = alteration{kind: resource.ResourceType, name: resource.ResourceName}
		for _, setting := range resource.Configs {
			change := config.Change{Key: setting.Name, Operation: config.Operation(setting.Op), Value: setting.Value}
			asked[i].changes = append(asked[i].changes, change)
		}
	}
	d.trial = r.ValidateOnly
	return answerIncrementalAlterConfigs(r, c.alter(d, asked))
}

// RefuseAlterConfigs answers every resource of a request with err.
func RefuseAlterConfigs(r *kmsg.AlterConfigsRequest, err error) *kmsg.AlterConfigsResponse {
	return answerAlterConfigs(r, slices.Repeat([]error{err}, len(r.Resources)))
}

// RefuseIncrementalAlterConfigs answers every resource of a request with err.
func RefuseIncrementalAlterConfigs(r *kmsg.IncrementalAlterConfigsRequest, err error) *kmsg.IncrementalAlterConfigsResponse {
	return answerIncrementalAlterConfigs(r, slices.Repeat([]error{err}, len(r.Resources)))
}

func answerAlterConfigs(r *kmsg.AlterConfigsRequest, verdicts []error) *kmsg.AlterConfigsResponse {
	response := &kmsg.AlterConfigsResponse{Version: r.Version}
	for i, err := range verdicts {
		response.Resources = append(response.Resources, kmsg.AlterConfigsResponseResource{
			ResourceType: r.Resources[i].ResourceType, ResourceName: r.Resources[i].ResourceName,
			ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err),
		})
	}
	return response
}

func answerIncrementalAlterConfigs(r *kmsg.IncrementalAlterConfigsRequest, verdicts []error) *kmsg.IncrementalAlterConfigsResponse {
	response := &kmsg.IncrementalAlterConfigsResponse{Version: r.Version}
	for i, err := range verdicts {
		response.Resources = append(response.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: r.Resources[i].ResourceType, ResourceName: r.Resources[i].ResourceName,
			ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err),
		})
	}
	return response
}

// alter gives a verdict on each alteration, and carries out the good ones.
func (c *Controller) alter(d *draft, asked []alteration) (verdicts []error) {
	if err := checkAlterations(d.image, asked); err != nil {
		return slices.Repeat([]error{err}, len(asked))
	}
	mentions := make(map[resourceID]int, len(asked))
	for _, a := range asked {
		mentions[a.id()]++
	}
	verdicts = make([]error, len(asked))
	var records []metadata.Record
	for i, a := range asked {
		if mentions[a.id()] > 1 {
			verdicts[i] = kafka.InvalidRequest.Errorf("The request names this resource more than once.")
			continue
		}
		var more []metadata.Record
		if more, verdicts[i] = a.decide(d.image, c.settings.GroupBounds); verdicts[i] == nil {
			verdicts[i] = c.raiseLevel(d, metadata.LevelOf(more...))
		}
		if verdicts[i] == nil {
			records = append(records, more...)
		}
	}
	if len(records) > 0 && !d.trial {
		d.setConfigs(records...)
		d.changePartitions(c.settle)
	}
	return verdicts
}

type resourceID struct {
	kind kmsg.ConfigResourceType
	name string
}

// id is the same for each way to spell a broker's id.
func (a alteration) id() resourceID {
	if id, ok := a.brokerID(); ok {
		return resourceID{a.kind, strconv.Itoa(int(id))}
	}
	return resourceID{a.kind, a.name}
}

func (a alteration) brokerID() (int32, bool) {
	if a.kind != kmsg.ConfigResourceTypeBroker {
		return 0, false
	}
	id, err := strconv.ParseInt(a.name, 10, 32)
	return int32(id), err == nil
}

// stored gives the settings that clients have put on the resource, if it exists.
func (a alteration) stored(image *metadata.Image) map[string]string {
	if id, ok := a.brokerID(); ok {
		return image.BrokerConfigs(id)
	}
	if a.kind == kmsg.ConfigResourceTypeBroker && a.name == "" {
		return image.OperatorConfigs()
	}
	if topic := image.Topic(a.name); topic != nil && a.kind == kmsg.ConfigResourceTypeTopic {
		return topic.Configs
	}
	if own, found := image.GroupConfigs().Get(a.name); found && a.kind == kmsg.ConfigResourceTypeGroupConfig {
		return own
	}
	return nil
}

func (a alteration) decide(image *metadata.Image, bounds config.GroupBounds) ([]metadata.Record, error) {
	stored := a.stored(image)
	kept := stored
	if a.replaces {
		kept = nil
	}
	var place metadata.SetConfig
	var next map[string]string
	var err error
	switch {
	case a.kind == kmsg.ConfigResourceTypeTopic:
		place, next, err = a.onTopic(image, kept)
	case a.kind == kmsg.ConfigResourceTypeBroker && a.name == "":
		place, next, err = a.onCluster(kept)
	case a.kind == kmsg.ConfigResourceTypeBroker:
		place, next, err = a.onBroker(image, kept)
	case a.kind == kmsg.ConfigResourceTypeGroupConfig && (a.name == "" || len(a.name) > math.MaxInt16):
		err = kafka.InvalidRequest.Errorf("Name a group, in at most %d bytes.", math.MaxInt16)
	case a.kind == kmsg.ConfigResourceTypeGroupConfig:
		place = metadata.SetConfig{Scope: metadata.GroupScope, Group: a.name}
		next, err = config.AlterGroup(kept, a.changes, bounds)
	case a.kind == kmsg.ConfigResourceTypeBrokerLogger:
		err = kafka.InvalidRequest.Errorf("Only IncrementalAlterConfigs changes a log level.")
	default:
		err = kafka.InvalidRequest.Errorf("Only topics, brokers and groups have settings in Tidemark, and resource type %d is none of them.", int8(a.kind))
	}
	if err != nil {
		return nil, err
	}
	return configRecords(place, stored, next), nil
}

// onTopic checks in Kafka's order: the name, the settings, and then that the topic exists.
func (a alteration) onTopic(image *metadata.Image, kept map[string]string) (place metadata.SetConfig, next map[string]string, err error) {
	if a.name == "" {
		return place, nil, kafka.InvalidRequest.Errorf("Name a topic. The defaults of all topics belong to the broker with an empty name.")
	}
	if err := kafka.CheckTopicName(a.name); err != nil {
		return place, nil, err
	}
	if next, err = config.AlterTopic(kept, a.changes); err != nil {
		return place, nil, err
	}
	topic := image.Topic(a.name)
	if topic == nil {
		return place, nil, kafka.UnknownTopicOrPartition.Errorf("No topic is named %q.", a.name)
	}
	return metadata.SetConfig{Scope: metadata.TopicScope, TopicID: topic.ID}, next, nil
}

// onCluster never drops the minimum ISR, so that replacing the other defaults
// cannot weaken it by omission.
func (a alteration) onCluster(kept map[string]string) (place metadata.SetConfig, next map[string]string, err error) {
	next, err = config.AlterBroker(kept, a.changes)
	if _, set := next[metadata.MinISRKey]; err == nil && !set && (a.replaces || a.names(metadata.MinISRKey)) {
		err = kafka.InvalidConfig.Errorf("The cluster's %s cannot be removed; give it a value.", metadata.MinISRKey)
	}
	return metadata.SetConfig{Scope: metadata.ClusterScope}, next, err
}

// onBroker refuses the settings that the controller obeys, which all replicas must share.
func (a alteration) onBroker(image *metadata.Image, kept map[string]string) (place metadata.SetConfig, next map[string]string, err error) {
	id, ok := a.brokerID()
	if !ok || image.Broker(id) == nil {
		return place, nil, kafka.InvalidRequest.Errorf("%q is not the id of a registered broker. An empty name stands for all brokers.", a.name)
	}
	if next, err = config.AlterBroker(kept, a.changes); err != nil {
		return place, nil, err
	}
	for _, key := range [...]string{metadata.MinISRKey, metadata.UncleanElectionsKey} {
		_, was := kept[key]
		_, is := next[key]
		// Kafka refuses even to delete a minimum that is not there.
		if a.names(key) && (is || !was && key == metadata.MinISRKey) {
			return place, nil, kafka.InvalidConfig.Errorf("%s cannot differ between brokers; set it on a topic, or as the default of all brokers.", key)
		}
	}
	return metadata.SetConfig{Scope: metadata.BrokerScope, BrokerID: id}, next, nil
}

func (a alteration) names(key string) bool {
	return slices.ContainsFunc(a.changes, func(change config.Change) bool { return change.Key == key })
}

// configRecords turns before into after, in the scope that place names.
func configRecords(place metadata.SetConfig, before, after map[string]string) (records []metadata.Record) {
	add := func(key, value string, remove bool) {
		record := place
		record.Key, record.Value, record.Remove = key, value, remove
		records = append(records, &record)
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, kept := after[key]; !kept {
			add(key, "", true)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if old, was := before[key]; !was || old != after[key] {
			add(key, after[key], false)
		}
	}
	return records
}
