package txn

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// story plays one transactional id, and knows only what its clients and partitions were told.
type story struct {
	*world
	protocol Protocol
	// handed is every producer that was ever given out. Any of them may still send anything.
	handed []Producer
	// fencedBelow is the position in handed of the newest instance's first epoch.
	fencedBelow int
	// open holds the partitions that were added and have had no marker, and the producer that added them.
	open   map[int32]bool
	opener Producer
	// outcomes holds, in version 2, whether each producer's transaction was said to have committed.
	outcomes map[Producer]bool
}

func TestAnyHistoryKeepsItsPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &story{world: newWorld(t), open: map[int32]bool{}, outcomes: map[Producer]bool{}}
		s.protocol = rapid.SampledFrom([]Protocol{Original, Version2}).Draw(t, "protocol")
		s.handed = []Producer{s.seed(testID, rapid.SampledFrom([]int16{0, lastEpoch - 2, lastEpoch}).Draw(t, "epoch"))}
		t.Repeat(map[string]func(*rapid.T){
			"start":     func(*rapid.T) { s.initialize(NoProducer()) },
			"resume":    func(t *rapid.T) { s.initialize(s.anyone(t)) },
			"add":       s.addPartition,
			"add again": s.addPartition,
			"verify":    s.verify,
			"end":       s.endTransaction,
			"mark":      func(*rapid.T) { s.writeMarkers() },
			"wait":      func(t *rapid.T) { s.pass(time.Duration(rapid.IntRange(0, timeoutMs).Draw(t, "ms")) * time.Millisecond) },
			"fail over": func(t *rapid.T) { s.log = s.log[rapid.IntRange(0, len(s.log)-1).Draw(t, "compacted"):]; s.failOver() },
			"refuse":    func(t *rapid.T) { s.refusing = rapid.IntRange(0, 3).Draw(t, "refusing") == 3 },
			"":          func(*rapid.T) { s.checkReplay() },
		})
		s.refusing = false
		for range 3 {
			s.pass(time.Minute)
			s.writeMarkers()
		}
		if ongoing, completing := s.Count(); len(s.open)+ongoing+completing > 0 {
			t.Fatalf("%v never had a marker, and the state is %+v", s.open, contents(s.State))
		}
		_, err := s.init(testID, NoProducer())
		s.want(err, nil)
	})
}

// anyone favours the newest producers.
func (s *story) anyone(t *rapid.T) Producer {
	return s.handed[max(0, len(s.handed)-1-rapid.SampledFrom([]int{0, 0, 0, 1, 1, 2, 5}).Draw(t, "age"))]
}

// request checks what holds for every request, and reports whether it succeeded.
func (s *story) request(from Producer, send func() error) bool {
	before := len(s.log)
	err := send()
	switch at := slices.Index(s.handed, from); {
	case at >= 0 && at < s.fencedBelow && (err == nil || len(s.log) > before):
		s.t.Fatalf("the zombie %+v got %v, and wrote %d records", from, err, len(s.log)-before)
	case err != nil && !errors.Is(err, kafka.ConcurrentTransactions) && len(s.log) > before:
		s.t.Fatalf("a request that got %v wrote a record", err)
	}
	return err == nil
}

func (s *story) hand(p Producer, mayRepeat bool) {
	last := s.handed[len(s.handed)-1]
	switch {
	case p == last && mayRepeat:
	case p.Epoch > lastEpoch || p.ID < last.ID || p.ID == last.ID && p.Epoch <= last.Epoch:
		s.t.Fatalf("%+v was handed out after %+v", p, last)
	default:
		s.handed = append(s.handed, p)
	}
}

func (s *story) initialize(quoted Producer) {
	var p Producer
	if !s.request(quoted, func() (err error) { p, err = s.init(testID, quoted); return err }) {
		return
	}
	if len(s.open) > 0 {
		s.t.Fatalf("%+v began before %v had their markers", p, s.open)
	}
	s.hand(p, quoted != NoProducer() && quoted != p)
	if quoted == NoProducer() {
		s.fencedBelow = len(s.handed) - 1
	}
}

func (s *story) addPartition(t *rapid.T) {
	p, partition := s.anyone(t), rapid.Int32Range(0, 2).Draw(t, "partition")
	if !s.request(p, func() error { return s.add(testID, p, partition) }) {
		return
	}
	_, marking := s.owed[testID]
	if _, ended := s.outcomes[p]; ended || marking || p != s.handed[len(s.handed)-1] || len(s.open) > 0 && p != s.opener {
		t.Fatalf("%+v added a partition out of turn", p)
	}
	s.open[partition], s.opener = true, p
}

func (s *story) verify(t *rapid.T) {
	p, partition := s.anyone(t), rapid.Int32Range(0, 2).Draw(t, "partition")
	var missing []int
	if s.request(p, func() (err error) {
		missing, err = s.Claim(s.now, Claim{ID: testID, Producer: p, VerifyOnly: true, Partitions: []kafka.TopicPartition{{Topic: "orders", Partition: partition}}})
		return err
	}) && (len(missing) == 0) != s.open[partition] {
		t.Fatalf("verifying partition %d gave %v, and %v are open", partition, missing, s.open)
	}
}

func (s *story) endTransaction(t *rapid.T) {
	request := End{ID: testID, Producer: s.anyone(t), Commit: rapid.Bool().Draw(t, "commit"), Protocol: s.protocol}
	var next Producer
	if !s.request(request.Producer, func() (err error) { next, err = s.end(request); return err }) {
		return
	}
	if marker, owed := s.owed[testID]; len(s.open) > 0 && (!owed || marker.Commit != request.Commit || s.opener != request.Producer) {
		t.Fatalf("%+v succeeded, and %+v's partitions are owed %+v", request, s.opener, marker)
	}
	if s.protocol == Version2 {
		s.settle(request.Producer, request.Commit)
		s.hand(next, next != request.Producer)
	}
}

func (s *story) settle(p Producer, commit bool) {
	if earlier, told := s.outcomes[p]; told && earlier != commit {
		s.t.Fatalf("the transaction of %+v was both committed and aborted", p)
	}
	s.outcomes[p] = commit
}

func (s *story) writeMarkers() {
	marker, owed := s.owed[testID]
	if !owed {
		return
	}
	if marker.Producer.ID != s.opener.ID || marker.Producer.Epoch != s.opener.Epoch+int16(marker.Protocol/Version2) {
		s.t.Fatalf("%+v ends the transaction of %+v", marker, s.opener)
	}
	for _, p := range marker.Partitions {
		delete(s.open, p.Partition)
	}
	if len(s.open) > 0 {
		s.t.Fatalf("%+v leaves out %v", marker, slices.Collect(maps.Keys(s.open)))
	}
	if s.protocol == Version2 {
		s.settle(s.opener, marker.Commit)
	}
	s.mark(testID)
}

func (s *story) checkReplay() {
	replayed := s.replayed()
	if live, stored := contents(s.State), contents(replayed); !reflect.DeepEqual(live, stored) || s.counts != replayed.counts {
		s.t.Fatalf("the live state is %+v, and replay gives %+v", live, stored)
	}
}
