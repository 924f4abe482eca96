package raftlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// The file is magic and a series of frames. docs/formats.md has the layout.
const (
	magic           = "TMRKWAL\n"
	formatVersion   = 1
	frameHeaderSize = 12
)

var errMalformed = errors.New("its checksum is right but its content is malformed")

// Identity tells whose disk this is.
type Identity struct {
	NodeID int32
	// RaftID is drawn when the disk is blank, so that a wiped node, which has
	// forgotten its votes, cannot pass for its former self.
	RaftID uint64
}

// change is what Raft asks to be stored in one step. Its entries replace any
// with the same or a higher index.
type change struct {
	state   *pb.HardState
	entries []*pb.Entry
}

// base is the first frame. The snapshot is empty until a quorum is founded.
type base struct {
	identity Identity
	snapshot *pb.Snapshot
	change
}

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

// headerChecksum covers the frame's position too, so a frame is valid only
// where it was written.
func headerChecksum(header []byte, position int64) uint32 {
	var covered [16]byte
	binary.BigEndian.PutUint64(covered[:], uint64(position))
	copy(covered[8:], header)
	return checksum(covered[:])
}

// appendFrame appends payload as the frame at a position in the file.
func appendFrame(dst []byte, position int64, payload []byte) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(payload)))
	dst = binary.BigEndian.AppendUint32(dst, checksum(payload))
	dst = binary.BigEndian.AppendUint32(dst, headerChecksum(dst[len(dst)-8:], position))
	return append(dst, payload...)
}

// frameAt returns the payload of the frame at position, or nil if there is no whole one.
func frameAt(file []byte, position int) []byte {
	if len(file)-position < frameHeaderSize {
		return nil
	}
	header, rest := file[position:], file[position+frameHeaderSize:]
	length := uint64(binary.BigEndian.Uint32(header))
	if length == 0 || length > uint64(len(rest)) ||
		binary.BigEndian.Uint32(header[8:]) != headerChecksum(header, int64(position)) ||
		binary.BigEndian.Uint32(header[4:]) != checksum(rest[:length]) {
		return nil
	}
	return rest[:length]
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func appendBytes(dst, data []byte) []byte {
	return append(appendNumbers(dst, uint64(len(data))), data...)
}

func (c change) appendTo(dst []byte) []byte {
	dst = appendNumbers(dst, c.state.GetTerm(), c.state.GetVote(), c.state.GetCommit(), uint64(len(c.entries)))
	for _, entry := range c.entries {
		dst = appendNumbers(dst, entry.GetIndex(), entry.GetTerm(), uint64(entry.GetType()))
		dst = appendBytes(dst, entry.GetData())
	}
	return dst
}

// encode returns a whole file.
func (b base) encode() []byte {
	meta := b.snapshot.GetMetadata()
	members := meta.GetConfState()
	payload := appendNumbers(nil, formatVersion, uint64(b.identity.NodeID), b.identity.RaftID, meta.GetIndex(), meta.GetTerm())
	for _, ids := range [][]uint64{members.GetVoters(), members.GetLearners(), members.GetVotersOutgoing(), members.GetLearnersNext()} {
		payload = appendNumbers(appendNumbers(payload, uint64(len(ids))), ids...)
	}
	var autoLeave uint64
	if members.GetAutoLeave() {
		autoLeave = 1
	}
	payload = appendBytes(appendNumbers(payload, autoLeave), b.snapshot.GetData())
	return appendFrame([]byte(magic), int64(len(magic)), b.appendTo(payload))
}

// reader takes a payload apart. After a failure it gives only zeros.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) number() uint64 {
	value, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return value
}

// count reads the number of things that follow, each of at least one byte.
func (r *reader) count() int {
	n := r.number()
	if n > uint64(len(r.rest)) {
		r.rest, r.failed = nil, true
		return 0
	}
	return int(n)
}

func (r *reader) bytes() []byte {
	n := r.count()
	data := r.rest[:n:n]
	r.rest = r.rest[n:]
	return data
}

func (r *reader) numbers() (numbers []uint64) {
	for range r.count() {
		numbers = append(numbers, r.number())
	}
	return numbers
}

// change reads what ends every payload.
func (r *reader) change() (change, error) {
	c := change{state: &pb.HardState{Term: new(r.number()), Vote: new(r.number()), Commit: new(r.number())}}
	for n := r.count(); n > 0 && !r.failed; n-- {
		c.entries = append(c.entries, &pb.Entry{
			Index: new(r.number()), Term: new(r.number()), Type: new(pb.EntryType(r.number())), Data: r.bytes(),
		})
	}
	if r.failed || len(r.rest) > 0 {
		return change{}, errMalformed
	}
	return c, nil
}

func (r *reader) base() (b base, err error) {
	if version := r.number(); version != formatVersion {
		return base{}, fmt.Errorf("it has format version %d and this release reads %d; run the release that wrote it", version, formatVersion)
	}
	b.identity = Identity{NodeID: int32(r.number()), RaftID: r.number()}
	meta := &pb.SnapshotMetadata{Index: new(r.number()), Term: new(r.number())}
	meta.ConfState = &pb.ConfState{
		Voters: r.numbers(), Learners: r.numbers(), VotersOutgoing: r.numbers(), LearnersNext: r.numbers(),
		AutoLeave: new(r.number() != 0),
	}
	b.snapshot = &pb.Snapshot{Metadata: meta, Data: r.bytes()}
	b.change, err = r.change()
	return b, err
}

// memory returns a storage that holds what b does.
func (b base) memory() (*raft.MemoryStorage, error) {
	memory := raft.NewMemoryStorage()
	if err := memory.ApplySnapshot(b.snapshot); err != nil {
		return nil, err
	}
	return memory, b.applyTo(memory)
}

// applyTo first checks what Raft would panic on.
func (c change) applyTo(memory *raft.MemoryStorage) error {
	first, _ := memory.FirstIndex() // a MemoryStorage never fails to tell
	last, _ := memory.LastIndex()
	for i, entry := range c.entries {
		index := entry.GetIndex()
		if index < first || index > last+1 || i > 0 && index != last+1 {
			return fmt.Errorf("entry %d does not fit a log that holds %d to %d", index, first, last)
		}
		last = index
	}
	if commit := c.state.GetCommit(); commit < first-1 || commit > last {
		return fmt.Errorf("commit index %d does not fit a log that holds %d to %d", commit, first, last)
	}
	return errors.Join(memory.Append(c.entries), memory.SetHardState(c.state))
}
