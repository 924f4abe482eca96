package config

import (
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func set(key, value string) Change { return Change{Key: key, Value: &value} }

func TestAlterKeepsWhatItDoesNotName(t *testing.T) {
	// Such values come from a Kafka that was taken over.
	stored := map[string]string{"message.format.version": "2.8", "segment.bytes": "14", "flush.ms": "1", "cleanup.policy": "compact,delete"}
	before := maps.Clone(stored)
	next, err := AlterTopic(stored, []Change{
		set("segment.ms", " +05"), {Key: "flush.ms", Operation: Delete}, {Key: "unknown", Operation: Delete},
		{"cleanup.policy", Subtract, new("other, delete")}, {"leader.replication.throttled.replicas", Append, new("0:1,0:2,0:1")},
	})
	wantEqual(t, "result", fmt.Sprint(next, err), fmt.Sprint(map[string]string{
		"message.format.version": "2.8", "segment.bytes": "14", "segment.ms": "5", "cleanup.policy": "compact",
		"leader.replication.throttled.replicas": "0:1,0:2",
	}, nil))
	wantEqual(t, "the stored settings are intact", maps.Equal(stored, before), true)
}

func TestAListCannotGrowWithoutBound(t *testing.T) {
	const key = "leader.replication.throttled.replicas"
	long := strings.Repeat("1", maxValueBytes-2) + ":1"
	_, err := AlterTopic(map[string]string{key: long}, []Change{{key, Append, new("2:2")}})
	wantEqual(t, "code", kafka.CodeOf(err), kafka.InvalidConfig)
}

func TestAlterBrokerSaysWhyItRefuses(t *testing.T) {
	for key, reason := range map[string]string{
		"listeners":                              "restart",
		"log.retention.hours":                    "restart",
		"ssl.keystore.location":                  "one listener",
		"listener.name.a.ssl.client.auth":        "only at start",
		"sasl.enabled.mechanisms":                "only at start",
		"metric.reporters":                       "plug-in",
		"ssl.key.password":                       "no passwords",
		"listener.name.a.plain.sasl.jaas.config": "no passwords",
		"retention.ms":                           "the nearest is log.retention.ms",
		"ssl.key.pasword":                        "the nearest is ssl.key.password",
	} {
		_, err := AlterBroker(nil, []Change{set(key, "secret")})
		if kafka.CodeOf(err) != kafka.InvalidRequest || !strings.Contains(err.Error(), reason) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want a refusal that mentions %q and not the value", key, err, reason)
		}
	}
}

// liveView is all that a running broker can learn from layers.
func liveView(n *Node, layers Layers) any {
	live := *n.Live(layers)
	live.dynamic = Layers{}
	return []any{live, n.ResolveTopic(layers), n.GroupTiming(nil, layers)}
}

// A setting is described as writable exactly if it can be written, and then it
// acts exactly if it is honoured.
func TestWritableSettingsAreLive(t *testing.T) {
	n := load(t, "")
	base := liveView(n, Layers{})
	for key, s := range brokerTable {
		stored, err := AlterBroker(nil, []Change{set(key, otherValue(s))})
		if readOnly := s.entry(none, nil).ReadOnly; readOnly != (err != nil) {
			t.Errorf("%s: read-only is %v, and setting it gives %v", key, readOnly, err)
		}
		if err != nil {
			continue
		}
		for _, layers := range []Layers{{Broker: stored}, {Cluster: stored}} {
			if acts := !reflect.DeepEqual(liveView(n, layers), base); acts != (s.status == statusHonoured) {
				t.Errorf("%v: acts is %v, against its status", layers, acts)
			}
		}
	}
}

func TestLiveTakesTheFirstUsableLayer(t *testing.T) {
	const key = "num.replica.fetchers"
	n := load(t, key+"=2")
	for _, test := range []struct {
		broker, cluster string
		want            int
	}{{"4", "3", 4}, {"0", "3", 3}, {"many", "", 2}} {
		live := n.Live(Layers{
			Broker:  map[string]string{key: test.broker, "num.partitions": "9", "unknown": ""},
			Cluster: map[string]string{key: test.cluster},
		})
		wantEqual(t, fmt.Sprint(test), live.ReplicaFetchers, test.want)
		wantEqual(t, "a setting that is read at start", live.NumPartitions, 1)
	}
	wantEqual(t, "the node's own", n.ReplicaFetchers, 2)
}
