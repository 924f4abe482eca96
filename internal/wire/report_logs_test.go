package wire

import (
	"math"
	"reflect"
	"testing"
)

func sampleLogReports() *ReportLogsRequest {
	return &ReportLogsRequest{BrokerID: 3, BrokerEpoch: 1<<32 + 1<<31, Logs: []LogReport{
		{TopicID: [16]byte{1}, Partition: 2, LeaderEpoch: 5, LastEpoch: 4, EndOffset: math.MaxInt64, Epochs: []EpochStart{{1, 0}, {4, 1 << 40}}},
		{TopicID: [16]byte{15: 2}, LastEpoch: -1},
	}}
}

func TestReportLogsRoundTrip(t *testing.T) {
	sent, got := sampleLogReports(), new(ReportLogsRequest)
	body := sent.AppendTo(nil)
	if err := got.ReadFrom(body); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v, %v; want %+v", got, err, sent)
	}
	for length := range body {
		if got.ReadFrom(body[:length]) == nil {
			t.Errorf("a request cut to %d bytes was read", length)
		}
	}
	answer, read := &ReportLogsResponse{ErrorCode: 77}, sent.ResponseKind()
	if err := read.ReadFrom(answer.AppendTo(nil)); err != nil || !reflect.DeepEqual(read, answer) {
		t.Errorf("got %+v, %v; want %+v", read, err, answer)
	}
}

func FuzzReportLogs(f *testing.F) {
	f.Add(sampleLogReports().AppendTo(nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		var first, second ReportLogsRequest
		if first.ReadFrom(body) != nil {
			return
		}
		if err := second.ReadFrom(first.AppendTo(nil)); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
