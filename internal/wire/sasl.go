package wire

import "fmt"

// EncodeBare writes a SASL message in a frame without a header, as after version 0 of SaslHandshake.
func (r *Response) EncodeBare(message []byte) {
	r.Discard()
	r.out.int32(int32(len(message)))
	r.out.buf = append(r.out.buf, message...)
}

// SASLMessage gives the message in the body of a SaslAuthenticate request. Unlike
// kmsg it allocates nothing, whatever a client that has not logged in sends.
func SASLMessage(version int16, body []byte) ([]byte, error) {
	in := reader{rest: body, flexible: version >= 2}
	message := in.nullableBytes()
	if in.err != nil {
		return nil, fmt.Errorf("SASL message: %w", in.err)
	}
	return message, nil
}
