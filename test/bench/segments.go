package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const (
	// The records' own times roll the segments, which spares the disk a gigabyte.
	recordsPerSegment = 50
	segmentMs         = 3_600_000
	recordSpacingMs   = (segmentMs + recordsPerSegment) / recordsPerSegment

	segmentRequests = 10_000
)

func segmentsWorkload() workload {
	const perRequest = "CPU µs a request"
	return workload{
		name: "segments", size: size{100, "segments in a partition"}, ownNode: true, run: manySegments,
		settings: func(*round) map[string]string { return map[string]string{"log.retention.check.interval.ms": "50"} },
		figures: []figure{
			{"`kill -9` until it serves again", "ms", lower, 0, 0},
			{"SIGTERM until it serves again", "ms", lower, 0, 0},
			{"Append", perRequest, lower, 0, 0},
			{"Fetch at a random offset", perRequest, lower, 0, 0},
			{"Find a random time", perRequest, lower, 0, 0},
			{"Retention deletes all but the last", "ms", lower, 0, 0},
		},
	}
}

// history is a partition whose records are evenly spaced in time, and end before now.
type history struct {
	*round
	records, firstMs int64
}

func (h history) timeOf(offset int64) int64 { return h.firstMs + offset*recordSpacingMs }

func manySegments(ctx context.Context, r *round) (values []float64, err error) {
	h := history{round: r, records: int64(r.size) * recordsPerSegment}
	h.firstMs = time.Now().UnixMilli() - h.records*recordSpacingMs
	if err := h.write(ctx); err != nil {
		return nil, err
	}
	if values, err = (spread{topics: []string{r.topic}, each: 1}).timeRestarts(ctx, r, h.records); err != nil {
		return nil, err
	}
	conn, err := rawclient.Dial(r.nodes[0].Addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	count, rng := int64(r.scaled(segmentRequests)), rand.New(rand.NewPCG(1, 2))
	for _, request := range []func(i int64) error{
		func(i int64) error { return appendAt(conn, r.topic, h.records+i, h.timeOf(h.records-1)) },
		func(int64) error {
			offset := rng.Int64N(h.records)
			return expectRecord(conn, &kmsg.FetchRequest{Version: 11, ReplicaID: -1, MaxBytes: 1, SessionEpoch: -1, Topics: fetchAt(r.topic, offset)}, offset)
		},
		func(int64) error { return h.expectByTime(conn, rng.Int64N(h.records)) },
	} {
		took, err := r.measure(func() (err error) {
			for i := int64(0); i < count && err == nil; i++ {
				err = request(i)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		values = append(values, took.cpu.Seconds()*1e6/float64(count))
	}
	took, err := r.measure(func() error { return h.trim(ctx) })
	return append(values, milliseconds(took.elapsed)), err
}

func (h history) write(ctx context.Context) error {
	if err := h.nodes[0].Restart(); err != nil {
		return err
	}
	client, err := h.client()
	if err != nil {
		return err
	}
	configs := map[string]*string{"segment.ms": new(fmt.Sprint(segmentMs - 1)), "retention.ms": new("-1")}
	if _, err := kadm.NewClient(client).CreateTopic(ctx, 1, 1, configs, h.topic); err != nil {
		return err
	}
	conn, err := rawclient.Dial(h.nodes[0].Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	for offset := range h.records {
		if err := appendAt(conn, h.topic, offset, h.timeOf(offset)); err != nil {
			return err
		}
	}
	if made := h.segments(); len(made) != h.size {
		return fmt.Errorf("the partition has %d segments, want %d", len(made), h.size)
	}
	return nil
}

func (h history) segments() []string {
	paths, _ := filepath.Glob(filepath.Join(h.nodes[0].DataDir, h.topic+"-0", "*.log")) // the pattern is sound
	return paths
}

func (h history) expectByTime(conn *rawclient.Conn, offset int64) error {
	response, err := conn.Call(&kmsg.ListOffsetsRequest{Version: 6, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: h.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: h.timeOf(offset)}}},
	}})
	if err != nil {
		return err
	}
	if found := response.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]; found.Offset != offset {
		return fmt.Errorf("the time of offset %d gives offset %d, with error code %d", offset, found.Offset, found.ErrorCode)
	}
	return nil
}

// trim lets retention have all but the active segment, and waits until their files are gone.
func (h history) trim(ctx context.Context) error {
	client, err := h.client()
	if err != nil {
		return err
	}
	admin, segments := kadm.NewClient(client), h.segments()
	if _, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.bytes", Value: new("1")}}, h.topic); err != nil {
		return err
	}
	for _, path := range segments[:len(segments)-1] {
		if err := awaitRemoval(ctx, path); err != nil {
			return err
		}
	}
	starts, err := admin.ListStartOffsets(ctx, h.topic)
	if start, _ := starts.Lookup(h.topic, 0); start.Offset != h.records-recordsPerSegment {
		return errors.Join(fmt.Errorf("after retention the log starts at %d, want %d", start.Offset, h.records-recordsPerSegment), err)
	}
	return nil
}
