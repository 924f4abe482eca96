// Package insight holds the requests by which Tidemark's own tools ask a broker
// what Kafka's APIs can't tell. They travel on the client listener, under
// private API keys and the same ACLs.
//
// Their bodies are JSON, so that either side may be a release with more fields.
package insight

import (
	"encoding/json"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The API keys.
const (
	DescribeReplicasKey = 10040
	DescribeActivityKey = 10041
	CompactTopicKey     = 10042
)

// Keys lists them all.
func Keys() []int16 { return []int16{DescribeReplicasKey, DescribeActivityKey, CompactTopicKey} }

// Software is the name by which a client asks ApiVersions to list the keys. Others would only be puzzled by them.
const Software = "tidemark-admin"

// LongestCompaction is how long a client waits for CompactTopic.
const LongestCompaction = 24 * time.Hour

// Question is the body of a request that is answered by an A.
type Question[A any] interface {
	// key ties a question to its API key and, by its argument, to its answer.
	key(A) int16
}

// Request carries a question as a kmsg.Request.
type Request[Q Question[A], A any] struct {
	unversioned
	Question Q
}

// Response carries an answer as a kmsg.Response.
type Response[Q Question[A], A any] struct {
	unversioned
	Answer A
}

type unversioned struct{}

func (unversioned) MaxVersion() int16 { return 0 }
func (unversioned) GetVersion() int16 { return 0 }
func (unversioned) SetVersion(int16)  {}
func (unversioned) IsFlexible() bool  { return true }

// Key implements kmsg.Request.
func (r *Request[Q, A]) Key() int16 { return r.Question.key(*new(A)) }

// Timeout implements kmsg.TimeoutRequest, by which a client waits longer than it usually does.
func (r *Request[Q, A]) Timeout() int32 {
	if r.Key() == CompactTopicKey {
		return int32(LongestCompaction.Milliseconds())
	}
	return 0
}

// AppendTo implements kmsg.Request.
func (r *Request[Q, A]) AppendTo(dst []byte) []byte { return appendJSON(dst, r.Question) }

// ReadFrom implements kmsg.Request.
func (r *Request[Q, A]) ReadFrom(body []byte) error { return json.Unmarshal(body, &r.Question) }

// ResponseKind implements kmsg.Request.
func (*Request[Q, A]) ResponseKind() kmsg.Response { return new(Response[Q, A]) }

// Key implements kmsg.Response.
func (r *Response[Q, A]) Key() int16 { return r.RequestKind().Key() }

// AppendTo implements kmsg.Response.
func (r *Response[Q, A]) AppendTo(dst []byte) []byte { return appendJSON(dst, r.Answer) }

// ReadFrom implements kmsg.Response.
func (r *Response[Q, A]) ReadFrom(body []byte) error { return json.Unmarshal(body, &r.Answer) }

// RequestKind implements kmsg.Response.
func (*Response[Q, A]) RequestKind() kmsg.Request { return new(Request[Q, A]) }

func appendJSON(dst []byte, value any) []byte {
	text, _ := json.Marshal(value) // the bodies hold only strings and whole numbers
	return append(dst, text...)
}
