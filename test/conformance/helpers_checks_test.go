package conformance

import (
	"crypto/rand"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
)

// code is an error code that prints as its name.
type code int16

// The error codes of the log's and the topics' requests.
const (
	unknownServerError         code = -1
	none                       code = 0
	offsetOutOfRange           code = 1
	corruptMessage             code = 2
	unknownTopicOrPartition    code = 3
	notLeaderOrFollower        code = 6
	requestTimedOut            code = 7
	messageTooLarge            code = 10
	coordinatorLoadInProgress  code = 14
	invalidTopic               code = 17
	recordListTooLarge         code = 18
	invalidRequiredAcks        code = 21
	invalidTimestamp           code = 32
	unsupportedVersion         code = 35
	topicAlreadyExists         code = 36
	invalidPartitions          code = 37
	invalidReplicationFactor   code = 38
	invalidReplicaAssignment   code = 39
	invalidConfig              code = 40
	invalidRequest             code = 42
	policyViolation            code = 44
	outOfOrderSequenceNumber   code = 45
	invalidProducerEpoch       code = 47
	fetchSessionIDNotFound     code = 70
	invalidFetchSessionEpoch   code = 71
	topicDeletionDisabled      code = 73
	fencedLeaderEpoch          code = 74
	unknownLeaderEpoch         code = 75
	unsupportedCompressionType code = 76
	invalidRecord              code = 87
	unknownTopicID             code = 100
	fetchSessionTopicIDError   code = 106
	mismatchedEndpointType     code = 114
	unsupportedEndpointType    code = 115
	rebootstrapRequired        code = 129
)

func (c code) String() string {
	if c == none {
		return "NONE"
	}
	return fmt.Sprintf("%s (%d)", kerr.TypedErrorForCode(int16(c)).Message, int16(c))
}

// wantCode checks an error code, and ends the test if it is wrong: the fields beside it would mislead.
func wantCode(t *testing.T, what string, got int16, want code) {
	t.Helper()
	if code(got) != want {
		t.Fatalf("%s: got %s, want %s", what, code(got), want)
	}
}

// wantEqual compares deeply. A nil slice is not an empty one, as null is not empty on the wire.
func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	// cmp takes seconds over large values, so it only explains.
	if reflect.DeepEqual(got, want) {
		return
	}
	everyField := cmp.Exporter(func(reflect.Type) bool { return true })
	if diff := cmp.Diff(want, got, everyField); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// only returns the sole element of a list.
func only[T any](t *testing.T, list []T) T {
	t.Helper()
	if len(list) != 1 {
		t.Fatalf("got %d of %T, want one: %+v", len(list), *new(T), list)
	}
	return list[0]
}

// eventually polls until check returns nil.
func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}

// eachVersion runs a subtest for each version from first to last, with a connection to the shared broker.
func eachVersion(t *testing.T, first, last int16, test func(t *testing.T, c *client, version int16)) {
	t.Helper()
	for version := first; version <= last; version++ {
		t.Run(fmt.Sprintf("v%d", version), func(t *testing.T) { test(t, connect(t), version) })
	}
}

// since returns value at the versions that have its field, and otherwise what kmsg decodes in its absence.
func since[T any](first, version int16, value, absent T) T {
	if version >= first {
		return value
	}
	return absent
}

// uniqueName returns a topic or group name that no other test or run uses.
func uniqueName() string {
	return "conformance-" + strings.ToLower(rand.Text()[:12])
}
