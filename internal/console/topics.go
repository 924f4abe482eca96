package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/admin"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// topicRow sums up a topic. The page gets a rate from how Written grows.
type topicRow struct {
	Name     string `json:"name"`
	Internal bool   `json:"internal"`
	Replicas int    `json:"replicas"`
	health
	// These are -1 while any partition's part is unknown.
	Written int64 `json:"written"`
	Records int64 `json:"records"`
	Bytes   int64 `json:"bytes"`
}

type topicsView struct {
	Topics  page[topicRow] `json:"topics"`
	Unknown []string       `json:"unknown"`
}

type topicView struct {
	Topic    topicRow      `json:"topic"`
	Pictures page[picture] `json:"pictures"`
	Unknown  []string      `json:"unknown"`
}

// picture is what is drawn of a partition. An offset that is not known is -1.
type picture struct {
	Partition     int32        `json:"partition"`
	Leader        int32        `json:"leader"`
	MinISR        int          `json:"minISR"`
	Start         int64        `json:"start"`
	LastStable    int64        `json:"lastStable"`
	HighWatermark int64        `json:"highWatermark"`
	Bytes         int64        `json:"bytes"`
	Replicas      []replicaBar `json:"replicas"`
	Groups        []position   `json:"groups"`
}

type replicaBar struct {
	Broker int32 `json:"broker"`
	InSync bool  `json:"inSync"`
	End    int64 `json:"end"`
}

type position struct {
	Group  string `json:"group"`
	Offset int64  `json:"offset"`
	Lag    int64  `json:"lag"`
}

// states are partitions in order.
type states []admin.PartitionState

// statesOf gives none for no topics, where the client would give all.
func (v visit) statesOf(ctx context.Context, topics ...string) (_ states, unknown []string, _ error) {
	if len(topics) == 0 {
		return nil, nil, nil
	}
	slices.Sort(topics)
	return v.client.PartitionStates(ctx, slices.Compact(topics)...)
}

// find is nil for a partition that has gone, or that the visitor may not see.
func (all states) find(topic string, partition int32) *admin.PartitionState {
	if place, found := slices.BinarySearchFunc(all, admin.TopicPartition{Topic: topic, Partition: partition}, admin.PartitionState.Compare); found {
		return &all[place]
	}
	return nil
}

// lagOf counts the records that are left to read, or gives -1.
func lagOf(s *admin.PartitionState, committed int64) int64 {
	if s == nil || s.HighWatermark == admin.NoOffset {
		return -1
	}
	return max(s.HighWatermark-max(committed, s.Start), 0)
}

func (all states) summarize(topic admin.Topic) topicRow {
	row, known := topicRow{Name: topic.Name, Internal: topic.Internal}, true
	for _, p := range topic.Partitions {
		row.count(p)
		row.Replicas = max(row.Replicas, len(p.Replicas))
		if s := all.find(topic.Name, p.Index); s == nil || s.HighWatermark == admin.NoOffset {
			known = false
		} else {
			row.Written, row.Records, row.Bytes = row.Written+s.HighWatermark, row.Records+s.HighWatermark-s.Start, row.Bytes+s.Bytes
		}
	}
	if !known {
		row.Written, row.Records, row.Bytes = -1, -1, -1
	}
	return row
}

func (v visit) topics(ctx context.Context) (any, error) {
	topics, err := v.client.Topics(ctx)
	if err != nil {
		return nil, err
	}
	topics = matching(v, topics, func(t admin.Topic) string { return t.Name })
	internal := slices.DeleteFunc(slices.Clone(topics), func(t admin.Topic) bool { return !t.Internal })
	wanted := pageOf(v, append(slices.DeleteFunc(topics, func(t admin.Topic) bool { return t.Internal }), internal...), rowsPerPage)
	all, unknown, err := v.statesOf(ctx, shown(wanted, func(t admin.Topic) string { return t.Name }).Items...)
	return topicsView{shown(wanted, all.summarize), unknown}, err
}

func (v visit) topicNamed(ctx context.Context, name string) (admin.Topic, error) {
	if name == "" || len(name) > kafka.MaxTopicNameLength {
		return admin.Topic{}, failf(http.StatusBadRequest, "a topic's name has 1 to %d characters", kafka.MaxTopicNameLength)
	}
	return v.client.Topic(ctx, name)
}

func (v visit) topic(ctx context.Context) (any, error) {
	topic, err := v.topicNamed(ctx, v.parameter("name"))
	only, mistake := v.number("partition")
	if err = cmp.Or(mistake, err); err != nil {
		return nil, err
	}
	// Commits are read first, so that none is drawn beyond its log's end.
	readers, gaps := v.readersOf(ctx, topic.Name)
	all, unknown, err := v.statesOf(ctx, topic.Name)
	if err != nil {
		return nil, err
	}
	view := topicView{Topic: all.summarize(topic), Unknown: append(unknown, gaps...)}
	all = slices.DeleteFunc(all, func(s admin.PartitionState) bool { return only >= 0 && int64(s.Partition) != only })
	view.Pictures = shown(pageOf(v, all, picturesPerPage), func(s admin.PartitionState) picture { return draw(&s, readers) })
	return view, nil
}

func draw(s *admin.PartitionState, readers []reader) picture {
	p := picture{
		Partition: s.Partition, Leader: s.Leader, MinISR: s.MinISR, Bytes: s.Bytes,
		Start: s.Start, LastStable: s.LastStable, HighWatermark: s.HighWatermark, Groups: []position{},
	}
	for i, id := range s.Replicas {
		p.Replicas = append(p.Replicas, replicaBar{id, slices.Contains(s.ISR, id), s.Ends[i]})
	}
	slices.SortFunc(p.Replicas, func(a, b replicaBar) int { return cmp.Compare(a.Broker, b.Broker) })
	for _, r := range readers {
		if commit, found := r.commits[s.Partition]; found && commit.Err == nil && commit.At >= 0 {
			p.Groups = append(p.Groups, position{r.group, commit.At, lagOf(s, commit.At)})
		}
	}
	return p
}
