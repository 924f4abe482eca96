package compat

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

const passingPrefix = "passing-"

// startPassersBy makes topics, groups, producers and connections that are never seen again. Each has a
// new name, so whatever a node keeps of one adds up.
func (l *mixedLoad) startPassersBy() {
	client := l.client(enduring()...)
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(1000)
	l.repeat("topics made, read by a group and deleted", 500*time.Millisecond, func(ctx context.Context, number int64) error {
		name := fmt.Sprint(passingPrefix, number)
		// While a node is down, there are not three to hold it.
		err := persist(ctx, func() error {
			_, err := admin.CreateTopic(ctx, 2, 2, nil, name)
			return unless(err, kerr.TopicAlreadyExists)
		})
		if err == nil {
			err = l.useTopic(ctx, name, groupProtocols[number%2])
		}
		if err != nil {
			return err
		}
		return persist(ctx, func() error { return deletePassingTopics(ctx, client, admin) })
	})
	l.repeat("groups left to expire", 50*time.Millisecond, func(_ context.Context, number int64) error {
		return unless(l.abandonGroup(fmt.Sprint("abandoned-", number), number), errUnanswered)
	})
	l.repeat("connections dropped in mid-request", 50*time.Millisecond, func(_ context.Context, number int64) error {
		l.dropConnection(number)
		return nil
	})
}

func (l *mixedLoad) useTopic(ctx context.Context, name string, protocol []kgo.Opt) error {
	client, err := l.newClient(append(memberOf(name, name, protocol), kgo.ClientID(name))...)
	if err != nil {
		return err
	}
	defer client.Close()
	records := []*kgo.Record{{Topic: name, Value: trafficValue(0, 0)}, {Topic: name, Partition: 1, Value: trafficValue(1, 0)}}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	unread := map[int32]bool{0: true, 1: true}
	return readUntil(ctx, client, func(r *kgo.Record) error { delete(unread, r.Partition); return checkTraffic(r) }, func() bool { return len(unread) == 0 })
}

// deletePassingTopics also finds a topic that came back, from a request that had waited in a paused node.
func deletePassingTopics(ctx context.Context, client *kgo.Client, admin *kadm.Client) error {
	listed, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, topic := range listed.Topics {
		if strings.HasPrefix(*topic.Topic, passingPrefix) {
			_, deleteErr := admin.DeleteTopic(ctx, *topic.Topic)
			err = errors.Join(err, unless(deleteErr, kerr.UnknownTopicOrPartition))
		}
	}
	return err
}

// abandonGroup leaves an offset, a classic member or a consumer group's member behind.
func (l *mixedLoad) abandonGroup(group string, number int64) (err error) {
	const timeoutMillis = 6000
	switch number % 3 {
	case 0:
		outsider := participant{fleet: l.fleet, group: group, generation: -1}
		err = outsider.commit(number)
	case 1:
		_, err = askCoordinator(l.fleet, group, &kmsg.JoinGroupRequest{
			Version: 3, Group: group, SessionTimeoutMillis: timeoutMillis, RebalanceTimeoutMillis: timeoutMillis,
			ProtocolType: "test", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "solo"}},
		}, func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
	default:
		_, err = askCoordinator(l.fleet, group, &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: group, MemberID: group, RebalanceTimeoutMillis: timeoutMillis,
			SubscribedTopicRegex: new(trafficTopic + "|" + group), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		}, func(r *kmsg.ConsumerGroupHeartbeatResponse) int16 { return r.ErrorCode })
	}
	return err
}

// dropConnection hangs up during an hour's long poll, or halfway through sending one. A node that is down refuses it.
func (l *mixedLoad) dropConnection(number int64) {
	conn, err := l.access.Dial(l.seeds[number%3], time.Second)
	if err != nil {
		return
	}
	defer conn.Close()
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.PartitionMaxBytes = 1
	poll := kmsg.NewPtrFetchRequest()
	poll.Version, poll.MinBytes, poll.MaxWaitMillis, poll.SessionEpoch = 11, 1<<30, int32(time.Hour.Milliseconds()), 0
	poll.Topics = []kmsg.FetchRequestTopic{{Topic: tableTopic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	frame := rawclient.Frame(conn.Header(poll), poll.AppendTo(nil))
	_ = conn.Write(frame[:len(frame)>>(number%2)]) // the node may have been killed since
}

// persist tries until it succeeds or the context ends.
func persist(ctx context.Context, try func() error) error {
	for {
		if err := try(); err == nil || !await(ctx, 200*time.Millisecond) {
			return err
		}
	}
}

func unless(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
