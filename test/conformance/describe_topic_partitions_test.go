package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type pageCursor = kmsg.DescribeTopicPartitionsRequestCursor

func (c *client) describePage(limit int32, cursor *pageCursor, names ...string) *kmsg.DescribeTopicPartitionsResponse {
	c.t.Helper()
	r := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit, Cursor: cursor}
	for _, name := range names {
		r.Topics = append(r.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: name})
	}
	return call(c, 0, r)
}

// spellPage gives each topic with its partitions or its error, and then the cursor.
func spellPage(page *kmsg.DescribeTopicPartitionsResponse, prefix string) string {
	var words []string
	for _, listed := range page.Topics {
		word := *listed.Topic + ":"
		for _, p := range listed.Partitions {
			word += fmt.Sprint(p.Partition)
		}
		if got := code(listed.ErrorCode); got != none {
			word += got.String()
		}
		words = append(words, word)
	}
	if next := page.NextCursor; next != nil {
		words = append(words, fmt.Sprintf("next %s:%d", next.Topic, next.Partition))
	}
	return strings.ReplaceAll(strings.Join(words, ", "), prefix, "")
}

func TestDescribeTopicPartitionsFields(t *testing.T) {
	c := connect(t)
	existing, here := c.createTopic(1), []int32{c.broker().NodeID}
	wantEqual(t, "topic", only(t, c.describePage(10, nil, existing.name).Topics), kmsg.DescribeTopicPartitionsResponseTopic{
		Topic: &existing.name, TopicID: existing.id, AuthorizedOperations: everyTopicOperation,
		Partitions: []kmsg.DescribeTopicPartitionsResponseTopicPartition{{
			LeaderID: here[0], Replicas: here, ISR: here, EligibleLeaderReplicas: []int32{}, LastKnownELR: []int32{},
		}},
	})
	wantEqual(t, "the offsets are internal", only(t, c.describePage(1, nil, c.offsetsTopic().name).Topics).IsInternal, true)

	missing := uniqueName()
	wantCode(t, "the empty name", only(t, c.describePage(10, nil, "").Topics).ErrorCode, differs(t, difference[code]{
		kafka: unknownServerError, tidemark: invalidTopic, because: "An empty topic name is illegal like any other.",
	}))
	for _, name := range append(slices.DeleteFunc(illegalTopicNames(), func(name string) bool { return name == "" }), missing) {
		wantEqual(t, "absent topic", only(t, c.describePage(10, nil, name).Topics), kmsg.DescribeTopicPartitionsResponseTopic{
			Topic: &name, ErrorCode: c.describeTopic(name).ErrorCode, AuthorizedOperations: everyTopicOperation,
		})
	}
	c.wantNoTopics(missing)
}

func TestDescribeTopicPartitionsPages(t *testing.T) {
	c, prefix := connect(t), uniqueName()
	for name, partitions := range map[string]int32{"a": 3, "c": 2, "d": 1} {
		c.createNamedTopic(prefix+name, partitions)
	}
	at := func(name string, partition int32) *pageCursor {
		return &pageCursor{Topic: prefix + name, Partition: partition}
	}
	unknown, invalid := unknownTopicOrPartition.String(), invalidRequest.String()
	for what, test := range map[string]struct {
		names  string
		limit  int32
		cursor *pageCursor
		want   string
	}{
		"one page":                  {"d a c", 100, nil, "a:012, c:01, d:0"},
		"a page that is just full":  {"d a c", 6, nil, "a:012, c:01, d:0"},
		"an end inside a topic":     {"d a c", 4, nil, "a:012, c:0, next c:1"},
		"an end between topics":     {"d a c", 3, nil, "a:012, next c:0"},
		"a start inside a topic":    {"d a c", 2, at("a", 2), "a:2, c:0, next c:1"},
		"the last page":             {"d a c", 4, at("c", 1), "c:1, d:0"},
		"a cursor past a topic":     {"d a c", 1, at("a", 9), "a:, c:0, next c:1"},
		"a limit of 0":              {"a", 0, nil, "a:0, next a:1"},
		"a negative limit":          {"a", -1, nil, "a:0, next a:1"},
		"repeated names":            {"c d c c", 100, nil, "c:01, d:0"},
		"a missing topic":           {"a b c", 4, nil, "a:012, b:" + unknown + ", c:0, next c:1"},
		"a missing topic next":      {"a b", 3, nil, "a:012, next b:0"},
		"a missing topic as cursor": {"a b c", 9, at("b", 5), "b:" + unknown + ", c:01"},
		"a cursor not in the list":  {"d a", 9, at("c", 0), "d:" + invalid + ", a:" + invalid},
		"a negative cursor":         {"a", 9, at("a", -1), "a:" + invalid},
	} {
		var names []string
		for name := range strings.FieldsSeq(test.names) {
			names = append(names, prefix+name)
		}
		wantEqual(t, what, spellPage(c.describePage(test.limit, test.cursor, names...), prefix), test.want)
	}
	wantEqual(t, "all topics, from one", spellPage(c.describePage(3, at("a", 1)), prefix), "a:12, c:0, next c:1")
	wantEqual(t, "all topics, from a missing one", spellPage(c.describePage(2, at("b", 1)), prefix), "c:01, next d:0")
}

func TestDescribeTopicPartitionsWalksAllTopics(t *testing.T) {
	c := connect(t)
	existing := c.createTopic(30)
	var names []string
	found := 0
	for cursor := (*pageCursor)(nil); ; {
		page := c.describePage(20, cursor)
		for _, listed := range page.Topics {
			names = append(names, *listed.Topic)
			if *listed.Topic == existing.name {
				found += len(listed.Partitions)
			}
		}
		if page.NextCursor == nil {
			break
		}
		cursor = &pageCursor{Topic: page.NextCursor.Topic, Partition: page.NextCursor.Partition}
	}
	wantEqual(t, "partitions of the topic", found, 30)
	wantEqual(t, "the names are in order", slices.IsSorted(names), true)
}
