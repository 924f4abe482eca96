package conformance

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const clientQuotasVersion = 1

type quotaOp = kmsg.AlterClientQuotasRequestEntryOp

// quotaEntry reads an entity such as "user=ann,client-id", in which a bare type is its default.
func quotaEntry(entity string, ops ...quotaOp) kmsg.AlterClientQuotasRequestEntry {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: ops}
	for part := range strings.FieldsFuncSeq(entity, func(r rune) bool { return r == ',' }) {
		entityType, name, isNamed := strings.Cut(part, "=")
		component := kmsg.AlterClientQuotasRequestEntryEntity{Type: entityType}
		if isNamed {
			component.Name = &name
		}
		entry.Entity = append(entry.Entity, component)
	}
	return entry
}

func alterQuotasRequest(entries ...kmsg.AlterClientQuotasRequestEntry) *kmsg.AlterClientQuotasRequest {
	return &kmsg.AlterClientQuotasRequest{Entries: entries}
}

// setQuota lasts until the end of the test.
func (c *client) setQuota(entity, key string, value float64) {
	c.t.Helper()
	alter := func(c *client, op quotaOp) {
		wantCode(c.t, entity, only(c.t, call(c, clientQuotasVersion, alterQuotasRequest(quotaEntry(entity, op))).Entries).ErrorCode, none)
	}
	alter(c, quotaOp{Key: key, Value: value})
	c.t.Cleanup(func() { alter(c, quotaOp{Key: key, Remove: true}) })
}

type quotaFilter = kmsg.DescribeClientQuotasRequestComponent

func exactQuota(entityType, name string) quotaFilter {
	return quotaFilter{EntityType: entityType, MatchType: kmsg.QuotasMatchTypeExact, Match: &name}
}

// awaitQuotas waits because Kafka answers before its broker has heard.
func (c *client) awaitQuotas(version int16, strict bool, filter []quotaFilter, want ...string) {
	c.t.Helper()
	slices.Sort(want)
	eventually(c.t, "the quotas", func() error {
		response := call(c, version, &kmsg.DescribeClientQuotasRequest{Components: filter, Strict: strict})
		wantCode(c.t, "DescribeClientQuotas", response.ErrorCode, none)
		var got []string
		for _, entry := range response.Entries {
			var parts []string
			for _, part := range entry.Entity {
				if parts = append(parts, part.Type); part.Name != nil {
					parts[len(parts)-1] += "=" + *part.Name
				}
			}
			slices.Sort(parts)
			for _, value := range entry.Values {
				got = append(got, fmt.Sprint(strings.Join(parts, ","), " ", value.Key, " ", value.Value))
			}
		}
		if slices.Sort(got); response.Entries == nil || !reflect.DeepEqual(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

func TestQuotasAreDescribedByFilter(t *testing.T) {
	t.Parallel()
	eachVersion(t, 0, clientQuotasVersion, func(t *testing.T, c *client, version int16) {
		user := uniqueName()
		c.setQuota("user="+user, "producer_byte_rate", 1000)
		c.setQuota("user="+user, "request_percentage", 12.5)
		c.setQuota("user="+user+",client-id", "consumer_byte_rate", 2000)
		c.setQuota("client-id=a b/%,user="+user, "consumer_byte_rate", 3000)
		alone := []string{"user=" + user + " producer_byte_rate 1000", "user=" + user + " request_percentage 12.5"}
		byDefault, byName := "client-id,user="+user+" consumer_byte_rate 2000", "client-id=a b/%,user="+user+" consumer_byte_rate 3000"
		ours := exactQuota("user", user)

		c.awaitQuotas(version, false, []quotaFilter{ours}, alone[0], alone[1], byDefault, byName)
		c.awaitQuotas(version, true, []quotaFilter{ours}, alone...)
		c.awaitQuotas(version, true, []quotaFilter{ours, exactQuota("client-id", "a b/%")}, byName)
		c.awaitQuotas(version, false, []quotaFilter{ours, {EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeDefault}}, byDefault)
		c.awaitQuotas(version, false, []quotaFilter{ours, {EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeAny}}, byDefault, byName)
		c.awaitQuotas(version, true, nil)

		trial := alterQuotasRequest(quotaEntry("user="+user, quotaOp{Key: "consumer_byte_rate", Value: 5}))
		trial.ValidateOnly = true
		wantCode(t, "a trial", only(t, call(c, version, trial).Entries).ErrorCode, none)
		removal := quotaEntry("user="+user, quotaOp{Key: "request_percentage", Remove: true}, quotaOp{Key: "unknown", Remove: true})
		wantCode(t, "a removal", only(t, call(c, version, alterQuotasRequest(removal)).Entries).ErrorCode, none)
		c.awaitQuotas(version, true, []quotaFilter{ours}, alone[0])
	})
}

func TestQuotaFiltersAreChecked(t *testing.T) {
	t.Parallel()
	c := connect(t)
	for fault, test := range map[string]struct {
		filter []quotaFilter
		want   code
	}{
		"an unknown type":       {[]quotaFilter{exactQuota("group", "a")}, unsupportedVersion},
		"an empty type":         {[]quotaFilter{exactQuota("", "a")}, invalidRequest},
		"a type twice":          {[]quotaFilter{exactQuota("user", "a"), exactQuota("user", "b")}, invalidRequest},
		"an ip with a user":     {[]quotaFilter{exactQuota("user", "a"), exactQuota("ip", "192.0.2.1")}, invalidRequest},
		"exact, without a name": {[]quotaFilter{{EntityType: "user"}}, invalidRequest},
		"default, with a name":  {[]quotaFilter{{EntityType: "user", MatchType: kmsg.QuotasMatchTypeDefault, Match: new("a")}}, invalidRequest},
		"an unknown match":      {[]quotaFilter{{EntityType: "user", MatchType: 3}}, invalidRequest},
	} {
		wantEqual(t, fault, code(call(c, clientQuotasVersion, &kmsg.DescribeClientQuotasRequest{Components: test.filter}).ErrorCode), test.want)
	}
}

func TestQuotaChangesAreChecked(t *testing.T) {
	t.Parallel()
	c, user := connect(t), "user="+uniqueName()
	rate := func(value float64) quotaOp { return quotaOp{Key: "producer_byte_rate", Value: value} }
	connections := quotaOp{Key: "connection_creation_rate", Value: 10}
	verdicts := func(entries ...kmsg.AlterClientQuotasRequestEntry) (codes []code) {
		request := alterQuotasRequest(entries...)
		request.ValidateOnly = true
		for _, entry := range call(c, clientQuotasVersion, request).Entries {
			codes = append(codes, code(entry.ErrorCode))
		}
		slices.Sort(codes)
		return slices.Compact(codes)
	}
	for fault, entry := range map[string]kmsg.AlterClientQuotasRequestEntry{
		"no entity":               quotaEntry("", rate(1)),
		"an unknown type":         quotaEntry("group=a", rate(1)),
		"an empty name":           quotaEntry("user=", rate(1)),
		"an ip with a user":       quotaEntry(user+",ip=192.0.2.1", rate(1)),
		"a user's key on an ip":   quotaEntry("ip=192.0.2.1", rate(1)),
		"an ip's key on a user":   quotaEntry(user, connections),
		"an unknown key":          quotaEntry(user, quotaOp{Key: "rate", Value: 1}),
		"a key twice":             quotaEntry(user, rate(1), rate(2)),
		"zero":                    quotaEntry(user, rate(0)),
		"a negative rate":         quotaEntry(user, rate(-1)),
		"a fraction of a byte":    quotaEntry(user, rate(1.5)),
		"more than 64 bits":       quotaEntry(user, rate(1e19)),
		"more than an ip's 32":    quotaEntry("ip=192.0.2.1", quotaOp{Key: connections.Key, Value: 3e9}),
		"a good and then a wrong": quotaEntry(user, rate(1), quotaOp{Key: "request_percentage", Value: -1}),
	} {
		wantEqual(t, fault, verdicts(entry), []code{invalidRequest})
	}
	wantEqual(t, "an entity twice", verdicts(quotaEntry(user, rate(1)), quotaEntry(user, rate(2))), []code{invalidRequest})
	wantEqual(t, "one of two", verdicts(quotaEntry(user, rate(0)), quotaEntry("ip=192.0.2.1", connections)), []code{none, invalidRequest})
	wantEqual(t, "controller_mutation_rate", verdicts(quotaEntry(user, quotaOp{Key: "controller_mutation_rate", Value: 1})), []code{differs(t, difference[code]{
		kafka: none, tidemark: invalidRequest, because: "The quota controller_mutation_rate is not enforced, so it cannot be set.",
	})})
}

// underQuota returns a connection whose client id has one quota.
func (c *client) underQuota(key string, value float64) *client {
	c.t.Helper()
	limited, id := c.another(), uniqueName()
	limited.conn.ClientID = &id
	c.setQuota("client-id="+id, key, value)
	c.awaitQuotas(clientQuotasVersion, true, []quotaFilter{exactQuota("client-id", id)}, fmt.Sprint("client-id=", id, " ", key, " ", value))
	return limited
}

// wantMuted repeats a request until it is told to pause, and demands that the next one waits for that.
func (c *client) wantMuted(request func() (throttleMs int32)) {
	c.t.Helper()
	eventually(c.t, "a pause", func() error {
		began := time.Now()
		pause := time.Duration(request()) * time.Millisecond
		if pause < 50*time.Millisecond {
			return errors.New("there is none worth measuring")
		}
		if call(c, 0, apiVersionsRequest()); time.Since(began) < pause-5*time.Millisecond {
			c.t.Errorf("the next request was answered after %v, within a pause of %v", time.Since(began), pause)
		}
		return nil
	})
}

func TestAClientOverItsQuotaIsToldToPauseAndMuted(t *testing.T) {
	t.Parallel()
	records := batchOfSize(t, 10_000)
	// Kafka lets ten seconds' worth through first.
	const bytesPerSecond = 20_000
	t.Run("produce", func(t *testing.T) {
		t.Parallel()
		c := connect(t)
		log, limited := c.createTopic(1), c.underQuota("producer_byte_rate", bytesPerSecond)
		limited.wantMuted(func() int32 {
			response := call(limited, produceVersion, produceRequest(log, 0, records.Bytes()))
			wantCode(t, "a write", only(t, only(t, response.Topics).Partitions).ErrorCode, none)
			return response.ThrottleMillis
		})
		wantEqual(t, "another client's pause", call(c, produceVersion, produceRequest(log, 0, records.Bytes())).ThrottleMillis, 0)
	})
	t.Run("fetch", func(t *testing.T) {
		t.Parallel()
		c := connect(t)
		log, limited := c.createTopic(1), c.underQuota("consumer_byte_rate", bytesPerSecond)
		c.produce(log, 0, records)
		limited.wantMuted(func() int32 {
			response := call(limited, fetchVersion, fetchRequest(from(log, 0, 0)))
			if response.ThrottleMillis > 0 {
				wantEqual(t, "the topics beside a pause", len(response.Topics), differs(t, difference[int]{
					kafka: 0, tidemark: 1, because: "A fetch over its quota gets its records, and pays by the pause. Kafka sends none.",
				}))
			}
			return response.ThrottleMillis
		})
	})
	t.Run("requests", func(t *testing.T) {
		t.Parallel()
		limited := connect(t).underQuota("request_percentage", 0.01)
		limited.wantMuted(func() int32 { return call(limited, metadataVersion, metadataRequest(uniqueName())).ThrottleMillis })
	})
}
