package txnlink

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/txn"
)

const self, second, third = 1, 2, 3

// neighbourhood is broker 1's Link, and stand-ins for brokers 1 to 3. Each leads one partition of "orders".
type neighbourhood struct {
	*Link
	t       *testing.T
	image   *metadata.Image
	servers sync.WaitGroup
	// verdict gives a broker's answer for a partition. It may wait.
	verdict func(broker int32) kafka.ErrorCode

	mu sync.Mutex
	// written has "partition@broker" for each marker that was taken.
	written  []string
	requests int
}

func inNeighbourhood(t *testing.T, test func(*neighbourhood)) {
	synctest.Test(t, func(t *testing.T) {
		n := &neighbourhood{t: t, image: metadata.Empty(), verdict: func(int32) kafka.ErrorCode { return kafka.None }}
		settings := &config.Node{ID: self, InterBrokerListener: "INTERNAL", Transactions: config.Transactions{VerifyPartitions: true}}
		n.Link = New(Options{Config: settings, Dial: n.dial, Troubles: zap.NewNop()})
		n.Attach(Local{WriteMarkers: func(_ context.Context, r *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
			return n.takeMarkers(self, r)
		}})
		n.publish(&metadata.CreateTopic{ID: kafka.UUID{1}, Name: "orders"}, ledBy(1, 0, self), ledBy(1, 1, second), ledBy(1, 2, third),
			&metadata.CreateTopic{ID: kafka.UUID{2}, Name: kafka.TransactionStateTopic}, ledBy(2, 0, second))
		for id := range int32(3) {
			n.publish(&metadata.Broker{ID: id + 1, Endpoints: []metadata.Endpoint{{Listener: "INTERNAL", Host: "broker", Port: id + 1}}})
		}
		defer n.servers.Wait()
		defer n.Close()
		test(n)
	})
}

func ledBy(topic byte, partition, leader int32) metadata.Record {
	return &metadata.SetPartition{TopicID: kafka.UUID{topic}, Index: partition, State: metadata.Partition{Leader: leader}}
}

func (n *neighbourhood) publish(records ...metadata.Record) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var err error
	if n.image, err = n.image.Apply(n.image.Index()+1, records...); err != nil {
		n.t.Error(err)
	}
	n.Apply(n.image, n.options.Config)
}

func (n *neighbourhood) dial(_ context.Context, address string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	n.servers.Go(func() {
		defer theirs.Close()
		for err := error(nil); err == nil; {
			err = n.serve(int32(address[len(address)-1]-'0'), theirs)
		}
	})
	return ours, nil
}

func (n *neighbourhood) serve(broker int32, conn net.Conn) error {
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(conn, frame); err != nil {
		return err
	}
	request := kmsg.RequestForKey(int16(binary.BigEndian.Uint16(frame)))
	request.SetVersion(int16(binary.BigEndian.Uint16(frame[2:])))
	if err := request.ReadFrom(frame[11+binary.BigEndian.Uint16(frame[8:]):]); err != nil {
		return err
	}
	n.mu.Lock()
	n.requests++
	n.mu.Unlock()
	var response kmsg.Response
	switch request := request.(type) {
	case *kmsg.WriteTxnMarkersRequest:
		response = n.takeMarkers(broker, request)
	case *kmsg.AddPartitionsToTxnRequest:
		response = n.takeClaims(broker, request)
	}
	response.SetVersion(request.GetVersion())
	body := response.AppendTo(append(frame[4:8:8], 0))
	_, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

func (n *neighbourhood) takeMarkers(broker int32, request *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	response, verdict := &kmsg.WriteTxnMarkersResponse{}, n.verdict(broker)
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, marker := range request.Markers {
		topic := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: marker.Topics[0].Topic}
		for _, index := range marker.Topics[0].Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: index, ErrorCode: int16(verdict)})
			if verdict == kafka.None {
				n.written = append(n.written, fmt.Sprint(index, "@", broker))
			}
		}
		response.Markers = append(response.Markers, kmsg.WriteTxnMarkersResponseMarker{ProducerID: marker.ProducerID, Topics: []kmsg.WriteTxnMarkersResponseMarkerTopic{topic}})
	}
	return response
}

func (n *neighbourhood) takeClaims(broker int32, request *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	response := &kmsg.AddPartitionsToTxnResponse{}
	for _, claim := range request.Transactions {
		response.Transactions = append(response.Transactions, kmsg.AddPartitionsToTxnResponseTransaction{
			TransactionalID: claim.TransactionalID,
			Topics: []kmsg.AddPartitionsToTxnResponseTransactionTopic{{
				Partitions: []kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{{ErrorCode: int16(n.verdict(broker))}},
			}},
		})
	}
	return response
}

func (n *neighbourhood) mark(partitions ...int32) error {
	marker := txn.Marker{Commit: true}
	for _, index := range partitions {
		marker.Partitions = append(marker.Partitions, kafka.TopicPartition{Topic: "orders", Partition: index})
	}
	ctx, cancel := context.WithTimeout(n.t.Context(), 10*time.Second)
	defer cancel()
	return n.WriteMarkers(ctx, marker, 0)
}

func (n *neighbourhood) check() error {
	return n.checkOf(txn.Producer{})
}

func (n *neighbourhood) checkOf(p txn.Producer) error {
	check := Check{TransactionalID: "till", Producer: p}
	check.Include(kafka.TopicPartition{Topic: "orders"}, kafka.NoEpoch)
	return n.Check(n.t.Context(), check)[0]
}

func (n *neighbourhood) wantWritten(err error, want ...string) {
	n.t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	if slices.Sort(n.written); err != nil || !slices.Equal(n.written, want) {
		n.t.Errorf("markers went to %v, with error %v; want %v", n.written, err, want)
	}
}

func TestMarkersAreRepeatedOnlyWhereTheyFailed(t *testing.T) {
	inNeighbourhood(t, func(n *neighbourhood) {
		healed := time.Now().Add(time.Second)
		n.verdict = func(broker int32) kafka.ErrorCode {
			if broker == third && time.Now().Before(healed) {
				return kafka.NotEnoughReplicas
			}
			return kafka.None
		}
		const deleted = 9
		n.wantWritten(n.mark(0, 1, 2, deleted), "0@1", "1@2", "2@3")
	})
}

func TestMarkersFollowALeaderThatFellSilent(t *testing.T) {
	inNeighbourhood(t, func(n *neighbourhood) {
		n.verdict = func(broker int32) kafka.ErrorCode {
			if broker == second {
				time.Sleep(time.Hour)
				return kafka.NotLeaderOrFollower
			}
			return kafka.None
		}
		time.AfterFunc(time.Second, func() { n.publish(ledBy(1, 1, kafka.NoNode)) })
		time.AfterFunc(2*time.Second, func() { n.publish(ledBy(1, 1, third)) })
		n.wantWritten(n.mark(1), "1@3")
	})
}

func TestOnlyALaterProducerEpochExcusesAMarker(t *testing.T) {
	for verdict, want := range map[kafka.ErrorCode]error{
		kafka.InvalidProducerEpoch: nil, kafka.TransactionCoordinatorFenced: context.DeadlineExceeded, kafka.UnknownTopicOrPartition: context.DeadlineExceeded,
	} {
		inNeighbourhood(t, func(n *neighbourhood) {
			n.verdict = func(int32) kafka.ErrorCode { return verdict }
			if err := n.mark(0, 1); !errors.Is(err, want) {
				t.Errorf("after %v: got %v, want %v", verdict, err, want)
			}
		})
	}
}

func TestMarkersShareRequestsWhenAllLanesAreBusy(t *testing.T) {
	inNeighbourhood(t, func(n *neighbourhood) {
		n.verdict = func(int32) kafka.ErrorCode { time.Sleep(time.Millisecond); return kafka.None }
		const transactions = 200
		errs := make([]error, transactions)
		var senders sync.WaitGroup
		for i := range errs {
			senders.Go(func() { errs[i] = n.mark(1) })
		}
		senders.Wait()
		n.wantWritten(errors.Join(errs...), slices.Repeat([]string{"1@2"}, transactions)...)
		if n.requests > 2*maxLanes {
			t.Errorf("they took %d requests", n.requests)
		}
	})
}

func TestChecksGiveOnlyCodesThatAWriteCanHave(t *testing.T) {
	for verdict, want := range map[kafka.ErrorCode]kafka.ErrorCode{
		kafka.None: kafka.None, kafka.ProducerFenced: kafka.InvalidProducerEpoch, kafka.TransactionAbortable: kafka.TransactionAbortable,
		kafka.NotCoordinator: kafka.CoordinatorNotAvailable, kafka.UnknownTopicOrPartition: kafka.CoordinatorNotAvailable,
	} {
		inNeighbourhood(t, func(n *neighbourhood) {
			n.verdict = func(int32) kafka.ErrorCode { return verdict }
			if got := kafka.CodeOf(n.check()); got != want {
				t.Errorf("%v became %v, want %v", verdict, got, want)
			}
		})
	}
}

func TestACheckFindsAMovedCoordinatorAndGivesUpOnASilentOne(t *testing.T) {
	inNeighbourhood(t, func(n *neighbourhood) {
		n.publish(ledBy(2, 0, kafka.NoNode))
		time.AfterFunc(checkPatience/2, func() { n.publish(ledBy(2, 0, third)) })
		if err := n.check(); err != nil {
			t.Error(err)
		}
	})
	inNeighbourhood(t, func(n *neighbourhood) {
		n.verdict = func(int32) kafka.ErrorCode { time.Sleep(time.Hour); return kafka.None }
		if began, err := time.Now(), n.check(); !errors.Is(err, kafka.CoordinatorNotAvailable) || time.Since(began) != checkTimeout {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestAWriteWithoutAProducerIsRefusedThoughNothingIsVerified(t *testing.T) {
	inNeighbourhood(t, func(n *neighbourhood) {
		n.options.Config.Transactions.VerifyPartitions = false
		n.verdict = func(int32) kafka.ErrorCode { return kafka.TransactionAbortable }
		if with, without := n.check(), n.checkOf(txn.NoProducer()); with != nil || !errors.Is(without, kafka.InvalidProducerIDMapping) {
			t.Errorf("got %v with a producer, and %v without", with, without)
		}
	})
}
