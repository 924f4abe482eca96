package config

import (
	"fmt"
	"strings"
)

// maxWarnings keeps the wrong file altogether from flooding the log.
const maxWarnings = 30

func (n *Node) warn(format string, args ...any) {
	switch {
	case len(n.Warnings) < maxWarnings:
		n.Warnings = append(n.Warnings, fmt.Sprintf(format, args...))
	case len(n.Warnings) == maxWarnings:
		n.Warnings = append(n.Warnings, "further warnings about the settings are left out; is this the right file?")
	}
}

// review accounts for every given setting that will not do what it seems to.
func (n *Node) review() {
	var idle, waiting []string
	for _, key := range n.givenKeys() {
		switch s := brokerSetting(key); {
		case s == nil:
			n.warnOfUnknown(n.given[key])
		case s.status == statusNoEffect:
			idle = append(idle, key)
		case s.status == statusNotBuilt:
			waiting = append(waiting, key)
		case s.status == statusHonoured && s.kind != TypePassword && s.baseKey() != "ssl.principal.mapping.rules" && hasForeignSyntax(n.given[key].value):
			n.warn("%s is taken literally: %s", n.cite(key), foreignSyntaxHint)
		}
	}
	if len(waiting) > 0 {
		n.Notices = append(n.Notices, "stored but not acted on, as their features are not built yet: "+strings.Join(waiting, ", "))
	}
	if len(idle) > 0 {
		n.Notices = append(n.Notices, "accepted but without effect, as Tidemark has nothing for them to tune: "+strings.Join(idle, ", "))
	}

	if n.IsSole() && n.OffsetsTopicReplicationFactor > 1 {
		n.warn("%s needs more brokers than this one, so consumer groups will not work; set it to 1", n.cite("offsets.topic.replication.factor"))
	}
	if n.IsSole() && n.Transactions.TopicReplicationFactor > 1 {
		n.warn("%s needs more brokers than this one, so transactions will not work; set it to 1", n.cite("transaction.state.log.replication.factor"))
	}
	if n.IsSole() && n.DefaultReplicationFactor > 1 {
		n.warn("%s needs more brokers than this one, so topics that rely on it cannot be created; set it to 1", n.cite("default.replication.factor"))
	}
	n.reviewConsumerGroups()
	if n.isGiven("log.dir") && n.isGiven("log.dirs") {
		n.warn("%s is ignored, because log.dirs is set", n.cite("log.dir"))
	}
	if !n.isGiven("log.dirs") && !n.isGiven("log.dir") && n.defaults["log.dir"] == "" {
		n.warn("the data is kept in %s, which the system may empty; set log.dirs", n.LogDirs[0])
	}
}

func (n *Node) warnOfUnknown(p property) {
	if len(n.Warnings) > maxWarnings {
		return // spare the search
	}
	const typo = 3
	switch nearest, edits := nearestBrokerKey(p.key); {
	case looksLikeKey(p.key) && strings.HasPrefix(p.key, "zookeeper."):
		n.warn("%s (%s) is ignored: Tidemark keeps its own metadata and reads none from ZooKeeper", quote(p.key), p.origin())
	case looksLikeKey(p.key) || edits <= typo:
		n.warn("%s (%s) is not a broker setting and is ignored; the nearest is %s", quote(p.key), p.origin(), nearest)
	default:
		n.warn("text that is no setting is ignored (%s); a continued line needs a backslash at the end of the one before", p.origin())
	}
}
