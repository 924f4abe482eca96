package console

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

const (
	// maxReaders is how many groups a partition's picture has room for.
	maxReaders = 8
	// groupsPerRequest bounds the answers while the groups of a topic are looked for.
	groupsPerRequest = 500
	// restFactor is how many times longer than it took a search's result is kept.
	restFactor = 10
	// extrasWithin keeps a part of a page from holding up the whole.
	extrasWithin = 5 * time.Second
)

// reader is a group with its commits in one topic.
type reader struct {
	group   string
	commits map[int32]kadm.OffsetResponse
}

// readerCache keeps a session's last search for a topic's groups. Kafka has no
// request for them, so every group must be asked.
type readerCache struct {
	mu   sync.Mutex
	last readerSearch
}

type readerSearch struct {
	topic           string
	groups, unknown []string
	until           time.Time
}

func (v visit) readersOf(ctx context.Context, topic string) (readers []reader, unknown []string) {
	v.readers.mu.Lock()
	search := v.readers.last
	v.readers.mu.Unlock()
	if search.topic != topic || time.Now().After(search.until) {
		began := time.Now()
		search = v.searchReaders(ctx, topic)
		search.until = time.Now().Add(restFactor * time.Since(began))
		if ctx.Err() == nil {
			v.readers.mu.Lock()
			v.readers.last = search
			v.readers.mu.Unlock()
		}
	}
	commits, unknown := v.commitsOf(ctx, search.groups)
	for _, group := range search.groups {
		readers = append(readers, reader{group, commits[group].Fetched[topic]})
	}
	return readers, append(unknown, search.unknown...)
}

func (v visit) searchReaders(ctx context.Context, topic string) readerSearch {
	ctx, cancel := context.WithTimeout(ctx, extrasWithin)
	defer cancel()
	search := readerSearch{topic: topic}
	listed, err := v.client.Groups(ctx)
	if err != nil {
		search.unknown = []string{"Some groups: " + err.Error()}
	}
	for some := range slices.Chunk(listed, groupsPerRequest) {
		names := namesOf(some)
		commits, unknown := v.commitsOf(ctx, names)
		if unknown != nil {
			search.unknown = unknown
		}
		for _, name := range names {
			if len(commits[name].Fetched[topic]) == 0 {
				continue
			}
			if len(search.groups) == maxReaders {
				search.unknown = append(search.unknown, fmt.Sprintf("More groups read this topic than the first %d, which are drawn.", maxReaders))
				return search
			}
			search.groups = append(search.groups, name)
		}
		if ctx.Err() != nil {
			search.unknown = []string{"Some groups: there was no time to ask them all."}
			break
		}
	}
	return search
}

func namesOf(groups []kadm.ListedGroup) []string {
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = g.Group
	}
	return names
}

func (v visit) commitsOf(ctx context.Context, groups []string) (_ kadm.FetchOffsetsResponses, unknown []string) {
	if len(groups) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, extrasWithin)
	defer cancel()
	commits := v.client.Admin().FetchManyOffsets(ctx, groups...)
	if err := commits.Error(); err != nil {
		unknown = []string{"Some groups' offsets: " + err.Error()}
	}
	return commits, unknown
}
