package record

import (
	"fmt"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// maxListedFaults keeps a refusal small when every record of a batch is at fault.
const maxListedFaults = 100

// RecordsError refuses a well-formed batch for some of its records. It unwraps
// to a refusal with kafka.InvalidTimestamp if any timestamp is at fault, and
// with kafka.InvalidRecord otherwise.
type RecordsError struct {
	Records []RecordFault // in order; no more than the first hundred
	refusal error
}

// RecordFault names a record by its position in the batch, and says what is wrong with it.
type RecordFault struct { //nolint:revive // a Fault could be the batch's; this is one record's
	Index   int32
	Message string
}

func (e *RecordsError) Error() string { return e.refusal.Error() }
func (e *RecordsError) Unwrap() error { return e.refusal }

// faults collects the records at fault in one batch.
type faults struct {
	listed       []RecordFault
	count        int
	anyTimestamp bool
}

func (f *faults) nullKey(index int32) {
	if f.count++; f.count <= maxListedFaults {
		f.listed = append(f.listed, RecordFault{index, "the key is null, and a compacted topic needs one"})
	}
}

func (f *faults) timestamp(index int32, timestamp int64, allowed timeRange) {
	f.anyTimestamp = true
	if f.count++; f.count > maxListedFaults {
		return
	}
	message := fmt.Sprintf("timestamp %d is after %d, the latest that message.timestamp.after.max.ms allows", timestamp, allowed.latest)
	if timestamp < allowed.earliest {
		message = fmt.Sprintf("timestamp %d is before %d, the earliest that message.timestamp.before.max.ms allows", timestamp, allowed.earliest)
	}
	f.listed = append(f.listed, RecordFault{index, message})
}

func (f *faults) err() error {
	if f.count == 0 {
		return nil
	}
	code := kafka.InvalidRecord
	if f.anyTimestamp {
		code = kafka.InvalidTimestamp
	}
	first := f.listed[0]
	return &RecordsError{
		Records: f.listed,
		refusal: code.Errorf("the topic refuses %d of the batch's records; in record %d, %s", f.count, first.Index, first.Message),
	}
}
