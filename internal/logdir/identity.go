package logdir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	identityName      = "meta.properties"
	cleanShutdownName = ".kafka_cleanshutdown"

	// formatKey tells our meta.properties from Kafka's, which ignores it. A
	// directory that Kafka has only formatted may hold no other file.
	formatKey     = "tidemark.format"
	currentFormat = "1"
)

// identity is the content of meta.properties.
type identity struct {
	clusterID   string
	nodeID      int32
	directoryID kafka.UUID
}

var errKafkaIdentity = errors.New("written by Kafka")

func (id identity) encode() []byte {
	return fmt.Appendf(nil, "cluster.id=%s\ndirectory.id=%s\nnode.id=%d\n%s=%s\nversion=1\n",
		escapeProperty(id.clusterID), id.directoryID, id.nodeID, formatKey, currentFormat)
}

// escapeProperty writes, as Java's \u escapes, the characters that would not survive in a value.
// Bytes that are not UTF-8 get Go's \x escapes.
func escapeProperty(value string) string {
	var escaped strings.Builder
	for value != "" {
		c, size := utf8.DecodeRuneInString(value)
		switch {
		case c == utf8.RuneError && size == 1:
			fmt.Fprintf(&escaped, `\x%02x`, value[0])
		case c <= ' ' || c == '\\' || c == '"':
			fmt.Fprintf(&escaped, `\u%04x`, c)
		default:
			escaped.WriteRune(c)
		}
		value = value[size:]
	}
	return escaped.String()
}

// parseIdentity reads meta.properties. With errKafkaIdentity it still gives
// the ids that it found.
func parseIdentity(content []byte) (identity, error) {
	values := map[string]string{}
	for line := range strings.Lines(string(content)) {
		if key, value, ok := strings.Cut(line, "="); ok {
			values[strings.TrimSpace(key)] = strings.Trim(value, " \t\r\n")
		}
	}
	id := identity{clusterID: values["cluster.id"], nodeID: kafka.NoNode}
	if unescaped, err := strconv.Unquote(`"` + id.clusterID + `"`); err == nil {
		id.clusterID = unescaped
	}
	// Version 0, which Kafka wrote under ZooKeeper, says broker.id.
	for _, key := range []string{"broker.id", "node.id"} {
		if number, err := strconv.ParseUint(values[key], 10, 31); err == nil {
			id.nodeID = int32(number)
		}
	}
	id.directoryID, _ = kafka.ParseUUID(values["directory.id"]) // checked below
	switch format := values[formatKey]; {
	case id.nodeID == kafka.NoNode:
		return id, errors.New("it has no valid node.id")
	case format == "":
		return id, errKafkaIdentity
	case format != currentFormat:
		return id, fmt.Errorf("it has %s=%q, and this version of Tidemark reads %s", formatKey, format, currentFormat)
	case id.clusterID == "":
		return id, errors.New("it has no cluster.id")
	case id.directoryID.IsZero():
		return id, errors.New("it has no valid directory.id")
	}
	return id, nil
}

// cleanShutdown is the content of the clean-shutdown marker.
type cleanShutdown struct {
	Version     int   `json:"version"`
	BrokerEpoch int64 `json:"brokerEpoch"`
}

// parseCleanShutdown returns the marker's broker epoch, or -1 if it is garbled.
func parseCleanShutdown(content []byte) int64 {
	marker := cleanShutdown{BrokerEpoch: kafka.NoEpoch}
	if json.Unmarshal(content, &marker) != nil || marker.Version != 0 {
		return kafka.NoEpoch
	}
	return max(marker.BrokerEpoch, kafka.NoEpoch)
}

func (d *Dirs) markClean(dir *directory, brokerEpoch int64) error {
	content, err := json.Marshal(cleanShutdown{BrokerEpoch: brokerEpoch})
	if err != nil {
		return err
	}
	return vfs.ReplaceFile(d.options.Disk, dir.join(cleanShutdownName), content)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
