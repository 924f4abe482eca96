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

	takeoverKey = "tidemark.takeover"
	// takenOverVersion stops Kafka before it touches a file, and shows in its
	// error. With its stale metadata it would set aside the topics made since.
	takenOverVersion = "taken-over-by-tidemark"
)

// origin says who wrote a meta.properties. Those of a takeover are stored under takeoverKey.
type origin string

const (
	native           origin = ""
	kafkas           origin = "kafka"
	zooKeepers       origin = "zookeeper"
	takeoverBegun    origin = "begun"
	takeoverFinished origin = "finished"
)

// identity is the content of meta.properties.
type identity struct {
	clusterID   string
	nodeID      int32
	directoryID kafka.UUID
	origin      origin
}

func (id identity) encode() []byte {
	content := fmt.Appendf(nil, "cluster.id=%s\ndirectory.id=%s\nnode.id=%d\n%s=%s\n",
		escapeProperty(id.clusterID), id.directoryID, id.nodeID, formatKey, currentFormat)
	if id.origin == native {
		return append(content, "version=1\n"...)
	}
	return fmt.Appendf(content, "%s=%s\nversion=%s\n", takeoverKey, id.origin, takenOverVersion)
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

// unescapeProperty undoes escapeProperty, and Java's escapes of punctuation.
func unescapeProperty(value string) string {
	plain := strings.NewReplacer(`\\`, `\\`, `\=`, "=", `\:`, ":", `\#`, "#", `\!`, "!", `\ `, " ", `"`, `\"`).Replace(value)
	if unescaped, err := strconv.Unquote(`"` + plain + `"`); err == nil {
		return unescaped
	}
	return value
}

// parseIdentity reads meta.properties, ours or Kafka's. Only Kafka's may lack a directory id.
func parseIdentity(content []byte) (identity, error) {
	values := map[string]string{}
	for line := range strings.Lines(string(content)) {
		if key, value, ok := strings.Cut(line, "="); ok {
			values[strings.TrimSpace(key)] = strings.Trim(value, " \t\r\n")
		}
	}
	id := identity{clusterID: unescapeProperty(values["cluster.id"]), nodeID: kafka.NoNode, origin: origin(values[takeoverKey])}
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
	case format == "" && (values["version"] == "0" || values["version"] == ""):
		id.origin = zooKeepers
	case format != "" && format != currentFormat:
		return id, fmt.Errorf("it has %s=%q, and this version of Tidemark reads %s", formatKey, format, currentFormat)
	case id.clusterID == "":
		return id, errors.New("it has no cluster.id")
	case format == "" && values["version"] != "1":
		return id, fmt.Errorf("it has version=%q, and this version of Tidemark reads Kafka's version 1", values["version"])
	case format == "":
		id.origin = kafkas
	case id.origin != native && id.origin != takeoverBegun && id.origin != takeoverFinished:
		return id, fmt.Errorf("it has the unknown %s=%q", takeoverKey, id.origin)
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
