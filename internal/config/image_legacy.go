package config

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"
)

// FirstTopic is a topic that KAFKA_CREATE_TOPICS asks for.
type FirstTopic struct {
	Name              string
	Partitions        int32
	ReplicationFactor int16
	CleanupPolicy     string // "" for the default
}

func parseFirstTopics(list, separator string) (topics []FirstTopic, _ error) {
	// Compose files spell a line break in the shell's way.
	if separator == `$'\n'` {
		separator = "\n"
	}
	for item := range strings.SplitSeq(strings.ReplaceAll(list, "\n", separator), separator) {
		if item = trimBlanks(item); item == "" {
			continue
		}
		// A comma ends an item, so it can't join two policies without this.
		if last := len(topics) - 1; last >= 0 && topics[last].CleanupPolicy != "" && (item == "compact" || item == "delete") {
			topics[last].CleanupPolicy += "," + item
			continue
		}
		parts := append(strings.SplitN(item, ":", 4), "", "", "")
		partitions, badPartitions := strconv.ParseUint(parts[1], 10, 31)
		replicas, badReplicas := strconv.ParseUint(parts[2], 10, 15)
		if cmp.Or(badPartitions, badReplicas) != nil || partitions == 0 || replicas == 0 {
			return nil, fmt.Errorf("KAFKA_CREATE_TOPICS: write %s as name:partitions:replicas, with :compact after it if you like", quote(item))
		}
		topics = append(topics, FirstTopic{parts[0], int32(partitions), int16(replicas), parts[3]})
	}
	return topics, nil
}

// legacyListener is how files named a broker's one listener before there were several.
type legacyListener struct{ host, outerPort, port string }

func (r *imageReader) takeLegacyListener() legacyListener {
	legacy := legacyListener{host: r.take("KAFKA_ADVERTISED_HOST_NAME"), outerPort: r.take("KAFKA_ADVERTISED_PORT")}
	// Kubernetes sets the same variable to a URL.
	if port := r.take("KAFKA_PORT"); !strings.Contains(port, "://") {
		legacy.port = port
	}
	return legacy
}

// replaceZooKeeper makes a lone broker that would have used ZooKeeper its own
// controller. Brokers that were meant to share a cluster must not each found one.
func (r *imageReader) replaceZooKeeper() {
	if r.value("zookeeper.connect") == "" || r.isGiven("process.roles") {
		return
	}
	if key := r.signOfOtherBrokers(); key != "" {
		r.fail(fmt.Errorf("%s suggests several brokers around ZooKeeper, which Tidemark does not use; on each, set %[2]sPROCESS_ROLES=broker,controller, "+
			"%[2]sCONTROLLER_LISTENER_NAMES=CONTROLLER, %[2]sCONTROLLER_QUORUM_VOTERS=1@host1:9093,2@host2:9093,3@host3:9093, and add CONTROLLER://:9093 to "+
			"%[2]sLISTENERS and CONTROLLER:PLAINTEXT to any protocol map; for a broker that is alone, set only the first",
			r.cite(key), map[bool]string{false: "KAFKA_", true: bitnamiPrefix}[r.isBitnami]))
		return
	}
	maps.DeleteFunc(r.given, func(key string, _ property) bool { return strings.HasPrefix(key, "zookeeper.") })
	if r.value("broker.id") == "-1" {
		delete(r.given, "broker.id")
	}
	r.Notices = append(r.Notices, "ZooKeeper is not used: this broker runs as a cluster of one, and the ZooKeeper service can be removed")
}

// signOfOtherBrokers names a setting that makes no sense for a lone broker, if there is one.
func (r *imageReader) signOfOtherBrokers() string {
	// ZooKeeper handed out ids from 1001 on, and people copy that one for a lone broker.
	if id, _ := strconv.Atoi(r.value("broker.id")); id > 1 && id != 1001 {
		return "broker.id"
	}
	for _, key := range []string{
		"offsets.topic.replication.factor", "default.replication.factor", "min.insync.replicas", "transaction.state.log.replication.factor",
	} {
		if count, _ := strconv.Atoi(r.value(key)); count > 1 {
			return key
		}
	}
	return ""
}
