package wire

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// ReportLogsKey is a private API key. It has no route of its own: like any
// request for the controller, it travels inside one of the quorum's.
const ReportLogsKey = 10010

// ReportLogsRequest tells the controller how far a broker's logs reach for
// partitions that have no leader, so that it can elect the longest.
type ReportLogsRequest struct {
	reportLogsMessage
	BrokerID    int32
	BrokerEpoch int64
	Logs        []LogReport
}

// LogReport describes a log that cannot change before the next leader epoch.
type LogReport struct {
	TopicID   kafka.UUID
	Partition int32
	// LeaderEpoch is that of the leaderless state which the broker saw.
	LeaderEpoch int32
	// LastEpoch is the leader epoch of the log's last record, or -1.
	LastEpoch int32
	EndOffset int64
	// Epochs tells where the log's leader epochs start, oldest first. It shows
	// whether another replica's log is a prefix of this one. The oldest may be left out.
	Epochs []EpochStart
}

// EpochStart is the first offset of a leader epoch.
type EpochStart struct {
	Epoch  int32
	Offset int64
}

// ReportLogsResponse has an error if the broker's registration is not the current one.
type ReportLogsResponse struct {
	reportLogsMessage
	ErrorCode int16
}

// reportLogsMessage is what kmsg asks of a message about its key and versions.
type reportLogsMessage struct{}

func (reportLogsMessage) Key() int16        { return ReportLogsKey }
func (reportLogsMessage) MaxVersion() int16 { return 0 }
func (reportLogsMessage) GetVersion() int16 { return 0 }
func (reportLogsMessage) SetVersion(int16)  {}
func (reportLogsMessage) IsFlexible() bool  { return true }

// ResponseKind implements kmsg.Request.
func (*ReportLogsRequest) ResponseKind() kmsg.Response { return new(ReportLogsResponse) }

// AppendTo implements kmsg.Request.
func (r *ReportLogsRequest) AppendTo(dst []byte) []byte {
	out := writer{buf: dst, flexible: true}
	out.int32(r.BrokerID)
	out.int64(r.BrokerEpoch)
	out.length(len(r.Logs))
	for _, log := range r.Logs {
		out.buf = append(out.buf, log.TopicID[:]...)
		out.int32(log.Partition)
		out.int32(log.LeaderEpoch)
		out.int32(log.LastEpoch)
		out.int64(log.EndOffset)
		out.length(len(log.Epochs))
		for _, start := range log.Epochs {
			out.int32(start.Epoch)
			out.int64(start.Offset)
		}
		out.tags()
	}
	out.tags()
	return out.buf
}

// ReadFrom implements kmsg.Request.
func (r *ReportLogsRequest) ReadFrom(body []byte) error {
	in := reader{rest: body, flexible: true}
	*r = ReportLogsRequest{BrokerID: in.int32(), BrokerEpoch: in.int64()}
	for count := in.arrayLength(); count > 0 && in.err == nil; count-- {
		var log LogReport
		copy(log.TopicID[:], in.take(len(log.TopicID)))
		log.Partition, log.LeaderEpoch, log.LastEpoch, log.EndOffset = in.int32(), in.int32(), in.int32(), in.int64()
		for epochs := in.arrayLength(); epochs > 0 && in.err == nil; epochs-- {
			log.Epochs = append(log.Epochs, EpochStart{Epoch: in.int32(), Offset: in.int64()})
		}
		in.skipTags()
		r.Logs = append(r.Logs, log)
	}
	if in.skipTags(); in.err != nil {
		return fmt.Errorf("ReportLogs request: %w", in.err)
	}
	return nil
}

// RequestKind implements kmsg.Response.
func (*ReportLogsResponse) RequestKind() kmsg.Request { return new(ReportLogsRequest) }

// AppendTo implements kmsg.Response.
func (r *ReportLogsResponse) AppendTo(dst []byte) []byte {
	out := writer{buf: dst, flexible: true}
	out.int16(r.ErrorCode)
	out.tags()
	return out.buf
}

// ReadFrom implements kmsg.Response.
func (r *ReportLogsResponse) ReadFrom(body []byte) error {
	in := reader{rest: body, flexible: true}
	r.ErrorCode = in.int16()
	if in.skipTags(); in.err != nil {
		return fmt.Errorf("ReportLogs response: %w", in.err)
	}
	return nil
}
