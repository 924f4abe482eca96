package metadata

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const storedID = "01000000000000000000000000000000"

type storedRecord struct {
	record Record
	hex    string
}

// storedRecords has every type with every field set, in an order that applies.
// The bytes are on disks, so a change to them needs a new format level.
func storedRecords() []storedRecord {
	id := kafka.UUID{1}
	return []storedRecord{
		{&FormatLevel{Level: 1}, "0100 02"},
		{&Quorum{ClusterID: "c", ID: id, Voters: []Voter{{NodeID: 1, RaftID: 300}}}, "0200 0163" + storedID + "01 02 ac02"},
		{
			&Broker{
				ID: 1, Epoch: 2, Incarnation: id, Rack: "r", Endpoints: []Endpoint{{Listener: "L", Host: "h", Port: 9092, SecurityProtocol: 3}},
				Dirs: []kafka.UUID{id}, MinLevel: 1, MaxLevel: 2, Fenced: true, ShuttingDown: true,
			},
			"0300 02 04" + storedID + "0172 01 014c 0168 888e01 06 01" + storedID + "02 04 01 01",
		},
		{&CreateTopic{ID: id, Name: "t"}, "0400" + storedID + "0174"},
		{
			&SetPartition{TopicID: id, State: Partition{
				Leader: kafka.NoNode, LeaderEpoch: 2, PartitionEpoch: 3, Replicas: []int32{1, 2}, ISR: []int32{3}, ELR: []int32{4},
				LastKnownELR: []int32{5}, Wiped: []int32{6}, Adding: []int32{7}, Removing: []int32{8},
			}},
			"0600" + storedID + "00 01 04 06 020204 0106 0108 010a 010c 010e 0110",
		},
		{&SetConfig{Scope: TopicScope, TopicID: id, Key: "k", Value: "v"}, "0700 02" + storedID + "016b 0176 00"},
		{&SetConfig{Scope: BrokerScope, BrokerID: 1, Key: "k", Value: "v"}, "0700 04 02 016b 0176 00"},
		{&SetConfig{Scope: ControllerScope, Key: "k", Value: "v"}, "0700 08 016b 0176 00"},
		{&SetConfig{Scope: ClusterScope, Key: "k", Remove: true}, "0700 06 016b 00 01"},
		{&ProducerIDs{Next: 1000}, "0800 d00f"},
		{&SetConfig{Scope: GroupScope, Group: "g", Key: "k", Value: "v"}, "0700 0a 0167 016b 0176 00"},
		{
			&ACL{ID: id, ResourceType: 2, ResourceName: "t", PatternType: 3, Principal: "p", Host: "*", Operation: 4, Permission: 1},
			"0a00" + storedID + "04 0174 06 0170 012a 08 02",
		},
		{&DeleteACL{ID: id}, "0b00" + storedID},
		{&ScramCredential{ScramKey{"u", 2}, []byte{1}, []byte{2}, []byte{3}, 4096}, "0c00 0175 04 0101 0102 0103 8040"},
		{&DeleteScramCredential{ScramKey{"u", 2}}, "0d00 0175 04"},
		{
			&SetQuota{Entity: QuotaEntity{User: EntityPart{NamedPart, "u"}, ClientID: EntityPart{Kind: DefaultPart}}, Key: "k", Value: 2},
			"0e00 04 0175 02 00 00 00 016b 808080808080808040 00",
		},
		{&SetFeature{Name: GroupVersion}, "0f00 0d 67726f75702e76657273696f6e 00"},
		{&SetVoterAddress{NodeID: 1, Address: "h:1"}, "1000 02 03683a31"},
		{&UnregisterBroker{ID: 1}, "0900 02"},
		{&DeleteTopic{ID: id}, "0500" + storedID},
	}
}

func unhex(t *testing.T, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestStoredBytes(t *testing.T) {
	covered := make(map[recordType]bool)
	for _, stored := range storedRecords() {
		covered[stored.record.recordType()] = true
		data := unhex(t, stored.hex)
		if got := Encode(stored.record); !bytes.Equal(got, data) {
			t.Errorf("%T is stored as %x, want %x", stored.record, got, data)
		}
		for length := 1; length < len(data); length++ {
			if _, err := Decode(data[:length]); !errors.Is(err, errMalformed) {
				t.Errorf("%T cut to %d bytes: got %v", stored.record, length, err)
			}
		}
		records, err := Decode(data)
		clear(data)
		if err != nil || !reflect.DeepEqual(records, []Record{stored.record}) {
			t.Errorf("%T reads back as %+v, %v", stored.record, records, err)
		}
	}
	for number := range recordType(100) {
		if newRecord(number) != nil && !covered[number] {
			t.Errorf("record type %d has no stored example", number)
		}
	}
}

func TestDecodeRefusals(t *testing.T) {
	for name, test := range map[string]struct {
		hex  string
		want error
	}{
		"an unknown type":       {"7f00", ErrTooNew},
		"an unknown version":    {"0101 02", ErrTooNew},
		"a number too large":    {"0100 808004", errMalformed},
		"a flag of two":         {"0700 06 00 00 02", errMalformed},
		"a count beyond memory": {"0200 00" + storedID + "ffffffffffffff7f", errMalformed},
	} {
		if _, err := Decode(unhex(t, test.hex)); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

// Whatever decodes survives a round trip, and whatever also applies survives a snapshot.
func FuzzDecode(f *testing.F) {
	var batch []Record
	for _, stored := range storedRecords() {
		batch = append(batch, stored.record)
		f.Add(Encode(batch...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		records, err := Decode(data)
		if err != nil {
			return
		}
		if again, err := Decode(Encode(records...)); err != nil || !reflect.DeepEqual(again, records) {
			t.Fatalf("%+v came back as %+v, %v", records, again, err)
		}
		if image, err := Empty().Apply(1, records...); err == nil {
			restore(t, image)
		}
	})
}
