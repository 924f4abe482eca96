package server

import (
	"context"
	"net"

	"github.com/tidemark-broker/tidemark/internal/wire"
)

// Handler gives requests their meaning. An error or a panic from any of its
// functions closes that one connection, after the answers to earlier requests.
type Handler interface {
	// Admit is asked once a frame's key and version have arrived.
	Admit(listener string, key, version int16) (Policy, error)
	// Handle runs on the connection's reading goroutine. It fills out, leaves
	// it empty to send no answer, or returns a Later. Answers to earlier
	// requests may wait for it to return, so long waits belong in a Later.
	//
	// A request that arrived before its client hung up is still handled, and
	// ctx ends only when the server gives up on the connection.
	Handle(ctx context.Context, request *Request, out *wire.Response) (Later, error)
}

// Later finishes a request on the connection's second goroutine, in request
// order. Its ctx also ends when the client hangs up. A Later that Handle
// returned without an error is always called, even then.
type Later func(ctx context.Context, out *wire.Response) error

// Policy says how the server treats one kind of request.
type Policy struct {
	// MaxBytes bounds the frame. With 0, only Options.MaxRequestBytes does.
	MaxBytes int
	// Pipelined lets the request start while the Laters of earlier Pipelined
	// ones are pending. Any other request waits for all before it.
	Pipelined bool
	// Amplification is the memory that decoding may take for each byte of the
	// frame. It is charged to the budget while Handle runs.
	Amplification int
	// DecodingBytes, if set, gives that memory for a body whose size says little about it.
	DecodingBytes func(version int16, body []byte) int
	// KeptPercent is how much of that memory a Later holds on to.
	KeptPercent int
	// Lengthy marks a request whose answer can be huge however small it is
	// itself. Few of one kind are handled at a time, so Handle must not block.
	Lengthy bool
}

// Request is one request. It and the bytes of Body are valid only during
// Handle: afterwards the memory is reused or unmapped.
type Request struct {
	wire.RequestHeader
	Body   []byte
	Client *Client
}

// Anonymous is the principal of a client that has not proved who it is.
const Anonymous = "User:ANONYMOUS"

// Client is the other end of one connection.
type Client struct {
	Listener      string
	Remote, Local net.Addr
	// Host is the IP address of Remote.
	Host string
	// Principal is who the client has proved to be, as in "User:orders". Until then it is Anonymous.
	Principal string
	// State is the handler's own. Handle and a Later may run at the same time.
	State any
	// Peer, if Handle sets it, marks another broker. Its later requests have a
	// budget that clients cannot fill, and it is the last to be closed for memory.
	Peer bool
	// Closed, if Handle sets it, is called once the connection has ended.
	Closed func()
}

func newClient(listener string, socket net.Conn) Client {
	client := Client{Listener: listener, Principal: Anonymous, Remote: socket.RemoteAddr(), Local: socket.LocalAddr()}
	if address, ok := client.Remote.(*net.TCPAddr); ok {
		client.Host = address.IP.String()
	}
	return client
}
