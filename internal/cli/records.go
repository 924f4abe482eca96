package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

// maxLineBytes stops input without line ends from filling memory.
const maxLineBytes = 64 << 20

// lineFormat says how a line of input becomes a record.
type lineFormat struct {
	separator string
	headers   settingFlags
}

func produceCommand() *cobra.Command {
	format := lineFormat{headers: settingFlags{}}
	command := &cobra.Command{
		Use: "produce TOPIC", Short: "Write each line of standard input as a record", Args: cobra.ExactArgs(1),
		Example: "  echo hello | tidemark produce greetings\n  tidemark produce users --key-separator : --header source=import < users.txt",
	}
	f := withClient(command)
	command.RunE, command.ValidArgsFunction = f.run(format.produce), f.completing(topicNames)
	command.Flags().StringVarP(&format.separator, "key-separator", "k", "", "the `text` between a line's key and its value; a line without it is a key's tombstone")
	command.Flags().Var(format.headers, "header", "a header for every record; may be repeated")
	return command
}

func (f *lineFormat) produce(s *session, args []string) error {
	var sent, failed int
	var firstFailure error
	how := admin.Production{Topic: args[0], Failed: func(_ *kgo.Record, err error) {
		if failed++; failed == 1 {
			firstFailure = err
		}
	}}
	err := s.cluster.Produce(s.ctx, how, func(yield func(*kgo.Record, error) bool) {
		lines := bufio.NewScanner(s.in)
		lines.Buffer(nil, maxLineBytes)
		for lines.Scan() {
			if sent++; !yield(f.record(bytes.Clone(lines.Bytes())), nil) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(nil, fmt.Errorf("line %d: %w", sent+1, err))
		}
	})
	switch {
	case err != nil:
		return err
	case failed > 0:
		return fmt.Errorf("%d of %s could not be written: %w", failed, counted(sent, "record"), firstFailure)
	}
	return s.done(map[string]int{"written": sent}, "Wrote %s.", counted(sent, "record"))
}

func (f *lineFormat) record(line []byte) *kgo.Record {
	record := &kgo.Record{Value: line}
	if f.separator != "" {
		record.Key, record.Value, _ = bytes.Cut(line, []byte(f.separator))
	}
	for _, key := range slices.Sorted(maps.Keys(f.headers)) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: key, Value: []byte(f.headers[key])})
	}
	return record
}

// unchosen is a partition or an offset that no flag gave.
const unchosen = -1

// reading is what `consume` was asked for.
type reading struct {
	admin.Consumption
	group, separator         string
	fromBeginning, committed bool
	partition                int32
	offset                   int64
}

func consumeCommand() *cobra.Command {
	var r reading
	command := &cobra.Command{
		Use: "consume TOPIC", Short: "Print a topic's records as they come", Args: cobra.ExactArgs(1),
		Long: "Print each record's value on a line, until interrupted. Values go into a pipe or a file as they are,\n" +
			"and to a terminal with control characters escaped. --json gives all of each record, one object a line.",
		Example: "  tidemark consume orders --from-beginning --idle 2s\n  tidemark consume orders --partition 0 --offset 5120 --count 1 --json",
	}
	f, flags := withClient(command), command.Flags()
	command.RunE, command.ValidArgsFunction = f.run(r.consume, r.adjust), f.completing(topicNames)
	flags.StringVarP(&r.group, "group", "g", "", "read as a member of this `group`, and commit")
	flags.BoolVar(&r.fromBeginning, "from-beginning", false, "start at the oldest record, unless the group has an offset")
	flags.BoolVar(&r.committed, "committed", false, "leave out aborted and open transactions")
	flags.Int32VarP(&r.partition, "partition", "p", unchosen, "read only this partition")
	flags.Int64VarP(&r.offset, "offset", "o", unchosen, "start at this offset of --partition")
	flags.Int64VarP(&r.MaxRecords, "count", "n", 0, "stop after so many records")
	flags.DurationVar(&r.IdleTimeout, "idle", 0, "stop when no record has come for so long")
	flags.StringVarP(&r.separator, "key-separator", "k", "", "print each key, and this `text` before the value")
	command.MarkFlagsMutuallyExclusive("group", "partition")
	command.MarkFlagsMutuallyExclusive("offset", "from-beginning")
	return command
}

func (r *reading) adjust(properties map[string]string) {
	if r.group != "" {
		properties["group.id"] = r.group
	}
	if r.fromBeginning {
		properties["auto.offset.reset"] = "earliest"
	}
	if r.committed {
		properties["isolation.level"] = "read_committed"
	}
}

// locate finds where to start. It refuses a place that is not there, where a consumer would wait for ever or skip to the end.
func (r *reading) locate(s *session) error {
	switch topic, err := s.cluster.Topic(s.ctx, r.Topic); {
	case err != nil:
		return fmt.Errorf("%s: %w", r.Topic, err)
	case r.partition < unchosen || int(r.partition) >= len(topic.Partitions):
		return fmt.Errorf("%s has no partition %d", r.Topic, r.partition)
	case r.partition == unchosen && r.offset != unchosen:
		return errors.New("--offset needs --partition")
	case r.partition == unchosen:
		return nil
	}
	r.Partition, r.Offset = &r.partition, kgo.NewOffset().AtEnd()
	if r.fromBeginning {
		r.Offset = kgo.NewOffset().AtStart()
	} else if r.offset != unchosen {
		r.Offset = kgo.NewOffset().At(r.offset)
		return s.cluster.CheckOffset(s.ctx, admin.TopicPartition{Topic: r.Topic, Partition: r.partition}, r.offset)
	}
	return nil
}

func (r *reading) consume(s *session, args []string) error {
	if r.MaxRecords < 0 || r.IdleTimeout < 0 {
		return errors.New("--count and --idle cannot be negative")
	}
	r.Topic = args[0]
	if err := r.locate(s); err != nil {
		return err
	}
	// A consumer whose reader has gone, as head does, still leaves its group.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := s.untilInterrupted()
	defer stop()
	out, forPeople := newLogPrinter(s.out, s.asJSON), isTerminal(s.out)
	err := s.cluster.Consume(ctx, r.Consumption, func(records []*kgo.Record) error {
		for _, record := range records {
			if s.asJSON {
				putRecordJSON(out, record)
			} else {
				r.putLine(out, record, forPeople)
			}
		}
		return out.Flush()
	})
	switch {
	case errors.Is(err, admin.ErrIdle):
		return nil
	case errors.Is(err, syscall.EPIPE):
		return statusClosedPipe
	}
	return err
}

func (r *reading) putLine(out *logPrinter, record *kgo.Record, forPeople bool) {
	put := out.putBytes
	if forPeople {
		put = func(data []byte) { out.put(escaped(string(data))) }
	}
	if r.separator != "" {
		put(record.Key)
		out.put(r.separator)
	}
	put(record.Value)
	out.put("\n")
}

func putRecordJSON(out *logPrinter, record *kgo.Record) {
	out.put(fmt.Sprintf(`{"topic":%s,"partition":%d,"offset":%d,"timestamp":%d,"key":`,
		strconv.Quote(record.Topic), record.Partition, record.Offset, record.Timestamp.UnixMilli()))
	out.bytes(record.Key)
	out.put(`,"value":`)
	out.bytes(record.Value)
	out.put(`,"headers":[`)
	for i, header := range record.Headers {
		out.separate(i == 0)
		out.put(`{"key":`)
		out.bytes([]byte(header.Key))
		out.put(`,"value":`)
		out.bytes(header.Value)
		out.put("}")
	}
	out.put("]}\n")
}
