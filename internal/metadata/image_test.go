package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func apply(t *testing.T, image *Image, records ...Record) *Image {
	t.Helper()
	next, err := image.Advance(Update{Entries: []Entry{{Index: image.Index() + 1, Data: Encode(records...)}}})
	if err != nil {
		t.Fatal(err)
	}
	return next
}

// restore takes an image through a snapshot, so that the result shares nothing with it.
func restore(t *testing.T, image *Image) *Image {
	t.Helper()
	snapshot := image.Snapshot()
	restored, err := Empty().Advance(Update{Snapshot: &snapshot})
	if err != nil {
		t.Fatal(err)
	}
	if again := restored.Snapshot(); again.Index != image.Index() || !bytes.Equal(again.Data, snapshot.Data) {
		t.Fatalf("the snapshot %x came back as %x", snapshot.Data, again.Data)
	}
	return restored
}

func TestSnapshotKeepsEverything(t *testing.T) {
	image := Empty()
	for _, stored := range append(storedRecords(), storedRecord{record: &SetConfig{Scope: ClusterScope, Key: "k", Value: "over"}}) {
		image = apply(t, image, stored.record)
		show := func(m *Image) string {
			return fmt.Sprint(m.Level(), m.Quorum(), m.NextProducerID(), m.Broker(1), m.Topic("t"), m.Load(1),
				m.ClusterConfigs(), m.ControllerConfigs(), m.BrokerConfigs(1), m.GroupConfigs().view(), m.Quotas().view(),
				m.Feature(GroupVersion), m.VoterAddresses().view(), m.ACLs().view()[kafka.UUID{1}], m.ScramCredentials().view()[ScramKey{"u", 2}])
		}
		if got, want := show(restore(t, image)), show(image); got != want {
			t.Errorf("after %T: restored %s, want %s", stored.record, got, want)
		}
	}
}

func TestRecordsThatDoNotFit(t *testing.T) {
	id, other := kafka.UUID{1}, kafka.UUID{2}
	image := apply(t, Empty(), &CreateTopic{ID: id, Name: "t"}, &ProducerIDs{Next: 5})
	before := image.Snapshot().Data
	for _, record := range []Record{
		&CreateTopic{ID: id, Name: "u"}, &CreateTopic{ID: other, Name: "t"}, &DeleteTopic{ID: other},
		&SetPartition{TopicID: other}, &SetPartition{TopicID: id, Index: 2}, &SetPartition{TopicID: id, Index: -1},
		&SetConfig{Scope: TopicScope, TopicID: other}, &SetConfig{Scope: 9},
		&ProducerIDs{Next: 4}, &UnregisterBroker{ID: 1}, &FormatLevel{},
	} {
		if _, err := image.Apply(2, &SetPartition{TopicID: id}, record); err == nil {
			t.Errorf("%T%+v was applied", record, record)
		}
	}
	if _, err := image.Apply(2, &FormatLevel{Level: MaxLevel + 1}); !errors.Is(err, ErrTooNew) {
		t.Errorf("a later level: got %v", err)
	}
	if !bytes.Equal(image.Snapshot().Data, before) {
		t.Error("a refused entry changed the image")
	}
}

func TestAdvanceNeitherSkipsNorGoesBack(t *testing.T) {
	image := apply(t, apply(t, Empty()))
	for name, update := range map[string]Update{
		"a repeat":          {Entries: []Entry{{Index: 2}}},
		"a gap":             {Entries: []Entry{{Index: 4}}},
		"an older snapshot": {Snapshot: &Entry{Index: 1}},
	} {
		if _, err := image.Advance(update); err == nil {
			t.Errorf("%s was taken", name)
		}
	}
	if next, err := image.Advance(Update{Snapshot: &Entry{Index: 7}, Entries: []Entry{{Index: 8}}}); err != nil || next.Index() != 8 {
		t.Errorf("a snapshot and its next entry: got %+v, %v", next, err)
	}
}

func TestMinISR(t *testing.T) {
	id := kafka.UUID{1}
	set := func(scope Scope, value string) Record {
		return &SetConfig{Scope: scope, TopicID: id, Key: MinISRKey, Value: value}
	}
	image := apply(t, Empty(), &CreateTopic{ID: id, Name: "t"})
	for _, step := range []struct {
		record Record
		want   int
	}{
		{&SetPartition{TopicID: id, State: Partition{Replicas: []int32{1, 2, 3, 4}}}, 1},
		{set(ControllerScope, "2"), 2},
		{set(ClusterScope, "3"), 3},
		{set(ControllerScope, "1"), 3},
		{set(TopicScope, " 9 "), 4},
		{&SetPartition{TopicID: id, State: Partition{Replicas: []int32{1, 2, 3, 4}, Adding: []int32{1, 2}, Removing: []int32{4}}}, 2},
	} {
		image = apply(t, image, step.record)
		if got := image.MinISR(image.Topic("t"), 0); got != step.want {
			t.Errorf("after %+v: got %d, want %d", step.record, got, step.want)
		}
	}
}

func TestCollidingTopic(t *testing.T) {
	image := apply(t, Empty(), &CreateTopic{ID: kafka.UUID{1}, Name: "a.b_c"})
	for name, want := range map[string]bool{"a_b.c": true, "a.b": false, "a.b_cd": false, "a-b-c": false} {
		if got := image.CollidingTopic(name) != nil; got != want {
			t.Errorf("%s collides: got %t", name, got)
		}
	}
	if apply(t, image, &DeleteTopic{ID: kafka.UUID{1}}).CollidingTopic("a_b.c") != nil {
		t.Error("a deleted topic collides")
	}
}

// topicModel is the plain map that an image must agree with.
type topicModel map[string]Topic

// change makes a random change to the model, and returns its record.
func (m topicModel) change(dice *rand.Rand) Record {
	name := fmt.Sprint("t.", dice.IntN(30))
	topic, exists := m[name]
	var record Record
	switch roll := dice.IntN(6); {
	case !exists:
		topic = Topic{Name: name}
		for i := range topic.ID {
			topic.ID[i] = byte(dice.Uint32())
		}
		record = &CreateTopic{ID: topic.ID, Name: name}
	case roll == 0:
		delete(m, name)
		return &DeleteTopic{ID: topic.ID}
	case roll == 1:
		topic.Configs = map[string]string{"k": fmt.Sprint(dice.IntN(2))}
		record = &SetConfig{Scope: TopicScope, TopicID: topic.ID, Key: "k", Value: topic.Configs["k"]}
	default:
		index, state := dice.IntN(len(topic.Partitions)+1), Partition{Replicas: []int32{dice.Int32N(2), 2}}
		topic.Partitions = slices.Concat(topic.Partitions[:index], []Partition{state}, topic.Partitions[min(index+1, len(topic.Partitions)):])
		record = &SetPartition{TopicID: topic.ID, Index: int32(index), State: state}
	}
	m[name] = topic
	return record
}

func (m topicModel) check(t *testing.T, image *Image) {
	t.Helper()
	var names []string
	var partitions, onZero int
	for topic := range image.Topics() {
		if !reflect.DeepEqual(*topic, m[topic.Name]) || image.Topic(topic.Name) != topic || image.TopicByID(topic.ID) != topic {
			t.Fatalf("at %d: got %+v, want %+v", image.Index(), topic, m[topic.Name])
		}
		names, partitions = append(names, topic.Name), partitions+len(topic.Partitions)
		for _, p := range topic.Partitions {
			onZero += int(1 - p.Replicas[0])
		}
	}
	got := fmt.Sprint(names, image.TopicCount(), image.PartitionCount(), image.Load(0), image.Load(2))
	want := fmt.Sprint(slices.Sorted(maps.Keys(m)), len(m), partitions, Load{Replicas: onZero, Preferred: onZero}, Load{Replicas: partitions})
	if got != want {
		t.Fatalf("at %d: names, counts and loads are %s, want %s", image.Index(), got, want)
	}
}

// checkChanges takes a copy of the model from one image to another by ChangedTopics alone.
func (m topicModel) checkChanges(t *testing.T, before, after *Image) {
	t.Helper()
	m = maps.Clone(m)
	for was, is := range ChangedTopics(before, after) {
		if was != nil {
			if !reflect.DeepEqual(*was, m[was.Name]) || reflect.DeepEqual(was, is) {
				t.Fatalf("%+v is given as changing to %+v", was, is)
			}
			delete(m, was.Name)
		}
		if is != nil {
			if _, taken := m[is.Name]; taken {
				t.Fatalf("%s is created before its namesake is deleted", is.Name)
			}
			m[is.Name] = *is
		}
	}
	m.check(t, after)
}

func TestImagesAgreeWithAModel(t *testing.T) {
	for seed := range uint64(10) {
		dice := rand.New(rand.NewPCG(seed, 0))
		images, models := []*Image{Empty()}, []topicModel{{}}
		for last := range 100 {
			model := maps.Clone(models[last])
			var records []Record
			for range dice.IntN(8) {
				records = append(records, model.change(dice))
			}
			images, models = append(images, apply(t, images[last], records...)), append(models, model)
		}
		// Checking afterwards shows that no image was changed by a later one.
		for i, image := range images {
			models[i].check(t, image)
			other := images[dice.IntN(len(images))]
			models[i].checkChanges(t, image, other)
			models[i].checkChanges(t, image, restore(t, other))
		}
	}
}

func TestTablesAreSharedUntilTheyChange(t *testing.T) {
	quota := SetQuota{Entity: QuotaEntity{IP: EntityPart{Kind: DefaultPart}}, Key: "k", Value: 1}
	first := apply(t, Empty(), &ACL{ID: kafka.UUID{1}}, &quota)
	second := apply(t, first, &ACL{ID: kafka.UUID{2}}, &ACL{ID: kafka.UUID{3}})
	if first.Quotas() != second.Quotas() || first.ACLs().Len() != 1 || second.ACLs().Len() != 3 {
		t.Errorf("adding two ACLs copied the quotas, or took %d ACLs to %d", first.ACLs().Len(), second.ACLs().Len())
	}
	third := apply(t, second, &SetQuota{Entity: quota.Entity, Key: "k", Remove: true})
	if kept, _ := second.Quotas().Get(quota.Entity); kept["k"] != 1 || third.Quotas().Len() != 0 {
		t.Errorf("a removal left %v in the older image and %d entities in the newer", kept, third.Quotas().Len())
	}
}
