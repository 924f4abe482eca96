package config

import (
	"math"
	"strings"
)

// brokerSetting finds the row for a key of the file, or nil. Besides the
// table's own keys it knows listener.name.LISTENER[.MECHANISM].KEY, which sets
// KEY for one listener. What is honoured can be set that way only if its row says so.
func brokerSetting(key string) *setting {
	if s := brokerTable[key]; s != nil {
		return s
	}
	if s := listenerLimit(key); s != nil {
		return s
	}
	rest, found := strings.CutPrefix(key, "listener.name.")
	if !looksLikeKey(strings.ToLower(key)) {
		return nil
	}
	for found {
		_, rest, found = strings.Cut(rest, ".")
		if base := brokerTable[rest]; base != nil && (base.status != statusHonoured || base.isPerListener) {
			scoped := *base
			scoped.key, scoped.next, scoped.fallback, scoped.isDynamic = key, base.key, none, base.isStore()
			return &scoped
		}
	}
	return nil
}

// looksLikeKey tells a misspelt key from a stray line of a password or a
// private key, which must not be repeated.
func looksLikeKey(key string) bool {
	const longest = 200
	return len(key) <= longest && strings.Contains(key, ".") &&
		strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789._-") == ""
}

// nearestBrokerKey gives the broker key that was most likely meant, and how
// many edits away it is. A topic key leads to the broker's name for it.
func nearestBrokerKey(key string) (nearest string, edits int) {
	if s := topicTable[key]; s != nil && s.next != "" {
		return s.next, 0
	}
	asKey := strings.ReplaceAll(strings.ToLower(key), "_", ".")
	return brokerTable.nearest(strings.TrimPrefix(asKey, "kafka."))
}

// nearestTopicKey gives the topic key that was most likely meant. A broker key
// leads to the topic's name for it.
func nearestTopicKey(key string) string {
	for _, s := range topicTable {
		for above := brokerTable[s.next]; above != nil; above = brokerTable[above.next] {
			if above.key == key {
				return s.key
			}
		}
	}
	nearest, _ := topicTable.nearest(key)
	return nearest
}

func (t table) nearest(key string) (nearest string, edits int) {
	const longest = 80 // longer than any key; bounds the work
	key = key[:min(len(key), longest)]
	edits = math.MaxInt
	for _, known := range t.keys() {
		if d := editDistance(key, known); d < edits {
			nearest, edits = known, d
		}
	}
	return nearest, edits
}

// editDistance counts the bytes to insert, delete or replace to turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
