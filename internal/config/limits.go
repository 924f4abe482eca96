package config

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Limits are the settings that ration connections and bandwidth.
type Limits struct {
	QuotaWindow time.Duration // quota.window.size.seconds

	// Connections limits all listeners together, and ByListener each by its name.
	Connections ConnectionLimit
	ByListener  map[string]ConnectionLimit
	PerAddress  int // max.connections.per.ip
	// AddressOverrides is max.connections.per.ip.overrides; see ParseAddressOverrides.
	AddressOverrides string

	LeaderRate   int64 // leader.replication.throttled.rate
	FollowerRate int64 // follower.replication.throttled.rate
	MoveRate     int64 // replica.alter.log.dirs.io.max.bytes.per.second
}

// ConnectionLimit has the largest int32 for no limit.
type ConnectionLimit struct {
	Open      int // max.connections
	PerSecond int // max.connection.creation.rate
}

const (
	maxConnectionsKey = "max.connections"
	connectionRateKey = "max.connection.creation.rate"
)

func limitSettings() []*setting {
	return slices.Concat(
		honoured(
			integer(connectionRateKey, maxInt).atLeast(0).dynamic().
				means("New client connections that a broker takes in a second. A listener can have its own limit too."),
			integer(maxConnectionsKey, maxInt).atLeast(0).dynamic().
				means("Client connections that a broker keeps open. A listener can have its own limit too."),
			integer("max.connections.per.ip", maxInt).atLeast(0).dynamic().
				means("Client connections that one address may have open."),
			text("max.connections.per.ip.overrides", "").dynamic().shaped(areAddressOverrides, "a list of host:count").
				means("Hosts with another limit than max.connections.per.ip."),
			integer("quota.window.size.seconds", "1").atLeast(1).
				means("How many seconds of its quota a quiet client can save up."),
			long("follower.replication.throttled.rate", maxLong).atLeast(0).dynamic().internal().
				means("Bytes a second that a broker fetches for throttled replicas that are out of sync."),
			long("leader.replication.throttled.rate", maxLong).atLeast(0).dynamic().internal().
				means("Bytes a second that a broker sends from throttled replicas to followers that are out of sync."),
			long("replica.alter.log.dirs.io.max.bytes.per.second", maxLong).atLeast(0).dynamic().internal().
				means("Bytes a second that a broker copies between its data directories."),
		),
		noEffect(
			integer("quota.window.num", "11").atLeast(1),
			integer("alter.log.dirs.replication.quota.window.num", "11").atLeast(1),
			integer("alter.log.dirs.replication.quota.window.size.seconds", "1").atLeast(1),
			integer("replication.quota.window.num", "11").atLeast(1),
			integer("replication.quota.window.size.seconds", "1").atLeast(1),
		),
		unsupported("Java plug-in classes",
			class("client.quota.callback.class", none),
		),
		notBuilt("controller mutation quotas",
			integer("controller.quota.window.num", "11").atLeast(1),
			integer("controller.quota.window.size.seconds", "1").atLeast(1),
		),
	)
}

// listenerLimit finds the row for a limit on one listener's connections, or nil.
// It holds beside the broker's limit, and does not inherit from it.
func listenerLimit(key string) *setting {
	rest, found := strings.CutPrefix(key, "listener.name.")
	_, base, _ := strings.Cut(rest, ".")
	if !found || base != maxConnectionsKey && base != connectionRateKey || !looksLikeKey(key) {
		return nil
	}
	scoped := *brokerTable[base]
	scoped.key = key
	return &scoped
}

func (n *Node) readLimits() Limits {
	limits := Limits{
		QuotaWindow:      time.Duration(n.number("quota.window.size.seconds")) * time.Second,
		Connections:      ConnectionLimit{int(n.number(maxConnectionsKey)), int(n.number(connectionRateKey))},
		ByListener:       map[string]ConnectionLimit{},
		PerAddress:       int(n.number("max.connections.per.ip")),
		AddressOverrides: n.text("max.connections.per.ip.overrides"),
		LeaderRate:       n.number("leader.replication.throttled.rate"),
		FollowerRate:     n.number("follower.replication.throttled.rate"),
		MoveRate:         n.number("replica.alter.log.dirs.io.max.bytes.per.second"),
	}
	for _, l := range n.Listeners {
		own := func(key string) int {
			if s := listenerLimit("listener.name." + strings.ToLower(l.Name) + "." + key); s != nil {
				for c := range n.candidates(s, n.dynamic) {
					return int(wholeNumber(s.tidy(c.raw)))
				}
			}
			return int(wholeNumber(maxInt))
		}
		limits.ByListener[l.Name] = ConnectionLimit{own(maxConnectionsKey), own(connectionRateKey)}
	}
	return limits
}

// ParseAddressOverrides reads a list of host:count, and reports whether all of it is sound.
func ParseAddressOverrides(value string) (counts map[string]int, ok bool) {
	counts = map[string]int{}
	for _, item := range splitList(value) {
		if item == "" {
			continue
		}
		colon := strings.LastIndexByte(item, ':')
		count, err := strconv.ParseUint(trimBlanks(item[colon+1:]), 10, 31)
		if colon < 1 || err != nil {
			return nil, false
		}
		counts[strings.Trim(trimBlanks(item[:colon]), "[]")] = int(count)
	}
	return counts, true
}

// checkAddressLimit refuses a change that would keep everyone out, and so could not be undone.
func checkAddressLimit(stored, next map[string]string) error {
	admitsNobody := func(settings map[string]string) bool {
		return settings["max.connections.per.ip"] == "0" && settings["max.connections.per.ip.overrides"] == ""
	}
	if admitsNobody(next) && !admitsNobody(stored) {
		return kafka.InvalidRequest.Errorf("max.connections.per.ip=0 would let nobody connect; set max.connections.per.ip.overrides with it")
	}
	return nil
}

func areAddressOverrides(value string) bool {
	_, ok := ParseAddressOverrides(value)
	return ok
}

// The topic settings that list throttled replicas.
const (
	LeaderThrottledKey   = "leader.replication.throttled.replicas"
	FollowerThrottledKey = "follower.replication.throttled.replicas"
)

// ReplicaList is "*", or partition:broker pairs in normal form.
type ReplicaList string

// On tells which of a topic's partitions the list names on one broker.
func (list ReplicaList) On(broker int32) func(partition int32) bool {
	named := map[int64]bool{}
	for item := range strings.SplitSeq(string(list), ",") {
		if partition, id, found := strings.Cut(item, ":"); found && wholeNumber(id) == int64(broker) {
			named[wholeNumber(partition)] = true
		}
	}
	return func(partition int32) bool { return list == "*" || named[int64(partition)] }
}
