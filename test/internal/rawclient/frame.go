package rawclient

import "encoding/binary"

// Header is a request header.
type Header struct {
	Key, Version  int16
	CorrelationID int32
	ClientID      *string
	// Flexible headers end in a section of tagged fields, which holds Tags.
	Flexible bool
	Tags     []Tag
}

// Tag is a tagged field.
type Tag struct {
	Number uint64
	Value  []byte
}

// Frame returns the size, the header and the body as they go on the wire.
func Frame(header Header, body []byte) []byte {
	frame := make([]byte, 4, 64+len(body))
	frame = binary.BigEndian.AppendUint16(frame, uint16(header.Key))
	frame = binary.BigEndian.AppendUint16(frame, uint16(header.Version))
	frame = binary.BigEndian.AppendUint32(frame, uint32(header.CorrelationID))
	if header.ClientID == nil {
		frame = append(frame, 0xff, 0xff)
	} else {
		frame = binary.BigEndian.AppendUint16(frame, uint16(len(*header.ClientID)))
		frame = append(frame, *header.ClientID...)
	}
	if header.Flexible {
		frame = binary.AppendUvarint(frame, uint64(len(header.Tags)))
		for _, tag := range header.Tags {
			frame = binary.AppendUvarint(frame, tag.Number)
			frame = binary.AppendUvarint(frame, uint64(len(tag.Value)))
			frame = append(frame, tag.Value...)
		}
	}
	frame = append(frame, body...)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}
