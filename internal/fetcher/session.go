package fetcher

import (
	"maps"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// fetchVersion is the first that carries the follower's broker epoch.
const fetchVersion = 15

// A session looks for the work of this broker's cleaner once in noticeInterval,
// and less often if it is large, so that idle partitions stay cheap.
const (
	noticeInterval           = time.Second
	noticeIntervalPerReplica = 5 * time.Millisecond
)

// maxNamed keeps a request well below the size that a leader accepts. The rest follow in the next ones.
const maxNamed = 10_000

// fewReplicas is as many as an emptied map may keep room for. Walking one takes as long as its room.
const fewReplicas = 64

// session is the follower's half of a fetch session: after the first request,
// each names only the partitions that have moved, come or gone.
type session struct {
	// id is 0 while the leader has granted none, and epoch 0 asks for a new one.
	id, epoch         int32
	partitionMaxBytes int32
	maxNamed          int

	replicas  map[key]*replica
	unsent    map[key]*replica
	forgotten []key
	message   *kmsg.FetchRequest
	noticed   time.Time
}

type key struct {
	topicID kafka.UUID
	index   int32
}

func keyOf(r *replica) key { return key{r.TopicID(), r.Name().Partition} }

func newSession(node *config.Node, brokerEpoch int64) session {
	message := kmsg.NewPtrFetchRequest()
	message.Version = fetchVersion
	message.ReplicaState.ID, message.ReplicaState.Epoch = node.ID, brokerEpoch
	message.MinBytes, message.MaxBytes = max(node.ReplicaFetchMinBytes, 1), node.ReplicaFetchResponseMaxBytes
	return session{
		partitionMaxBytes: node.ReplicaFetchMaxBytes, maxNamed: maxNamed,
		replicas: map[key]*replica{}, unsent: map[key]*replica{}, message: message,
	}
}

func (s *session) isEmpty() bool { return len(s.replicas) == 0 }

func (s *session) find(topicID kafka.UUID, index int32) *replica {
	return s.replicas[key{topicID, index}]
}

func (s *session) add(r *replica) {
	s.replicas[keyOf(r)] = r
	s.moved(r)
	if len(s.forgotten) > 0 {
		s.reopen() // one request cannot both forget a partition and name it
	}
}

func (s *session) moved(r *replica) { s.unsent[keyOf(r)] = r }

// isUnsent reports whether the leader has yet to hear where a replica stands.
func (s *session) isUnsent(r *replica) bool { return s.unsent[keyOf(r)] != nil }

func (s *session) remove(r *replica) {
	delete(s.replicas, keyOf(r))
	delete(s.unsent, keyOf(r))
	s.forgotten = append(s.forgotten, keyOf(r))
}

// introduction is a request that names the follower, and asks for nothing.
func (s *session) introduction() *kmsg.FetchRequest {
	m := kmsg.NewPtrFetchRequest()
	m.Version, m.ReplicaState, m.SessionEpoch = fetchVersion, s.message.ReplicaState, -1
	return m
}

// reopen makes the next request a whole one.
func (s *session) reopen() { s.epoch, s.forgotten = 0, nil }

// request returns the next request, which is valid until the one after. It
// calls failed for each replica whose log cannot be vouched for.
func (s *session) request(failed func(*replica, error)) *kmsg.FetchRequest {
	m := s.message
	m.SessionID, m.SessionEpoch, m.Topics, m.ForgottenTopics = s.id, s.epoch, m.Topics[:0], nil
	if s.epoch == 0 {
		maps.Copy(s.unsent, s.replicas)
	}
	wasLarge, named := len(s.unsent) > fewReplicas, 0
	for k, r := range s.unsent {
		if named++; named > s.maxNamed {
			break
		}
		delete(s.unsent, k)
		p, err := s.describe(r)
		if err != nil {
			failed(r, err)
			continue
		}
		if last := len(m.Topics) - 1; last < 0 || m.Topics[last].TopicID != k.topicID {
			m.Topics = append(m.Topics, kmsg.FetchRequestTopic{TopicID: k.topicID})
		}
		topic := &m.Topics[len(m.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	for _, k := range s.forgotten {
		m.ForgottenTopics = append(m.ForgottenTopics, kmsg.FetchRequestForgottenTopic{TopicID: k.topicID, Partitions: []int32{k.index}})
	}
	if wasLarge && len(s.unsent) == 0 {
		s.unsent = map[key]*replica{}
	}
	s.forgotten = nil
	return m
}

func (s *session) describe(r *replica) (kmsg.FetchRequestTopicPartition, error) {
	p := kmsg.NewFetchRequestTopicPartition()
	extent, err := r.Extent()
	if err == nil {
		r.front, err = r.SaveFront()
	}
	r.lastEpoch = extent.LastEpoch
	p.Partition, p.CurrentLeaderEpoch, p.PartitionMaxBytes = r.Name().Partition, r.Epoch, r.maxBytes(s.partitionMaxBytes)
	p.FetchOffset, p.LastFetchedEpoch, p.LogStartOffset = extent.End, extent.LastEpoch, r.front.Start
	wire.SetCleaned(&p.UnknownTags, r.front.CleanedTo)
	return p, err
}

// noticeCleaning has the next request name the partitions that this broker's
// cleaner has changed. An idle one would otherwise never be named again.
func (s *session) noticeCleaning(now time.Time) {
	if now.Sub(s.noticed) < max(noticeInterval, time.Duration(len(s.replicas))*noticeIntervalPerReplica) {
		return
	}
	s.noticed = now
	for _, r := range s.replicas {
		if r.Front() != r.front {
			s.moved(r)
		}
	}
}

// accept decodes the answer to the last request. Its records alias body.
func (s *session) accept(body []byte) (*kmsg.FetchResponse, error) {
	response := &kmsg.FetchResponse{Version: fetchVersion}
	if err := response.ReadFrom(body); err != nil {
		return nil, err
	}
	if err := kafka.ErrorFromWire(response.ErrorCode, nil); err != nil {
		return nil, err
	}
	if s.id, s.epoch = response.SessionID, s.epoch%math.MaxInt32+1; s.id == 0 {
		s.epoch = 0
	}
	return response, nil
}
