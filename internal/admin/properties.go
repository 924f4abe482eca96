package admin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// clientSettings is what a Java client's properties come to.
type clientSettings struct {
	common, producer, consumer []kgo.Opt

	patience       time.Duration // default.api.timeout.ms
	group          string        // group.id
	groupOptions   []kgo.Opt
	commits        bool // enable.auto.commit
	fromBeginning  bool // auto.offset.reset
	readsCommitted bool // isolation.level
}

// propertyReader takes properties out of a map, so that those left over can be named.
type propertyReader struct {
	left map[string]string
	err  error
}

func (r *propertyReader) text(key string) string {
	value := r.left[key]
	delete(r.left, key)
	return strings.TrimSpace(value)
}

func (r *propertyReader) number(key string, fallback int32) int32 {
	value := r.text(key)
	if value == "" {
		return fallback
	}
	number, err := strconv.ParseUint(value, 10, 63)
	if err != nil {
		r.err = cmp.Or(r.err, fmt.Errorf("%s=%q: give a whole number, 0 or more", key, value))
	}
	return int32(min(number, math.MaxInt32))
}

func (r *propertyReader) duration(key string, fallback time.Duration) time.Duration {
	return time.Duration(r.number(key, int32(fallback.Milliseconds()))) * time.Millisecond
}

// choice gives the first of the choices for a property that is not set.
func (r *propertyReader) choice(key string, choices ...string) string {
	value := cmp.Or(strings.ToLower(r.text(key)), choices[0])
	if !slices.Contains(choices, value) {
		r.err = cmp.Or(r.err, fmt.Errorf("%s=%q: give one of %s", key, value, strings.Join(choices, ", ")))
		return choices[0]
	}
	return value
}

func readProperties(seeds []string, properties map[string]string, warn func(string)) (*clientSettings, error) {
	r := &propertyReader{left: maps.Clone(properties)}
	if listed := r.text("bootstrap.servers"); len(seeds) == 0 {
		seeds = strings.Split(listed, ",")
	}
	if seeds = bareAddresses(seeds); len(seeds) == 0 {
		return nil, errors.New("no broker is named; give --bootstrap-server HOST:PORT")
	}
	maps.DeleteFunc(r.left, func(key, _ string) bool { return config.SecuresClient(key, properties["security.protocol"]) })

	s := &clientSettings{patience: r.duration("default.api.timeout.ms", defaultPatience)}
	backoff := r.duration("retry.backoff.ms", retryPause)
	s.common = slices.Concat(insightOptions(), []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID(cmp.Or(r.text("client.id"), "tidemark")),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(retryPause),
		kgo.MetadataMaxAge(min(max(r.duration("metadata.max.age.ms", 5*time.Minute), retryPause), time.Hour)),
		kgo.RequestTimeoutOverhead(min(max(r.duration("request.timeout.ms", 30*time.Second), time.Second), 15*time.Minute)),
		kgo.RetryBackoffFn(func(int) time.Duration { return backoff }),
		kgo.RequestRetries(math.MaxInt32),
		kgo.RetryTimeout(s.patience),
	})
	s.readProducer(r)
	s.readConsumer(r)
	if len(r.left) > 0 {
		warn("these client properties have no effect: " + config.ListKeys(r.left))
	}
	// This comes after the warning, which may explain its error.
	security, err := securityOptions(properties)
	s.common = append(s.common, security...)
	return s, cmp.Or(err, r.err)
}

// bareAddresses drops the listener names that Java's clients allow before an address.
func bareAddresses(seeds []string) (addresses []string) {
	for _, seed := range seeds {
		if _, address, named := strings.Cut(seed, "://"); named {
			seed = address
		}
		if seed = strings.TrimSpace(seed); seed != "" {
			addresses = append(addresses, seed)
		}
	}
	return addresses
}

func (s *clientSettings) readProducer(r *propertyReader) {
	acks := map[string]kgo.Acks{"all": kgo.AllISRAcks(), "-1": kgo.AllISRAcks(), "1": kgo.LeaderAck(), "0": kgo.NoAck()}[r.choice("acks", "all", "-1", "1", "0")]
	codec := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[r.choice("compression.type", "none", "gzip", "snappy", "lz4", "zstd")]
	largest := r.number("max.request.size", 1<<20)
	s.producer = []kgo.Opt{
		kgo.AllowAutoTopicCreation(),
		kgo.RequiredAcks(acks),
		kgo.ProducerBatchCompression(codec),
		kgo.ProducerBatchMaxBytes(largest),
		kgo.MaxBufferedBytes(int(max(r.number("buffer.memory", 32<<20), largest))),
		kgo.ProducerLinger(min(r.duration("linger.ms", 5*time.Millisecond), time.Minute)),
		kgo.RecordRetries(int(r.number("retries", math.MaxInt32-1)) + 1),
		kgo.UnknownTopicRetries(int(r.duration("max.block.ms", time.Minute) / retryPause)),
		kgo.RecordDeliveryTimeout(max(r.duration("delivery.timeout.ms", 2*time.Minute), time.Second)),
	}
	if r.choice("enable.idempotence", "true", "false") == "false" || acks != kgo.AllISRAcks() {
		s.producer = append(s.producer, kgo.DisableIdempotentWrite())
	}
	if r.text("transactional.id") != "" {
		r.err = cmp.Or(r.err, errors.New("transactional.id is not supported by the command-line tools"))
	}
}

func (s *clientSettings) readConsumer(r *propertyReader) {
	s.group = r.text("group.id")
	s.commits = r.choice("enable.auto.commit", "true", "false") == "true"
	s.fromBeginning = r.choice("auto.offset.reset", "latest", "earliest") == "earliest"
	s.consumer = []kgo.Opt{
		kgo.Rack(r.text("client.rack")),
		kgo.FetchMaxWait(max(r.duration("fetch.max.wait.ms", 500*time.Millisecond), 10*time.Millisecond)),
		kgo.FetchMinBytes(r.number("fetch.min.bytes", 1)),
		kgo.FetchMaxBytes(r.number("fetch.max.bytes", 50<<20)),
		kgo.FetchMaxPartitionBytes(r.number("max.partition.fetch.bytes", 1<<20)),
	}
	if s.readsCommitted = r.choice("isolation.level", "read_uncommitted", "read_committed") == "read_committed"; s.readsCommitted {
		s.consumer = append(s.consumer, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if r.choice("allow.auto.create.topics", "true", "false") == "true" {
		s.consumer = append(s.consumer, kgo.AllowAutoTopicCreation())
	}
	s.groupOptions = []kgo.Opt{
		kgo.Balancers(readBalancers(r)...),
		kgo.SessionTimeout(r.duration("session.timeout.ms", 45*time.Second)),
		kgo.HeartbeatInterval(r.duration("heartbeat.interval.ms", 3*time.Second)),
		kgo.RebalanceTimeout(r.duration("max.poll.interval.ms", 5*time.Minute)),
	}
	if instance := r.text("group.instance.id"); instance != "" {
		s.groupOptions = append(s.groupOptions, kgo.InstanceID(instance))
	}
	if r.choice("group.protocol", "classic", "consumer") == "consumer" {
		s.groupOptions = append(s.groupOptions, kgo.ServerSideBalancer())
	}
}

func readBalancers(r *propertyReader) (balancers []kgo.GroupBalancer) {
	const key = "partition.assignment.strategy"
	known := map[string]kgo.GroupBalancer{
		"RangeAssignor": kgo.RangeBalancer(), "RoundRobinAssignor": kgo.RoundRobinBalancer(),
		"StickyAssignor": kgo.StickyBalancer(), "CooperativeStickyAssignor": kgo.CooperativeStickyBalancer(),
	}
	for class := range strings.SplitSeq(cmp.Or(r.text(key), "RangeAssignor,CooperativeStickyAssignor"), ",") {
		balancer := known[strings.TrimPrefix(strings.TrimSpace(class), "org.apache.kafka.clients.consumer.")]
		if balancer == nil {
			r.err = cmp.Or(r.err, fmt.Errorf("%s names %q, which is none of Kafka's four assignors", key, class))
		}
		balancers = append(balancers, balancer)
	}
	return balancers
}
