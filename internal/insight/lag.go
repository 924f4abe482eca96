package insight

// MeasureLagKey is the API key of MeasureLag. Only brokers may send it, so Keys leaves it out.
const MeasureLagKey = 10050

// MeasureLag is how a group coordinator asks the leader of some partitions what
// lies ahead of committed offsets.
type MeasureLag struct {
	Positions []Position `json:"positions"`
	// ReadMs is how long the leader may read its logs for times. It gives the high watermarks in any case.
	ReadMs int64 `json:"readMs"`
}

func (MeasureLag) key(Backlogs) int16 { return MeasureLagKey }

// Position is a committed offset.
type Position struct {
	Topic     string `json:"t"`
	Partition int32  `json:"p"`
	Offset    int64  `json:"o"`
	// Timed says that the asker knows the time of the record there.
	Timed bool `json:"timed,omitempty"`
}

// Backlogs answers MeasureLag, position by position.
type Backlogs struct {
	Backlogs []Backlog `json:"backlogs"`
}

// Backlog is what lies ahead of a Position.
type Backlog struct {
	// Known is false unless the broker leads the partition and is sure of its high watermark.
	Known         bool  `json:"known,omitempty"`
	HighWatermark int64 `json:"hw,omitempty"`
	// Drained says that no record is left to read, though transaction markers may be.
	Drained bool `json:"drained,omitempty"`
	// OldestMs is the Unix time of the first batch that is left, and 0 if that was not found out.
	OldestMs int64 `json:"oldestMs,omitempty"`
}
