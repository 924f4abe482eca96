package record

import "encoding/binary"

// ControlType is the kind of a control record. Its key is a version and this type, of two bytes each.
type ControlType int16

// The control types. Those after the two markers occur only in Kafka's metadata log.
const (
	AbortMarker ControlType = iota
	CommitMarker
	LeaderChange
	SnapshotHeader
	SnapshotFooter
	QuorumVersion
	QuorumVoters
)

const controlKeyBytes = 4

// ControlTypeOf reads a control record's key. It reports false for one that is too short.
func ControlTypeOf(key []byte) (ControlType, bool) {
	if len(key) < controlKeyBytes {
		return 0, false
	}
	return ControlType(binary.BigEndian.Uint16(key[2:])), true
}
