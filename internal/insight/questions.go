package insight

// DescribeReplicas asks a broker about its replicas of some topics, or of all
// if none is named. It leaves out the topics that the caller may not describe.
type DescribeReplicas struct {
	Topics []string `json:"topics,omitempty"`
}

func (DescribeReplicas) key(Replicas) int16 { return DescribeReplicasKey }

// Replicas answers DescribeReplicas.
type Replicas struct {
	Replicas []Replica `json:"replicas"`
}

// Replica is one broker's copy of a partition.
type Replica struct {
	Topic         string `json:"topic"`
	Partition     int32  `json:"partition"`
	Start         int64  `json:"start"`
	LastStable    int64  `json:"lastStable"`
	HighWatermark int64  `json:"highWatermark"`
	End           int64  `json:"end"`
	Bytes         int64  `json:"bytes"`
	MinISR        int    `json:"minISR"`
	Leading       bool   `json:"leading,omitempty"`
	// Followers gives a leader's knowledge of where their logs end.
	Followers map[int32]int64 `json:"followers,omitempty"`
}

// DescribeActivity asks a broker about those of some groups that it coordinates,
// or about all if none is named. It leaves out the groups that the caller may not describe.
type DescribeActivity struct {
	Groups []string `json:"groups,omitempty"`
}

func (DescribeActivity) key(Activities) int16 { return DescribeActivityKey }

// Activities answers DescribeActivity.
type Activities struct {
	ErrorCode int16      `json:"errorCode,omitempty"`
	Groups    []Activity `json:"groups"`
}

// Activity is when a group last did something, and what it waits for. A time is
// in Unix milliseconds, and 0 if it is not known.
type Activity struct {
	Group        string `json:"group"`
	Members      int    `json:"members"`
	LastCommitMs int64  `json:"lastCommitMs,omitempty"`
	// EmptySinceMs is when the last member of a classic group left.
	EmptySinceMs int64    `json:"emptySinceMs,omitempty"`
	Holdups      []Holdup `json:"holdups,omitempty"`
}

// Holdup is a member that a rebalance waits for.
type Holdup struct {
	MemberID string `json:"memberID"`
	ClientID string `json:"clientID"`
	Host     string `json:"host"`
	// Owes is the step that it has not taken: one of the constants below.
	Owes string `json:"owes"`
	// DeadlineMs is when the group gives up on it.
	DeadlineMs int64 `json:"deadlineMs,omitempty"`
}

// What a member may owe its group.
const (
	OwesJoin       = "join"
	OwesAssignment = "assignment"
	OwesRevocation = "revocation"
)

// CompactTopic has a broker compact its replicas of a topic at once. It needs Alter on the topic.
type CompactTopic struct {
	Topic string `json:"topic"`
}

func (CompactTopic) key(Compactions) int16 { return CompactTopicKey }

// Compactions answers CompactTopic, when the work is done.
type Compactions struct {
	ErrorCode    int16        `json:"errorCode,omitempty"`
	ErrorMessage *string      `json:"errorMessage,omitempty"`
	Partitions   []Compaction `json:"partitions"`
}

// Compaction gives a replica's size on either side of its compaction.
type Compaction struct {
	Partition   int32 `json:"partition"`
	BytesBefore int64 `json:"bytesBefore"`
	BytesAfter  int64 `json:"bytesAfter"`
}
