package fetch

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/partition"
	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/quota"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// Poll is one Fetch request under way.
type Poll struct {
	// Screen, if set before the poll is used, refuses the topics that the reader may not have.
	// It is asked at every look, as a session outlasts a change of the ACLs.
	Screen func(topic string, id kafka.UUID) error

	session *session
	// sessionID is 0 if the session ends with this request.
	sessionID int32

	deadline  time.Time
	minBytes  int
	maxBytes  int
	isolation kafka.Isolation
	// rack is the consumer's, if it may be sent to another replica.
	rack string
	// interrupted and throttle are nil for a consumer.
	interrupted <-chan struct{}
	throttle    *quota.Replication
}

func newPoll(request *kmsg.FetchRequest, options Options) *Poll {
	maxBytes := min(int(max(request.MaxBytes, 0)), options.MaxBytes)
	p := &Poll{
		deadline:  time.Now().Add(time.Duration(request.MaxWaitMillis) * time.Millisecond),
		minBytes:  min(int(request.MinBytes), maxBytes),
		maxBytes:  maxBytes,
		isolation: kafka.Isolation(request.IsolationLevel),
	}
	if request.MaxWaitMillis <= 0 {
		p.minBytes = 0
	}
	if options.NearestRack {
		p.rack = request.Rack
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
		if err != nil && p.session.waitsOut(err) {
			continue
		}
		if err != nil || seen.diverged || p.redirect(c) != kafka.NoNode {
			return true
		}
		if p.session.isFollower() && p.sessionID != 0 && !c.knowsMarks(&seen.view) {
			p.session.alarm.hurry(markDelay)
		}
		if p.awaitsThrottle(c, &seen) {
			continue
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

// Wait returns when the poll is ready, its time is up, a newer poll of its
// session waits, or ctx ends.
func (p *Poll) Wait(ctx context.Context) {
	changed, expired := p.session.subscribe(), p.session.alarm.set(p.deadline)
	defer p.session.alarm.clear(expired)
	for !p.Ready() {
		select {
		case <-changed:
		case <-expired:
			return
		case <-p.interrupted:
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
			c.partition.CountRead(result.Records.Length, s.isFollower())
		}
		if c.isNews(&result) {
			c.told, c.toldHighWatermark, c.toldStartOffset = true, result.HighWatermark, result.LogStartOffset
			c.toldCleanedByAll = result.CleanedByAll
			response.Partitions = append(response.Partitions, result)
		}
	}
	s.active = slices.DeleteFunc(s.active, func(c *cursor) bool { return !c.active })
	return response
}

// isNews leaves out the last stable offset, which moves only with the high watermark or the start.
func (c *cursor) isNews(result *wire.FetchPartition) bool {
	return !c.told || result.ErrorCode != 0 || result.Records.Length > 0 || result.DivergingEpoch != kafka.NoEpoch ||
		result.PreferredReplica != kafka.NoNode || result.HighWatermark != c.toldHighWatermark || result.LogStartOffset != c.toldStartOffset ||
		result.CleanedByAll != c.toldCleanedByAll
}

func (c *cursor) knowsMarks(view *partition.View) bool {
	return c.told && c.toldHighWatermark == view.HighWatermark() && c.toldStartOffset == view.StartOffset() && c.toldCleanedByAll == view.CleanedByAll()
}

// read answers for one partition. It is idle if there is nothing more to say
// until the partition changes or the client moves.
func (p *Poll) read(c *cursor, room int, first bool) (result wire.FetchPartition, idle bool) {
	result = wire.NewFetchPartition()
	result.Topic, result.TopicID, result.Partition = c.topic, c.topicID, c.index

	seen, err := p.look(c)
	if err == nil {
		result.PreferredReplica = p.redirect(c)
	}
	if err == nil && !seen.diverged && result.PreferredReplica == kafka.NoNode {
		room, first = p.withinThrottle(c, &seen, room, first)
		c.ahead = landmark{epoch: seen.view.LeaderEpoch}
		if p.readsCommitted() {
			c.ahead.position, err = readCommitted(&seen, min(c.maxBytes, room), first, &result)
		} else {
			result.Records, c.ahead.position, err = seen.view.Read(seen.from, min(c.maxBytes, room), first)
		}
		c.ahead.offset, c.ahead.known = c.ahead.position.Offset, err == nil
		p.chargeThrottle(c, &seen, result.Records.Length)
	}
	if err != nil {
		result.ErrorCode = kafka.WireCode(err)
		return result, false
	}
	result.HighWatermark, result.LastStableOffset = seen.view.HighWatermark(), seen.view.LastStable()
	result.LogStartOffset, result.CleanedByAll = seen.view.StartOffset(), seen.view.CleanedByAll()
	if seen.diverged {
		result.DivergingEpoch, result.DivergingEnd = seen.divergingEpoch, seen.divergingEnd
		return result, false
	}
	if p.isolation == kafka.ReadCommitted && result.Aborted == nil {
		result.Aborted = []wire.AbortedTransaction{}
	}
	return result, seen.view.Available(seen.from) == 0 && !seen.unproven && result.PreferredReplica == kafka.NoNode
}

func (p *Poll) look(c *cursor) (sighting, error) {
	if p.isolation != kafka.ReadUncommitted && p.isolation != kafka.ReadCommitted {
		return sighting{}, kafka.InvalidRequest
	}
	if p.Screen != nil {
		if err := p.Screen(c.topic, c.topicID); err != nil {
			return sighting{}, err
		}
	}
	seen, err := c.look()
	if err == nil && !seen.diverged && p.readsCommitted() {
		err = c.stopAtStable(&seen)
	}
	return seen, err
}

// readsCommitted is false for a follower, whatever it asks for.
func (p *Poll) readsCommitted() bool {
	return p.isolation == kafka.ReadCommitted && !p.session.isFollower()
}

// readCommitted puts records in result, with the aborted transactions among them.
func readCommitted(seen *sighting, maxBytes int, first bool, result *wire.FetchPartition) (next commitlog.Position, err error) {
	var aborted []producer.Aborted
	result.Records, next, aborted, err = seen.view.ReadCommitted(seen.from, maxBytes, first)
	for _, a := range aborted {
		result.Aborted = append(result.Aborted, wire.AbortedTransaction{ProducerID: a.ProducerID, FirstOffset: a.FirstOffset})
	}
	return next, err
}

// redirect names the replica that the consumer should read from instead, or gives kafka.NoNode.
func (p *Poll) redirect(c *cursor) int32 {
	if p.rack == "" || p.session.isFollower() {
		return kafka.NoNode
	}
	return c.partition.NearerReplica(p.rack, c.offset)
}
