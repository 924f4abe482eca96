package config

import (
	"cmp"
	"fmt"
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
