package txn

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// kafkasValue is a value as Kafka writes it, in the version that has no tags or the one that has.
func kafkasValue(version int16, phase Phase) []byte {
	value := kmsg.NewTxnMetadataValue()
	value.Version, value.ProducerID, value.ProducerEpoch, value.TimeoutMillis = version, 7, 3, 60_000
	value.State, value.ClientTransactionVersion, value.StartTimestamp, value.LastUpdateTimestamp = kmsg.TransactionState(phase), 2, 10, 20
	value.Topics = []kmsg.TxnMetadataValueTopic{{Topic: "b", Partitions: []int32{1, 0}}, {Topic: "a", Partitions: []int32{5}}}
	return value.AppendTo(nil)
}

func TestKafkasRecordsAreRead(t *testing.T) {
	want := Transaction{
		Producer: Producer{7, 3}, Phase: PrepareCommit, TimeoutMs: 60_000, StartedMs: 10, UpdatedMs: 20,
		Partitions: []kafka.TopicPartition{{Topic: "a", Partition: 5}, {Topic: "b"}, {Topic: "b", Partition: 1}},
		previousID: kafka.NoProducerID, nextID: kafka.NoProducerID, retryEpoch: kafka.NoProducerEpoch,
	}
	for version := range int16(2) {
		if version == 1 {
			want.Protocol, want.retryEpoch = Version2, 2
		}
		id, got, understood, err := decode([]byte("\x00\x00\x00\x04till"), kafkasValue(version, PrepareCommit))
		if err != nil || !understood || id != testID || !reflect.DeepEqual(got, &want) {
			t.Errorf("version %d gave %q, %+v and %v, want %+v", version, id, got, err, want)
		}
	}
}

func TestUnknownRecordsAreSkippedAndDamagedOnesRefused(t *testing.T) {
	key, value := appendKey(nil, testID), kafkasValue(1, Ongoing)
	for name, test := range map[string]struct {
		key, value []byte
		damaged    bool
	}{
		"a later key":      {key: []byte{0, 1}, value: value},
		"a later value":    {key: key, value: []byte{0, 2}},
		"no key":           {value: value, damaged: true},
		"a short key":      {key: key[:5], value: value, damaged: true},
		"an empty value":   {key: key, value: []byte{}, damaged: true},
		"a short value":    {key: key, value: value[:20], damaged: true},
		"an unknown state": {key: key, value: kafkasValue(1, 9), damaged: true},
	} {
		state := NewState(nil, expiration)
		if understood, err := state.Replay(test.key, test.value); understood || (err != nil) != test.damaged || len(state.entries) > 0 {
			t.Errorf("%s: understood %t, error %v, %d ids", name, understood, err, len(state.entries))
		}
	}
}

func FuzzTransactionRecords(f *testing.F) {
	key := appendKey(nil, testID)
	f.Add(key, kafkasValue(0, Ongoing))
	f.Add(key, kafkasValue(1, PrepareAbort))
	f.Add(key, appendValue(nil, &Transaction{Phase: CompleteAbort, Protocol: Version2, nextID: 9, retryEpoch: 5}))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		id, read, _, err := decode(key, value)
		if err != nil || read == nil {
			return
		}
		sameID, again, _, err := decode(appendKey(nil, id), appendValue(nil, read))
		if err != nil || sameID != id || !reflect.DeepEqual(again, read) {
			t.Fatalf("%+v was read back as %+v, with error %v", read, again, err)
		}
		// No stored values may make the state spin or panic.
		w := newWorld(t)
		w.log = []storedRecord{{key, value}}
		w.failOver()
		w.pass(expiration)
		w.mark(id)
		_, _ = w.init(id, NoProducer())
	})
}
