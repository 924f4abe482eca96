package conformance

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
)

func (g testGroup) consumerKey(recordType int16, names ...string) []byte {
	key := kbin.AppendString(kbin.AppendInt16(nil, recordType), g.id)
	for _, name := range names {
		key = kbin.AppendString(key, name)
	}
	return key
}

func compactHex(text string) string { return hex.EncodeToString(kbin.AppendCompactString(nil, text)) }

func TestConsumerGroupRecordsAreKafkas(t *testing.T) {
	t.Parallel()
	g := connect(t).groupInPartitionZero().eagerly()
	orders := g.createTopic(2)
	old := g.newMember().leadAlone(orders, nil)
	m := g.newConsumer().asStatic("one")
	m.regex, m.assignor = &orders.name, new("range")
	m.beatUntil(1)

	// Values open with version 0. A structure ends with 00, or with 0100, a size and tag 0.
	const anyInt64, client = "[0-9a-f]{16}", "[0-9a-f]+0b2f3132372e302e302e31"
	epoch, name, id := fmt.Sprintf("%08x", m.epoch), compactHex(orders.name), hex.EncodeToString(orders.id[:])
	metadata := hex.EncodeToString(kbin.AppendCompactBytes(nil, old.protocols[0].Metadata))
	stored := map[string]string{
		string(g.consumerKey(3)):               "[0-9a-f]{8}010008" + anyInt64,
		string(g.consumerKey(6)):               epoch + "010008" + anyInt64,
		string(g.consumerKey(16, orders.name)): "02" + name + anyInt64 + anyInt64 + "00",
		string(g.consumerKey(5, m.memberID)):   compactHex("one") + "00" + client + "01" + name + "0001d4c0" + compactHex("range") + "01000100",
		string(g.consumerKey(7, m.memberID)):   "02" + id + "0200000000" + "00" + "00",
		string(g.consumerKey(8, m.memberID)):   epoch + "[0-9a-f]{8}" + "00" + "02" + id + "0200000000" + "01000502" + epoch + "01" + "00",
		string(g.consumerKey(5, old.id)): "0000" + client + "02" + name + "01" + "0001d4c0" + "00" +
			"0100[0-9a-f]{2}" + "01" + "0001d4c0" + "02" + compactHex("range") + metadata + "00" + "00",
	}
	for key, pattern := range stored {
		values := g.storedValues(0, []byte(key))
		if len(values) == 0 || !regexp.MustCompile("^0000"+pattern+"$").MatchString(hex.EncodeToString(values[len(values)-1])) {
			t.Errorf("key %q has the values %x, want the last to be 0000%s", key, values, pattern)
		}
	}
	g.awaitTombstone(0, g.groupKey())

	old.leave()
	m.beatAt(-1)
	wantCode(t, "delete the group", g.delete(), none)
	for key := range stored {
		g.awaitTombstone(0, []byte(key))
	}
}
