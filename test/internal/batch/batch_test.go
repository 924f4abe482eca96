package batch

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func sample() Batch {
	return New(
		Record{Timestamp: 20, Key: []byte{}, Headers: []Header{{Key: "null"}, {Key: "", Value: []byte("x")}}},
		Record{Timestamp: 10, Value: []byte("value")},
	).From(7, 1, 100)
}

func TestParseReadsWhatBytesWrote(t *testing.T) {
	framed := sample().Compressed(Snappy)
	want, data := []Batch{framed}, framed.WithPayload(Xerial(framed.RecordBytes(), 8))
	for _, codec := range Codecs() {
		b := sample().Compressed(codec)
		want, data = append(want, b), append(data, b.Bytes()...)
	}
	cutShort := sample().Bytes()[:HeaderSize]

	got, err := Parse(append(data, cutShort...))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestParseRefusesDamage(t *testing.T) {
	flipped := sample().Bytes()
	flipped[len(flipped)-1] ^= 1
	miscounted := sample()
	miscounted.Count++
	for name, data := range map[string][]byte{
		"a flipped bit":  flipped,
		"a wrong count":  miscounted.Bytes(),
		"a short record": sample().WithPayload(sample().RecordBytes()[:5]),
	} {
		if _, err := Parse(data); err == nil {
			t.Errorf("%s went unnoticed", name)
		}
	}
}
