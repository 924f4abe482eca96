package fetch

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

const firstVersionWithReplicaState = 15

// Poll is one Fetch request under way.
type Poll struct {
	session *session
	// sessionID is 0 if the session ends with this request.
	sessionID int32

	deadline      time.Time
	minBytes      int
	maxBytes      int
	readCommitted bool
	// fromReplica is set if the request claims to come from a follower.
	fromReplica bool
}

func newPoll(request *kmsg.FetchRequest, brokerMaxBytes int) *Poll {
	replica := request.ReplicaID
	if request.Version >= firstVersionWithReplicaState {
		replica = request.ReplicaState.ID
	}
	maxBytes := min(int(max(request.MaxBytes, 0)), brokerMaxBytes)
	p := &Poll{
		deadline:      time.Now().Add(time.Duration(request.MaxWaitMillis) * time.Millisecond),
		minBytes:      min(int(request.MinBytes), maxBytes),
		maxBytes:      maxBytes,
		readCommitted: kafka.Isolation(request.IsolationLevel) == kafka.ReadCommitted,
		fromReplica:   replica >= 0,
	}
	if request.MaxWaitMillis <= 0 {
		p.minBytes = 0
	}
	return p
}

// Ready reports whether the request can be answered without waiting.
func (p *Poll) Ready() bool {
	if p.minBytes <= 0 {
		return true
	}
	p.session.mu.Lock()
	defer p.session.mu.Unlock()
	if len(p.session.cursors) == 0 {
		return true
	}
	var total int64
	for _, c := range p.session.due() {
		seen, err := p.look(c)
		if err != nil || seen.diverged {
			return true
		}
		available := seen.view.Available(seen.from)
		counted := min(available, int64(c.maxBytes))
		if total == 0 && counted < available && counted < int64(p.minBytes) {
			// The first batch is sent whole, so it counts whole.
			first, _, err := seen.view.Read(seen.from, 0, true)
			if err != nil {
				return true
			}
			first.Release()
			counted = max(counted, int64(first.Length))
		}
		if total += counted; total >= int64(p.minBytes) {
			return true
		}
	}
	return false
}

// Wait returns when the poll is ready, its time is up, or ctx ends.
func (p *Poll) Wait(ctx context.Context) {
	changed := p.session.subscribe()
	expired := time.NewTimer(time.Until(p.deadline))
	defer expired.Stop()
	for !p.Ready() {
		select {
		case <-changed:
		case <-expired.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

// Collect ends the poll with whatever there is. The caller takes over the
// response's file sections.
func (p *Poll) Collect() *wire.FetchResponse {
	s := p.session
	if p.sessionID == 0 {
		defer s.close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()

	due := s.due()
	response := &wire.FetchResponse{SessionID: p.sessionID, Partitions: make([]wire.FetchPartition, 0, len(due))}
	sent := 0
	for _, c := range due {
		result, idle := p.read(c, max(p.maxBytes-sent, 0), sent == 0)
		c.active = !idle
		if result.Records.Length > 0 {
			// Otherwise a busy partition would starve the ones behind it.
			s.sendToBack(c)
			sent += result.Records.Length
		}
		if c.isNews(&result) {
			c.told, c.toldHighWatermark, c.toldStartOffset = true, result.HighWatermark, result.LogStartOffset
			response.Partitions = append(response.Partitions, result)
		}
	}
	s.active = slices.DeleteFunc(s.active, func(c *cursor) bool { return !c.active })
	return response
}

func (c *cursor) isNews(result *wire.FetchPartition) bool {
	return !c.told || result.ErrorCode != 0 || result.Records.Length > 0 || result.DivergingEpoch != kafka.NoEpoch ||
		result.HighWatermark != c.toldHighWatermark || result.LogStartOffset != c.toldStartOffset
}

// read answers for one partition. It is idle if there is nothing more to say
// until the partition changes or the client moves.
func (p *Poll) read(c *cursor, room int, first bool) (result wire.FetchPartition, idle bool) {
	result = wire.NewFetchPartition()
	result.Topic, result.TopicID, result.Partition = c.topic, c.topicID, c.index

	seen, err := p.look(c)
	if err == nil && !seen.diverged {
		c.ahead = landmark{epoch: seen.view.LeaderEpoch}
		result.Records, c.ahead.position, err = seen.view.Read(seen.from, min(c.maxBytes, room), first)
		c.ahead.offset, c.ahead.known = c.ahead.position.Offset, err == nil
	}
	if err != nil {
		result.ErrorCode = kafka.WireCode(err)
		return result, false
	}
	// With no transaction ever open, every record below the high watermark is stable.
	result.HighWatermark, result.LastStableOffset = seen.view.HighWatermark(), seen.view.HighWatermark()
	result.LogStartOffset = seen.view.StartOffset()
	if seen.diverged {
		result.DivergingEpoch, result.DivergingEnd = seen.divergingEpoch, seen.divergingEnd
		return result, false
	}
	if p.readCommitted {
		result.Aborted = []wire.AbortedTransaction{}
	}
	return result, seen.from.Offset >= seen.view.HighWatermark()
}

func (p *Poll) look(c *cursor) (sighting, error) {
	if !p.fromReplica {
		return c.look()
	}
	// No partition has followers, so the sender is wrong about the assignment.
	if _, err := c.view(); err != nil {
		return sighting{}, err
	}
	if c.leaderEpoch != kafka.NoEpoch {
		return sighting{}, kafka.UnknownLeaderEpoch
	}
	return sighting{}, kafka.NotLeaderOrFollower
}
