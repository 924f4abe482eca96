package quorum

import (
	"fmt"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-broker/tidemark/internal/metadata"
)

func TestMergedWritesLeaveWhatTheLastOneWould(t *testing.T) {
	entries := func(term uint64, indexes ...uint64) *pb.Message {
		m := &pb.Message{Term: &term}
		for _, index := range indexes {
			m.Entries = append(m.Entries, &pb.Entry{Index: &index, Term: &term})
		}
		return m
	}
	snapshot := &pb.Message{Snapshot: &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: new(uint64(9))}}}
	for want, writes := range map[string][]*pb.Message{
		"term 2, snapshot 0: 1/1 2/1 3/2": {entries(1, 1, 2), entries(2, 3), {}},
		"term 2, snapshot 0: 1/1 2/2":     {entries(1, 1, 2, 3), entries(2, 2)},
		"term 3, snapshot 0: 4/2":         {entries(1, 5, 6), entries(2, 4), entries(3)},
		"term 2, snapshot 9: 10/2":        {entries(1, 1, 2), snapshot, entries(2, 10)},
	} {
		change := merge(writes)
		got := fmt.Sprintf("term %d, snapshot %d:", change.GetTerm(), change.Snapshot.GetMetadata().GetIndex())
		for _, entry := range change.Entries {
			got += fmt.Sprintf(" %d/%d", entry.GetIndex(), entry.GetTerm())
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheFeedGivesEntriesWhileItHasThemAndOtherwiseASnapshot(t *testing.T) {
	f, images := newFeed(), []*metadata.Image{metadata.Empty()}
	for index := range uint64(maxRecentEntries + 10) {
		entry := metadata.Entry{Index: index + 1, Data: metadata.Encode(&metadata.ProducerIDs{Next: int64(index + 1)})}
		image, err := images[index].Advance(metadata.Update{Entries: []metadata.Entry{entry}})
		if err != nil {
			t.Fatal(err)
		}
		f.add(entry)
		f.publish(standing{image: image})
		images = append(images, image)
	}
	newest := images[len(images)-1]
	for _, after := range []uint64{0, 9, 10, 11, newest.Index() - 1} {
		update := f.load().since(after)
		got, err := images[after].Advance(update)
		if err != nil || got.Index() != newest.Index() || got.NextProducerID() != newest.NextProducerID() || (update.Snapshot != nil) != (after < 10) {
			t.Errorf("after %d: %d entries, snapshot %v, %v", after, len(update.Entries), update.Snapshot != nil, err)
		}
	}
}
