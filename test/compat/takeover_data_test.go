//go:build clients

package compat

import (
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

// fill has Kafka write some of everything that a takeover must carry.
func (k *predecessor) fill() {
	k.create("codecs", 2, map[string]string{"retention.ms": "86400000", "max.message.bytes": "500000"})
	for _, codec := range allCodecs() {
		k.write(numbered("codecs", 20), franzCodec(codec))
	}
	k.alterSettings()
	k.addAndRemoveObstacles()
	k.compact()
	k.trimAndRecreate()

	k.create("retried", 1, nil)
	k.producer = k.newProducerID()
	for ; k.sequence < 3; k.sequence++ {
		k.produceInSequence(k.sequence)
	}

	k.commit("manual", 7)
	k.consumeInGroup("classic")
	k.consumeInGroup("kip848", kgo.ServerSideBalancer())
	k.beginRebalance()
	k.transact()
}

// create waits until the topic is usable, which Kafka's answer does not promise.
func (k *predecessor) create(topic string, partitions int32, settings map[string]string) {
	k.createTopic(topic, partitions, settings)
	eventually(k.t, "topic "+topic, func() error {
		if ends := k.ends(topic); len(ends) != int(partitions) {
			return fmt.Errorf("it ends at %v", ends)
		}
		return nil
	})
}

func numbered(topic string, count int) (records []*kgo.Record) {
	for i := range count {
		records = append(records, &kgo.Record{
			Topic: topic, Key: fmt.Append(nil, "key-", i), Value: []byte(strings.Repeat("tide ", 20+i)),
			Headers: []kgo.RecordHeader{{Key: "number", Value: []byte{byte(i)}}},
		})
	}
	return records
}

func (k *predecessor) alterSettings() {
	admin, ctx := k.admin(), bounded(k.t)
	check := func(responses kadm.AlterConfigsResponses, err error) {
		must(k.t, "changing settings", err)
		must(k.t, "changing settings", responses[0].Err)
	}
	check(admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "log.retention.ms", Value: new("999999999")}}))
	check(admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "message.max.bytes", Value: new("700000")}}, k.ID))
	check(admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Op: kadm.DeleteConfig, Name: "max.message.bytes"}, {Name: "flush.ms", Value: new("60000")}}, "codecs"))
}

// addAndRemoveObstacles leaves records of a quota and a credential, which must cancel out.
func (k *predecessor) addAndRemoveObstacles() {
	admin, ctx := k.admin(), bounded(k.t)
	for _, remove := range []bool{false, true} {
		altered, err := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("ann")}, {Type: "client-id"}},
			Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1024, Remove: remove}},
		}})
		must(k.t, "changing a quota", err)
		must(k.t, "changing a quota", altered[0].Err)
	}
	check := func(altered kadm.AlteredUserSCRAMs, err error) {
		must(k.t, "changing a credential", err)
		must(k.t, "changing a credential", altered.Error())
	}
	check(admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: "ann", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "tide"}}))
	check(admin.AlterUserSCRAMs(ctx, []kadm.DeleteSCRAM{{User: "ann", Mechanism: kadm.ScramSha256}}, nil))
}

// compact leaves gaps, a tombstone and nothing more to clean, so that the log stands still.
func (k *predecessor) compact() {
	const keys, rounds = 5, 4
	k.create("compacted", 1, map[string]string{"cleanup.policy": "compact", "segment.ms": "1000", "min.cleanable.dirty.ratio": "0"})
	began := time.Now().Add(-time.Minute)
	for round := range rounds + 1 {
		records := numbered("compacted", keys-round) // each round leaves one key with its last value
		for _, r := range records {
			r.Timestamp = began.Add(time.Duration(round) * 5 * time.Second) // which rolls the segment
		}
		if round == rounds-1 {
			records[1].Value = nil
		}
		k.write(records)
	}
	admin := k.admin()
	eventually(k.t, "Kafka to compact", func() error {
		const want = keys + 1 + 2 // the active segment repeats a key, and two lines are not records
		if lines := k.readPartition(bounded(k.t), admin, "compacted", 0); len(lines) != want {
			return fmt.Errorf("it has %q", lines)
		}
		return nil
	})
}

func (k *predecessor) trimAndRecreate() {
	admin, ctx := k.admin(), bounded(k.t)
	k.create("trimmed", 1, nil)
	k.write(numbered("trimmed", 10))
	deleted, err := admin.DeleteRecords(ctx, kadm.Offsets{"trimmed": {0: {Topic: "trimmed", At: 3}}})
	must(k.t, "deleting records", err)
	must(k.t, "deleting records", deleted.Error())

	k.create("recreated", 3, map[string]string{"segment.ms": "7777777"})
	k.write(numbered("recreated", 10))
	_, err = admin.DeleteTopic(ctx, "recreated")
	must(k.t, "deleting a topic", err)
	// A restarted Kafka 4.4 gives a topic the settings of the deleted one of its name, unless it has its own.
	k.create("recreated", 1, map[string]string{"segment.ms": "8888888"})
	k.write(numbered("recreated", 2))
}

func (k *predecessor) newProducerID() int64 {
	id, _, err := k.client().ProducerID(bounded(k.t))
	must(k.t, "asking for a producer id", err)
	return id
}

// produceInSequence sends a batch of one record, whose offset must be its sequence.
func (k *predecessor) produceInSequence(sequence int32) {
	k.t.Helper()
	records := batch.New(batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte("once")}).From(k.producer, 0, sequence).Bytes()
	response, err := ask[*kmsg.ProduceResponse](k.Node, &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "retried", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
	}})
	must(k.t, "producing", err)
	if result := response.Topics[0].Partitions[0]; result.ErrorCode != 0 || result.BaseOffset != int64(sequence) {
		k.t.Fatalf("sequence %d got offset %d and the error %v", sequence, result.BaseOffset, kerr.ErrorForCode(result.ErrorCode))
	}
}

func (k *predecessor) expectRetryToBeRecognised() { k.produceInSequence(k.sequence - 1) }

func (k *predecessor) commit(group string, offset int64) {
	offsets := kadm.Offsets{"codecs": {0: {Topic: "codecs", At: offset, LeaderEpoch: -1}}}
	must(k.t, "committing", k.admin().CommitAllOffsets(bounded(k.t), group, offsets))
}

func (k *predecessor) consumeInGroup(group string, options ...kgo.Opt) {
	client, ctx := k.client(append(options, kgo.ConsumerGroup(group), kgo.ConsumeTopics("codecs"), kgo.DisableAutoCommit())...), bounded(k.t)
	defer client.Close()
	must(k.t, "consuming", client.PollRecords(ctx, 11).Err())
	must(k.t, "committing", client.CommitUncommittedOffsets(ctx))
	response, err := ask[*kmsg.ListGroupsResponse](k.Node, &kmsg.ListGroupsRequest{Version: 5, TypesFilter: []string{"consumer"}})
	must(k.t, "listing groups", err)
	if isNew := len(response.Groups) > 0; isNew != (group == "kip848") {
		k.t.Fatalf("after group %s, those of the new protocol are %+v", group, response.Groups)
	}
}

// transact commits a transaction with records and offsets, and aborts one that has only offsets.
func (k *predecessor) transact() {
	const id, group = "copier", "transactional"
	k.create("copied", 1, nil)
	client, ctx := k.client(kgo.TransactionalID(id)), bounded(k.t)
	defer client.Close()
	must(k.t, "beginning a transaction", client.BeginTransaction())
	must(k.t, "producing", client.ProduceSync(ctx, numbered("copied", 3)...).FirstErr())
	must(k.t, "committing a transaction", client.EndTransaction(ctx, kgo.TryCommit))

	call := func(request kmsg.Request, code func(kmsg.Response) int16) {
		eventually(k.t, kmsg.NameForKey(request.Key()), func() error {
			response, err := ask[kmsg.Response](k.Node, request)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(code(response))
		})
	}
	var producer *kmsg.InitProducerIDResponse
	// Starting the next producer waits for the markers of the last.
	begin := func() {
		call(&kmsg.InitProducerIDRequest{Version: 1, TransactionalID: new(id), TransactionTimeoutMillis: 60_000},
			func(r kmsg.Response) int16 { producer = r.(*kmsg.InitProducerIDResponse); return producer.ErrorCode })
	}
	begin()
	for i, commit := range []bool{true, false} {
		call(&kmsg.AddOffsetsToTxnRequest{Version: 1, TransactionalID: id, ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch, Group: group},
			func(r kmsg.Response) int16 { return r.(*kmsg.AddOffsetsToTxnResponse).ErrorCode })
		call(&kmsg.TxnOffsetCommitRequest{Version: 1, TransactionalID: id, ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch, Group: group,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "codecs", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: int64(20 + i)}}}}},
			func(r kmsg.Response) int16 {
				return r.(*kmsg.TxnOffsetCommitResponse).Topics[0].Partitions[0].ErrorCode
			})
		call(&kmsg.EndTxnRequest{Version: 1, TransactionalID: id, ProducerID: producer.ProducerID, ProducerEpoch: producer.ProducerEpoch, Commit: commit},
			func(r kmsg.Response) int16 { return r.(*kmsg.EndTxnResponse).ErrorCode })
		begin()
	}
}
