package config

import (
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
)

// replaceZooKeeper makes a lone broker that would have used ZooKeeper its own
// controller. Brokers that were meant to share a cluster must not each found one.
func (r *imageReader) replaceZooKeeper(topics []FirstTopic) {
	if r.value("zookeeper.connect") == "" || r.isGiven("process.roles") {
		return
	}
	remedy := fmt.Sprintf("on each, set %[1]sPROCESS_ROLES=broker,controller, a %[1]sNODE_ID of its own, %[1]sCONTROLLER_LISTENER_NAMES=CONTROLLER, "+
		"%[1]sCONTROLLER_QUORUM_VOTERS=1@host1:9093,2@host2:9093,3@host3:9093, and add CONTROLLER://:9093 to %[1]sLISTENERS and "+
		"CONTROLLER:PLAINTEXT to any protocol map", map[bool]string{false: "KAFKA_", true: bitnamiPrefix}[r.isBitnami])
	if sign := r.signOfOtherBrokers(topics); sign != "" {
		r.fail(fmt.Errorf("%s suggests several brokers around ZooKeeper, which Tidemark does not use; %s; for a broker that is alone, set only the first", sign, remedy))
		return
	}
	maps.DeleteFunc(r.given, func(key string, _ property) bool { return strings.HasPrefix(key, "zookeeper.") })
	if r.value("broker.id") == "-1" {
		delete(r.given, "broker.id")
	}
	r.Notices = append(r.Notices, "ZooKeeper is not used: this broker runs as a cluster of one, and the ZooKeeper service can be removed",
		"any other brokers of that ZooKeeper are no part of this cluster; to join them, "+remedy)
}

// signOfOtherBrokers cites something that makes no sense for a lone broker, if there is any.
func (r *imageReader) signOfOtherBrokers(topics []FirstTopic) string {
	number := func(text string) int { n, _ := strconv.Atoi(trimBlanks(text)); return n }
	for _, key := range []string{"broker.id", "node.id"} {
		// ZooKeeper handed out ids from 1001 on, and people copy that one for a lone broker.
		if id := number(r.value(key)); id > 1 && id != 1001 {
			return r.cite(key)
		}
	}
	if r.left[idCommand] != "" {
		return idCommand
	}
	for _, key := range r.givenKeys() {
		countsReplicas := strings.HasSuffix(key, ".replication.factor") || strings.HasSuffix(key, ".min.isr") || key == "min.insync.replicas"
		if countsReplicas && number(r.value(key)) > 1 {
			return r.cite(key)
		}
	}
	for _, topic := range topics {
		if topic.ReplicationFactor > 1 {
			return fmt.Sprintf("%s, with %d replicas in KAFKA_CREATE_TOPICS,", quote(topic.Name), topic.ReplicationFactor)
		}
	}
	// A lone broker is often kafka1, and hardly ever kafka2.
	laterHost := regexp.MustCompile(`(?i)://[\w-]*(kafka|broker)[_-]?0*[2-9][.:]`)
	for _, key := range []string{"advertised.listeners", "listeners"} {
		if laterHost.MatchString(r.value(key)) {
			return "the host's number in " + r.cite(key)
		}
	}
	return ""
}
