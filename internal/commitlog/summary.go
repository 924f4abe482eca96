package commitlog

import (
	"encoding/binary"
	"hash/crc32"
)

// summary describes a whole segment, and vouches for its index files.
//
// Kafka's indexes carry no checksum, and no spot check can prove that a time
// index has the segment's greatest timestamp. So a .summary file, which Kafka
// ignores, lies beside them. Without one that fits, they are rebuilt.
type summary struct {
	base, next     int64 // the segment's offsets are from base and below next
	size           int64
	firstTimestamp int64 // the greatest in the first batch
	maxTimestamp   int64
	offsetOfMax    int64 // the last offset of the first batch that has maxTimestamp
	lastEpoch      int32 // the leader epoch of the last batch

	offsetsFile, timesFile fingerprint

	transactions coverage
	// oldestOpen is the first offset of the oldest transaction that is open at
	// the segment's end, or producer.NoneOpen. It is set if transactions is listed.
	oldestOpen  int64
	abortedFile fingerprint
}

// fingerprint identifies a file's content.
type fingerprint struct{ size, crc uint32 }

func fingerprintOf(content []byte) fingerprint {
	return fingerprint{size: uint32(len(content)), crc: crc32.Checksum(content, castagnoli())}
}

// castagnoli returns a table that the standard library builds once.
func castagnoli() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) }

// Only a segment with transactional batches needs the longer form.
const (
	plainVersion, plainBytes                 = 0, 76
	transactionalVersion, transactionalBytes = 1, 96
)

// fields lists the big-endian fields that lie between a file's version (4
// bytes) and the CRC-32C of all that precedes it.
func (s *summary) fields(version uint32) []any {
	fields := []any{
		&s.base, &s.next, &s.size, &s.firstTimestamp, &s.maxTimestamp, &s.offsetOfMax, &s.lastEpoch,
		&s.offsetsFile.size, &s.offsetsFile.crc, &s.timesFile.size, &s.timesFile.crc,
	}
	if version == transactionalVersion {
		fields = append(fields, (*int32)(&s.transactions), &s.oldestOpen, &s.abortedFile.size, &s.abortedFile.crc)
	}
	return fields
}

func (s summary) encode() []byte {
	version := uint32(plainVersion)
	if s.transactions != noTransactions {
		version = transactionalVersion
	}
	content := binary.BigEndian.AppendUint32(make([]byte, 0, transactionalBytes), version)
	for _, field := range s.fields(version) {
		content, _ = binary.Append(content, binary.BigEndian, field) // integers always encode
	}
	return binary.BigEndian.AppendUint32(content, crc32.Checksum(content, castagnoli()))
}

func parseSummary(content []byte) (s summary, ok bool) {
	version := uint32(plainVersion)
	if len(content) == transactionalBytes {
		version = transactionalVersion
	} else if len(content) != plainBytes {
		return summary{}, false
	}
	body, crc := content[:len(content)-crc32.Size], content[len(content)-crc32.Size:]
	if binary.BigEndian.Uint32(body) != version || binary.BigEndian.Uint32(crc) != crc32.Checksum(body, castagnoli()) {
		return summary{}, false
	}
	body = body[4:]
	for _, field := range s.fields(version) {
		n, _ := binary.Decode(body, binary.BigEndian, field) // the length was checked
		body = body[n:]
	}
	return s, true
}
