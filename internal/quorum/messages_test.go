package quorum

import (
	"bytes"
	"reflect"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func sampleMessages() []message {
	id, data := kafka.UUID{1, 15: 2}, []byte("data")
	return []message{
		&hello{process{-1, 1 << 62, 3}, true, "c"},
		&Status{
			process{1, 2, 3}, []config.Voter{{ID: -1, Address: "a:1"}}, time.Second,
			metadata.Quorum{ClusterID: "c", ID: id, Voters: []metadata.Voter{{NodeID: 1, RaftID: 2}}},
			true, 9, true, true, true, rival{"b:1", 4, time.Minute}, data, 2, []config.Voter{{ID: 1, Address: "c:1"}}, id, true,
		},
		&raftBatch{id, [][]byte{data, data}},
		&followRequest{id, 1 << 40},
		&followResponse{kafka.NotController, metadata.Update{Snapshot: &metadata.Entry{Index: 1, Data: data}, Entries: []metadata.Entry{{Index: 2, Data: data}}}},
		&decideRequest{id, 5, 19, 7, data, Origin{"User:orders", "10.0.0.1"}},
		&decideResponse{ErrUndecided, 6, data},
	}
}

func emptyLike(m message) message { return reflect.New(reflect.TypeOf(m).Elem()).Interface().(message) }

func TestMessagesSurviveTheWire(t *testing.T) {
	for _, sent := range sampleMessages() {
		data, got := encode(sent), emptyLike(sent)
		if err := decode(append(data, "a later release's field"...), got); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("%+v arrives as %+v: %v", sent, got, err)
		}
		for end := range data {
			cut := emptyLike(sent)
			err := decode(data[:end], cut)
			if status, ok := cut.(*Status); ok && status.maxLevel == 1 && string(status.snapshot) == "data" {
				continue // as a release of format level 1 sends it
			}
			if request, ok := cut.(*decideRequest); ok && err == nil && request.origin == (Origin{}) && string(request.body) == "data" {
				continue // the same
			}
			if greeting, ok := cut.(*hello); ok && err == nil && greeting.wantsSnapshot && greeting.claim == "" {
				continue // the same
			}
			if err == nil {
				t.Errorf("%T passes with %d of its %d bytes", sent, end, len(data))
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, m := range sampleMessages() {
		f.Add(encode(m))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, kind := range sampleMessages() {
			first, second := emptyLike(kind), emptyLike(kind)
			if decode(data, first) == nil && (decode(encode(first), second) != nil || len(data) < 1000 && !bytes.Equal(encode(first), encode(second))) {
				t.Errorf("%+v becomes %+v", first, second)
			}
		}
	})
}
