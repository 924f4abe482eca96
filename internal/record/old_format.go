package record

import "encoding/binary"

// A message of format v0 or v1 is an offset, a length, and a CRC-32 of the rest,
// which starts with the magic. Its length and magic lie where a batch has them.
const (
	oldCRCAt       = 12 // the length counts from here
	leastOldLength = 14

	// OldHeaderSize is the size of the smallest such message.
	OldHeaderSize = oldCRCAt + leastOldLength
	// OldCRCFrom is where the bytes that its CRC covers begin.
	OldCRCFrom = magicAt
)

// OldHeader reads OldHeaderSize bytes as the start of a message from before Kafka 0.11,
// and reports false if they can't be one. Only its CRC tells such a message from damage.
func OldHeader(data []byte) (size int64, crc uint32, ok bool) {
	length := int64(binary.BigEndian.Uint32(data[lengthAt:]))
	return oldCRCAt + length, binary.BigEndian.Uint32(data[oldCRCAt:]), data[magicAt] < currentMagic && length >= leastOldLength
}
