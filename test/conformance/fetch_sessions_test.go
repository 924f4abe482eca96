package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const oldestSessionVersion = 7

// fetchSession is a client's side of one session.
type fetchSession struct {
	id, epoch int32
}

// openFetchSession sends a full request, and has the session closed when the test ends.
func (c *client) openFetchSession(version int16, r *kmsg.FetchRequest) (*fetchSession, *kmsg.FetchResponse) {
	c.t.Helper()
	r.SessionEpoch = 0
	response := call(c, version, r)
	if response.SessionID == 0 {
		c.t.Fatalf("got no session, and %s", code(response.ErrorCode))
	}
	c.t.Cleanup(func() { call(c.another(), version, inSession(response.SessionID, -1, fetchRequest())) })
	return &fetchSession{id: response.SessionID}, response
}

// next makes a request the session's next.
func (s *fetchSession) next(r *kmsg.FetchRequest) *kmsg.FetchRequest {
	s.epoch++
	return inSession(s.id, s.epoch, r)
}

func inSession(id, epoch int32, r *kmsg.FetchRequest) *kmsg.FetchRequest {
	r.SessionID, r.SessionEpoch = id, epoch
	return r
}

func forgetting(source topic, partitions ...int32) []kmsg.FetchRequestForgottenTopic {
	return []kmsg.FetchRequestForgottenTopic{{Topic: source.name, TopicID: source.id, Partitions: partitions}}
}

func wantSessionError(t *testing.T, what string, response *kmsg.FetchResponse, want code) {
	t.Helper()
	wantCode(t, what, response.ErrorCode, want)
	wantEqual(t, what+": session id", response.SessionID, 0)
	wantEqual(t, what+": topics", len(response.Topics), 0)
}

func TestFetchSessionListsOnlyNews(t *testing.T) {
	t.Parallel()
	for name, version := range map[string]int16{"oldest": oldestSessionVersion, "by name": 12, "by id": fetchVersion} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			log := c.createTopic(3)
			s, full := c.openFetchSession(version, fetchRequest(from(log, 0, 0), from(log, 1, 0)))
			wantServed(t, "the full response", full, map[int32]served{0: servedUpTo(0), 1: servedUpTo(0)})
			step := func(what string, r *kmsg.FetchRequest, want map[int32]served) {
				t.Helper()
				response := call(c.another(), version, s.next(r))
				wantServed(t, what, response, want)
				wantEqual(t, what+": session id", response.SessionID, s.id)
			}
			noNews := map[int32]served{}

			step("idle", fetchRequest(), noNews)
			c.produce(log, 1, batchOf("a"))
			step("new data", fetchRequest(), map[int32]served{1: servedUpTo(1, 0)})
			step("an offset that was not moved", fetchRequest(), map[int32]served{1: servedUpTo(1, 0)})
			step("an offset moved to the end", fetchRequest(from(log, 1, 1)), noNews)
			step("an added partition", fetchRequest(from(log, 2, 0)), map[int32]served{2: servedUpTo(0)})
			step("an error", fetchRequest(from(log, 2, 9)), map[int32]served{2: notServed(offsetOutOfRange)})
			step("an error that lasts", fetchRequest(), map[int32]served{2: notServed(offsetOutOfRange)})
			step("the end of an error", fetchRequest(from(log, 2, 0)), map[int32]served{2: servedUpTo(0)})

			c.produce(log, 0, batchOf("a"))
			forget := fetchRequest()
			forget.ForgottenTopics = forgetting(log, 0, 77)
			step("a forgotten partition", forget, noNews)
			forget.Topics = append(forget.Topics, from(log, 0, 0))
			step("one both added and forgotten", forget, noNews)
			step("one added again", fetchRequest(from(log, 0, 0)), map[int32]served{0: servedUpTo(1, 0)})
		})
	}
}

func TestFetchSessionWaitsOnPartitionsThatARequestOmits(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log, consumer := c.createTopic(2), c.another()
	s, _ := c.openFetchSession(fetchVersion, fetchRequest(from(log, 0, 0), from(log, 1, 0)))
	poll := send(consumer, fetchVersion, s.next(longPoll(1)))
	consumer.wantSilence()
	c.produce(log, 1, batchOf("a"))
	wantServed(t, "partitions", poll.await(), map[int32]served{1: servedUpTo(1, 0)})
}

func TestFetchSessionServesPartitionsInTurn(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(3)
	s, _ := c.openFetchSession(fetchVersion, fetchRequest(from(log, 0, 0), from(log, 1, 0), from(log, 2, 0)))
	for partition := range int32(3) {
		c.produce(log, partition, batchOf("a"))
	}
	oneBatch := func() *kmsg.FetchResponse {
		r := s.next(fetchRequest())
		r.MaxBytes = 1
		return call(c, fetchVersion, r)
	}
	wantServed(t, "new high watermarks", oneBatch(), map[int32]served{0: servedUpTo(1, 0), 1: servedUpTo(1), 2: servedUpTo(1)})
	for _, partition := range []int32{1, 2, 0, 1} {
		wantServed(t, "the next turn", oneBatch(), map[int32]served{partition: servedUpTo(1, 0)})
	}
}

func TestFetchSessionErrors(t *testing.T) {
	t.Parallel()
	log := connect(t).createTopic(1)
	eachVersion(t, oldestSessionVersion, fetchVersion, func(t *testing.T, c *client, version int16) {
		ask := func(version int16, id, epoch int32) *kmsg.FetchResponse {
			return call(c, version, inSession(id, epoch, fetchRequest(from(log, 0, 0))))
		}
		s, _ := c.openFetchSession(version, fetchRequest(from(log, 0, 0)))
		wantSessionError(t, "no id", ask(version, 0, 1), fetchSessionIDNotFound)
		wantSessionError(t, "an unknown id", ask(version, -5, 1), fetchSessionIDNotFound)
		wantSessionError(t, "a skipped epoch", ask(version, s.id, 2), invalidFetchSessionEpoch)
		wantSessionError(t, "a negative epoch", ask(version, s.id, -2), invalidFetchSessionEpoch)
		wantSessionError(t, "a switch between names and ids", ask(since[int16](13, version, 12, 13), s.id, 1), fetchSessionTopicIDError)
		wantCode(t, "the epoch that the errors left", ask(version, s.id, 1).ErrorCode, none)
		wantSessionError(t, "a repeated epoch", ask(version, s.id, 1), invalidFetchSessionEpoch)
	})
}

func TestFetchSessionEnds(t *testing.T) {
	t.Parallel()
	log := connect(t).createTopic(1)
	whole := map[int32]served{0: servedUpTo(0)}
	for name, end := range map[string]func(*client, *fetchSession){
		"by epoch -1": func(c *client, s *fetchSession) {
			response := call(c, fetchVersion, inSession(s.id, -1, fetchRequest(from(log, 0, 0))))
			wantServed(c.t, "the last response", response, whole)
			wantEqual(c.t, "session id", response.SessionID, 0)
		},
		"by opening another in its place": func(c *client, s *fetchSession) {
			_, response := c.openFetchSession(fetchVersion, inSession(s.id, 0, fetchRequest(from(log, 0, 0))))
			wantServed(c.t, "the new session's response", response, whole)
		},
		"by forgetting its last partition": func(c *client, s *fetchSession) {
			r := s.next(longPoll(1))
			r.ForgottenTopics = forgetting(log, 0)
			wantSessionError(c.t, "the last response", call(c, fetchVersion, r), none)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t)
			s, _ := c.openFetchSession(fetchVersion, fetchRequest(from(log, 0, 0)))
			end(c, s)
			wantSessionError(t, "afterwards", call(c, fetchVersion, s.next(fetchRequest())), fetchSessionIDNotFound)
		})
	}
}

func TestFetchSessionFindsATopicCreatedLater(t *testing.T) {
	t.Parallel()
	const byName = 12
	c := connect(t)
	later := missingTopic()
	s, full := c.openFetchSession(byName, fetchRequest(from(later, 0, 0)))
	wantServed(t, "before", full, map[int32]served{0: notServed(unknownTopicOrPartition)})
	c.produce(c.createNamedTopic(later.name, 1), 0, batchOf("a"))
	wantServed(t, "after", call(c, byName, s.next(fetchRequest())), map[int32]served{0: servedUpTo(1, 0)})
}
