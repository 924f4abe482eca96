package raftlog

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	dir    = "/metadata"
	path   = dir + "/" + fileName
	nodeID = 7
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func members() *pb.ConfState { return &pb.ConfState{Voters: []uint64{70, 80}, Learners: []uint64{90}} }

func snapshotAt(index, term uint64) *pb.Snapshot {
	return &pb.Snapshot{
		Metadata: &pb.SnapshotMetadata{Index: &index, Term: &term, ConfState: members()}, Data: fmt.Append(nil, "state", index),
	}
}

func create(t testing.TB) (*vfs.Mem, *Log) {
	t.Helper()
	disk := vfs.NewMem()
	l, err := Create(disk, dir, Identity{nodeID, 70}, snapshotAt(1, 1))
	must(t, err)
	return disk, l
}

func open(t testing.TB, disk vfs.FS) *Log {
	t.Helper()
	l, err := Open(disk, dir, nodeID)
	must(t, err)
	return l
}

// ready has the entries from first to last, in a term.
func ready(term, commit, first, last uint64) raft.Ready {
	r := raft.Ready{HardState: &pb.HardState{Term: &term, Vote: new(uint64(80)), Commit: &commit}}
	for index := first; index <= last; index++ {
		r.Entries = append(r.Entries, &pb.Entry{Index: new(index), Term: &term, Data: fmt.Append(nil, "e", index)})
	}
	return r
}

// content spells all that a log holds.
func content(l *Log) string {
	snapshot, _ := l.memory.Snapshot()
	state, meta := l.hardState(), snapshot.GetMetadata()
	text := fmt.Sprintf("term %d vote %d commit %d; %s@%d/%d %v %v;", state.GetTerm(), state.GetVote(), state.GetCommit(),
		snapshot.GetData(), meta.GetIndex(), meta.GetTerm(), meta.GetConfState().GetVoters(), meta.GetConfState().GetLearners())
	last, _ := l.memory.LastIndex()
	entries, _ := l.memory.Entries(meta.GetIndex()+1, last+1, math.MaxUint64)
	for _, entry := range entries {
		text += fmt.Sprintf(" %s@%d/%d", entry.GetData(), entry.GetIndex(), entry.GetTerm())
	}
	return text
}

type step struct {
	do   func(*Log) error
	want string
}

func history() []step {
	save := func(r raft.Ready) func(*Log) error { return func(l *Log) error { return l.Save(r) } }
	installed := ready(5, 9, 10, 10)
	installed.Snapshot = snapshotAt(9, 4)
	return []step{
		{save(ready(2, 1, 2, 4)), "term 2 vote 80 commit 1; state1@1/1 [70 80] [90]; e2@2/2 e3@3/2 e4@4/2"},
		// A conflicting suffix goes, even where it is longer.
		{save(ready(3, 2, 3, 3)), "term 3 vote 80 commit 2; state1@1/1 [70 80] [90]; e2@2/2 e3@3/3"},
		{save(ready(4, 2, 1, 0)), "term 4 vote 80 commit 2; state1@1/1 [70 80] [90]; e2@2/2 e3@3/3"},
		{func(l *Log) error { return l.Compact(2, members(), []byte("mine")) }, "term 4 vote 80 commit 2; mine@2/2 [70 80] [90]; e3@3/3"},
		{save(ready(4, 3, 4, 4)), "term 4 vote 80 commit 3; mine@2/2 [70 80] [90]; e3@3/3 e4@4/4"},
		{save(installed), "term 5 vote 80 commit 9; state9@9/4 [70 80] [90]; e10@10/5"},
		{save(ready(5, 10, 11, 11)), "term 5 vote 80 commit 10; state9@9/4 [70 80] [90]; e10@10/5 e11@11/5"},
	}
}

func TestPowerLossLeavesTheStateBeforeOrAfterACall(t *testing.T) {
	disk, l := create(t)
	random := rand.New(rand.NewPCG(1, 2))
	for i, s := range history() {
		before := content(l)
		var crashes []*vfs.Mem
		disk.SetFault(func(vfs.Op, string) error {
			for range 20 {
				crashes = append(crashes, disk.Crash(random))
			}
			return nil
		})
		must(t, s.do(l))
		for _, crashed := range crashes {
			if got := content(open(t, crashed)); got != before && got != s.want {
				t.Fatalf("a power loss during step %d leaves %s", i, got)
			}
		}
		if live, durable := content(l), content(open(t, disk.Crash(nil))); live != s.want || durable != s.want {
			t.Fatalf("after step %d it holds\n%s, and on disk\n%s, want\n%s", i, live, durable, s.want)
		}
	}
}

func TestAFullDiskChangesNothingAndTheCallCanBeRepeated(t *testing.T) {
	disk, l := create(t)
	for i, s := range history() {
		before := content(l)
		disk.SetFault(func(op vfs.Op, _ string) error { return map[vfs.Op]error{vfs.OpWrite: syscall.ENOSPC}[op] })
		if err := s.do(l); !errors.Is(err, ErrNotStored) || content(l) != before || content(open(t, disk.Clone())) != before {
			t.Fatalf("step %d gives %v and leaves %s", i, err, content(l))
		}
		disk.SetFault(nil)
		if must(t, s.do(l)); content(open(t, disk.Crash(nil))) != s.want {
			t.Fatalf("step %d, repeated, leaves %s", i, content(l))
		}
	}
}

func TestWhatAKilledProcessLeftUnsyncedIsSyncedByOpen(t *testing.T) {
	disk, l := create(t)
	disk.SetFault(func(op vfs.Op, _ string) error { return map[vfs.Op]error{vfs.OpSync: syscall.EIO}[op] })
	if err := l.Save(ready(2, 1, 2, 2)); err == nil || errors.Is(err, ErrNotStored) {
		t.Fatalf("a failed sync gives %v", err)
	}
	disk = disk.Clone()
	if seen, kept := content(open(t, disk)), content(open(t, disk.Crash(nil))); seen != kept || !strings.Contains(seen, "e2") {
		t.Errorf("Raft saw %s, and a power loss leaves %s", seen, kept)
	}
}

// threeFrames returns a file, where its last frame starts, and what comes before that.
func threeFrames(t testing.TB) (file []byte, lastFrame int, before string) {
	disk, l := create(t)
	must(t, l.Save(ready(2, 1, 2, 3)))
	lastFrame, before = int(l.size), content(l)
	must(t, l.Save(ready(2, 3, 4, 5)))
	file, err := vfs.ReadFile(disk, path)
	must(t, err)
	return file, lastFrame, before
}

func diskWith(t testing.TB, file []byte) *vfs.Mem {
	disk := vfs.NewMem()
	must(t, errors.Join(disk.Mkdir(dir), vfs.WriteFile(disk, path, file)))
	return disk
}

func TestATornTailIsCutAndTheLogGoesOn(t *testing.T) {
	file, lastFrame, before := threeFrames(t)
	for end := lastFrame + 1; end < len(file); end++ {
		for _, torn := range [][]byte{file[:end], append(slices.Clone(file[:end]), make([]byte, 100)...)} {
			disk := diskWith(t, torn)
			l := open(t, disk)
			if content(l) != before || l.TornBytes() != int64(len(torn)-lastFrame) {
				t.Fatalf("torn at %d, it cuts %d bytes and holds %s", end, l.TornBytes(), content(l))
			}
			must(t, l.Save(ready(3, 3, 4, 4)))
			if again := open(t, disk); content(again) != content(l) || again.TornBytes() != 0 {
				t.Fatalf("torn at %d and written to, it holds %s", end, content(again))
			}
		}
	}
}

func TestDamageBeforeTheTailIsRefusedAndLeftAlone(t *testing.T) {
	file, lastFrame, _ := threeFrames(t)
	for position := range lastFrame {
		damaged := slices.Clone(file)
		damaged[position] ^= 0x10
		disk := diskWith(t, damaged)
		_, err := Open(disk, dir, nodeID)
		if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Path != path || damage.Position > int64(position) {
			t.Fatalf("damage at %d gives %v", position, err)
		}
		if after, _ := vfs.ReadFile(disk, path); !slices.Equal(after, damaged) {
			t.Fatalf("damage at %d changed the file", position)
		}
	}
}

func TestOnlyABlankLogCanChangeHands(t *testing.T) {
	disk := vfs.NewMem()
	_, err := Create(disk, dir, Identity{nodeID, 70}, nil)
	must(t, err)
	if l := open(t, disk.Crash(nil)); !l.IsBlank() || l.Identity() != (Identity{nodeID, 70}) {
		t.Errorf("%+v holds %s", l.Identity(), content(l))
	}
	if _, err := Open(disk, dir, 8); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("another node's blank log gives %v", err)
	}
	_, err = Create(disk, dir, Identity{nodeID, 70}, snapshotAt(1, 1))
	must(t, err)
	if _, err := Open(disk, dir, 8); !strings.Contains(fmt.Sprint(err), "belongs to node 7, but node.id is 8") {
		t.Errorf("another node's log gives %v", err)
	}
}

// FuzzOpen also frames its input, since random bytes never get past a checksum.
func FuzzOpen(f *testing.F) {
	file, lastFrame, _ := threeFrames(f)
	f.Add(frameAt(file, len(magic)), frameAt(file, lastFrame), []byte("tail"))
	f.Add(frameAt(file, len(magic)), change{ready(2, 1, 2, 2).HardState, ready(2, 1, 2, 2).Entries}.appendTo(nil), []byte{})
	f.Fuzz(func(t *testing.T, first, second, tail []byte) {
		file := appendFrame([]byte(magic), int64(len(magic)), first)
		disk := diskWith(t, append(appendFrame(file, int64(len(file)), second), tail...))
		if l, err := Open(disk, dir, nodeID); err == nil {
			if again := open(t, disk); content(again) != content(l) || again.TornBytes() != 0 {
				t.Errorf("it held %s, and then %s", content(l), content(again))
			}
		}
	})
}
