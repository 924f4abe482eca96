package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const (
	commitConnections = 4
	// pipelineDepth is small enough that the answers fit in the socket's buffer.
	pipelineDepth = 250
	// These are the last versions that name topics.
	commitVersion, offsetFetchVersion = 9, 9
)

// A commitLoad is groups without members that each commit to partition 0 of a topic.
type commitLoad struct {
	addr, topic string
	groups      int
}

func (commitLoad) group(index int) string { return fmt.Sprintf("group-%05d", index) }

// offset is another for every commit, so that a stale one or a stranger's shows.
func (l commitLoad) offset(group, turn int) int64 { return int64(turn*l.groups + group) }

// commitAll has the groups take turns, until each has made all its commits.
func (l commitLoad) commitAll(ctx context.Context) error {
	return l.share(ctx, func(ctx context.Context, conn *rawclient.Conn, groups []int) error {
		partition := []kmsg.OffsetCommitRequestTopicPartition{kmsg.NewOffsetCommitRequestTopicPartition()}
		request := &kmsg.OffsetCommitRequest{
			Version: commitVersion, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{Topic: l.topic, Partitions: partition}},
		}
		return pipeline(ctx, conn, len(groups)*commitsPerGroup, func(i int) kmsg.Request {
			group := groups[i%len(groups)]
			request.Group, partition[0].Offset = l.group(group), l.offset(group, i/len(groups))
			return request
		}, func(_ int, response kmsg.Response) error {
			return kerr.ErrorForCode(response.(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode)
		})
	})
}

// awaitOffsets asks for each group's offset until its coordinator answers. A wrong answer is an error.
func (l commitLoad) awaitOffsets(ctx context.Context, want func(group int) int64) error {
	topics := []kmsg.OffsetFetchRequestGroupTopic{{Topic: l.topic, Partitions: []int32{0}}}
	return l.share(ctx, func(ctx context.Context, conn *rawclient.Conn, groups []int) error {
		for {
			var again []int
			err := pipeline(ctx, conn, len(groups), func(i int) kmsg.Request {
				return &kmsg.OffsetFetchRequest{Version: offsetFetchVersion, Groups: []kmsg.OffsetFetchRequestGroup{
					{Group: l.group(groups[i]), MemberEpoch: -1, Topics: topics},
				}}
			}, func(i int, response kmsg.Response) error {
				answer := response.(*kmsg.OffsetFetchResponse).Groups[0]
				if err := kerr.ErrorForCode(answer.ErrorCode); kerr.IsRetriable(err) {
					again = append(again, groups[i])
				} else if err != nil {
					return err
				} else if got := answer.Topics[0].Partitions[0].Offset; got != want(groups[i]) {
					return fmt.Errorf("%s has offset %d, want %d", answer.Group, got, want(groups[i]))
				}
				return nil
			})
			if groups = again; err != nil || len(groups) == 0 {
				return err
			}
			if err := pause(ctx, 10*time.Millisecond); err != nil {
				return err
			}
		}
	})
}

// share deals the groups out to a few connections, and runs work on each.
func (l commitLoad) share(ctx context.Context, work func(context.Context, *rawclient.Conn, []int) error) error {
	running, ctx := errgroup.WithContext(ctx)
	for first := range commitConnections {
		var groups []int
		for group := first; group < l.groups; group += commitConnections {
			groups = append(groups, group)
		}
		running.Go(func() error {
			socket, err := new(net.Dialer).DialContext(ctx, "tcp", l.addr)
			if err != nil {
				return err
			}
			defer socket.Close()
			return work(ctx, rawclient.Over(bufferedSocket{socket, bufio.NewReaderSize(socket, 64<<10)}), groups)
		})
	}
	return running.Wait()
}

// bufferedSocket spares the client two system calls for each answer.
type bufferedSocket struct {
	net.Conn
	reader *bufio.Reader
}

func (s bufferedSocket) Read(into []byte) (int, error) { return s.reader.Read(into) }

// pipeline sends count requests, many in each write, and checks their answers.
func pipeline(ctx context.Context, conn *rawclient.Conn, count int, request func(i int) kmsg.Request, check func(i int, response kmsg.Response) error) error {
	var frames, body []byte
	var correlationIDs [pipelineDepth]int32
	var responses [pipelineDepth]kmsg.Response
	for first := 0; first < count && ctx.Err() == nil; first += pipelineDepth {
		depth := min(pipelineDepth, count-first)
		frames = frames[:0]
		for i := range depth {
			next := request(first + i)
			header := conn.Header(next)
			correlationIDs[i], responses[i], body = header.CorrelationID, next.ResponseKind(), next.AppendTo(body[:0])
			frames = append(frames, rawclient.Frame(header, body)...)
		}
		if err := conn.Write(frames); err != nil {
			return err
		}
		for i := range depth {
			if err := conn.Receive(correlationIDs[i], responses[i]); err != nil {
				return err
			}
			if err := check(first+i, responses[i]); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}
