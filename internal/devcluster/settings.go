package devcluster

import (
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/config"
)

const (
	controllerID = 0

	// These listeners are on the network in memory.
	internalListener   = "INTERNAL"
	controllerListener = "CONTROLLER"
	// internalPort is every node's own there, and must differ from its port for clients.
	internalPort = "1"

	// maxReplicas is the default replication factor, given that many brokers.
	maxReplicas = 3
	// coordinatorPartitions replaces Kafka's 50, whose files would be most of a start.
	coordinatorPartitions = 3

	advertisedKey = "advertised.listeners"
)

// isOwnSetting reports whether the cluster's shape rests on a setting.
func isOwnSetting(key string) bool {
	return slices.Contains([]string{
		"node.id", "broker.id", "process.roles", "log.dir", "log.dirs", "metadata.log.dir", "tidemark.http.address",
		"tidemark.console.listener", "tidemark.console.hosts",
		"listeners", "listener.security.protocol.map", "inter.broker.listener.name", "security.inter.broker.protocol",
		"controller.listener.names", "controller.quorum.voters", "controller.quorum.bootstrap.servers",
	}, key)
}

func (o *Options) check() error {
	switch {
	case o.Brokers < 1 || o.Brokers > MaxBrokers:
		return fmt.Errorf("a cluster has 1 to %d brokers, not %d", MaxBrokers, o.Brokers)
	case o.Port < 0 || o.Port > math.MaxUint16+1-o.Brokers:
		return fmt.Errorf("%d is no port for the first of %d brokers", o.Port, o.Brokers)
	case strings.Contains(o.Dir, ","):
		return fmt.Errorf("the data directory %q has a comma, which log.dirs cannot hold", o.Dir)
	}
	for i, setting := range o.Settings {
		key, _, found := strings.Cut(setting, "=")
		if key = strings.TrimSpace(key); !found || key == "" {
			return fmt.Errorf("setting number %d is not of the form key=value", i+1)
		}
		if isOwnSetting(key) {
			return fmt.Errorf("%s cannot be set, as a development cluster lays out its own nodes", key)
		}
	}
	return o.Seed.fits(o.Brokers)
}

// defaults give way to the user's settings.
func (o *Options) defaults() []string {
	replicas := min(o.Brokers, maxReplicas)
	return []string{
		"group.initial.rebalance.delay.ms=0",
		"group.consumer.assignment.interval.ms=0",
		fmt.Sprint("default.replication.factor=", replicas),
		fmt.Sprint("offsets.topic.replication.factor=", replicas),
		fmt.Sprint("offsets.topic.num.partitions=", coordinatorPartitions),
		fmt.Sprint("transaction.state.log.replication.factor=", replicas),
		fmt.Sprint("transaction.state.log.min.isr=", max(replicas-1, 1)),
		fmt.Sprint("transaction.state.log.num.partitions=", coordinatorPartitions),
		// A leader stays where a fault has put it.
		"auto.leader.rebalance.enable=false",
	}
}

func (m *member) loadSettings() (*config.Node, error) {
	options := &m.cluster.options
	settings, clients := append(options.defaults(), m.cluster.securityDefaults()...), options.protocol()
	for _, setting := range options.Settings {
		if key, value, _ := strings.Cut(setting, "="); strings.TrimSpace(key) != advertisedKey {
			settings = append(settings, setting)
		} else if m.id != controllerID {
			settings = append(settings, advertisedKey+"="+shiftPort(value, m.id-1))
		}
	}
	settings = append(settings,
		fmt.Sprint("node.id=", m.id),
		"log.dirs="+m.dir(),
		fmt.Sprintf("controller.quorum.voters=%d@%s", controllerID, m.cluster.controller.internalAddress()),
		"controller.listener.names="+controllerListener,
		fmt.Sprintf("listener.security.protocol.map=%s:%s,%s:PLAINTEXT,%s:PLAINTEXT", clients, clients, internalListener, controllerListener),
	)
	if m.id == controllerID {
		settings = append(settings, "process.roles=controller", "listeners="+controllerListener+"://"+m.internalAddress())
	} else {
		settings = append(settings, "process.roles=broker", "inter.broker.listener.name="+internalListener,
			fmt.Sprintf("listeners=%s://%s,%s://%s", clients, net.JoinHostPort(options.Host, m.port.String()), internalListener, m.internalAddress()))
	}
	return config.Load([]byte{}, withOwnSuperUser(settings))
}

// checkReplication refuses settings under which a coordinator would never come.
func checkReplication(settings *config.Node, brokers int) error {
	const remedy = "%s is %d; lower it to the number of brokers, which is %d"
	if replicas := int(settings.OffsetsTopicReplicationFactor); replicas > brokers {
		return fmt.Errorf(remedy, "offsets.topic.replication.factor", replicas, brokers)
	}
	if replicas := int(settings.Transactions.TopicReplicationFactor); replicas > brokers {
		return fmt.Errorf(remedy, "transaction.state.log.replication.factor", replicas, brokers)
	}
	return nil
}

// shiftPort turns broker 1's advertised listener into a later broker's. What it
// cannot read is left for config to refuse.
func shiftPort(listener string, by int) string {
	colon := strings.LastIndexByte(listener, ':')
	port, err := strconv.Atoi(strings.TrimSpace(listener[colon+1:]))
	if err != nil || port == 0 {
		return listener
	}
	return listener[:colon+1] + strconv.Itoa(port+by)
}
