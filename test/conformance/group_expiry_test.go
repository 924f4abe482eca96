package conformance

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/test/internal/batch"
)

var slow = flag.Bool("slow", false, "also run the tests that wait for a minute")

// offsetsRetention is the least that a broker can be given.
const offsetsRetention = time.Minute

// The members in these tests are static, as Kafka's check deletes a group whose
// only member has been given an id and has yet to use it.
func expirySettings() map[string]string {
	return map[string]string{
		"offsets.retention.minutes":           "1",
		"offsets.retention.check.interval.ms": "50",
		"offsets.topic.num.partitions":        "1",
		"offsets.topic.compression.codec":     "3",
	}
}

// commitFor commits to partition 0 with a retention time of its own.
func (m *groupMember) commitFor(retention time.Duration, to topic, offset int64) {
	m.t.Helper()
	r := m.commitRequest(commitTopic(to, offset))
	r.RetentionTimeMillis = retention.Milliseconds()
	wantCode(m.t, "commit", only(m.t, only(m.t, call(m.client, 4, r).Topics).Partitions).ErrorCode, none)
}

// awaitOffsets waits for the group's offsets to become want, which must not happen before a time.
func (g testGroup) awaitOffsets(notBefore time.Time, want ...int64) {
	g.t.Helper()
	check := func() error {
		if got := g.offsets(); !slices.Equal(got, want) {
			return fmt.Errorf("the offsets are %v, want %v", got, want)
		}
		return nil
	}
	for time.Until(notBefore) > time.Second && check() != nil {
		time.Sleep(100 * time.Millisecond)
	}
	eventually(g.t, "offsets to expire", check)
	// The broker's clock counts whole milliseconds.
	if early := time.Until(notBefore); early > time.Millisecond {
		g.t.Errorf("the offsets became %v too early, by %v", want, early)
	}
}

func TestGroupExpiry(t *testing.T) {
	t.Parallel()
	groupsSideBySide(t, startNode(t, expirySettings()).Addr, map[string]func(*testing.T, testGroup){
		"a commit's own retention counts, and the last offset takes the group along": testExpiryWithoutMembers,
		"consumers keep the offsets of their topics":                                 testExpiryAmongConsumers,
		"other members keep every offset":                                            testExpiryAmongOtherMembers,
		"an emptied group without offsets goes":                                      testExpiryOfAnEmptiedGroup,
	})
}

func testExpiryWithoutMembers(t *testing.T, g testGroup) {
	const retention = 200 * time.Millisecond
	orders, refunds, start := g.createTopic(1), g.createTopic(1), time.Now()
	g.store(refunds, 2)
	g.outsider().commitFor(retention, orders, 1)
	g.awaitOffsets(start.Add(retention), 2)
	g.awaitTombstone(0, g.offsetKey(orders, 0))
	g.outsider().commitFor(0, refunds, 3)
	g.awaitState(groupDead)
	g.awaitTombstone(0, g.groupKey())
	for _, b := range g.readLog(g.awaitTopic(groupRecordsTopic, 1), 0) {
		wantEqual(t, "a batch's codec", b.Codec, batch.LZ4)
	}
}

func testExpiryAmongConsumers(_ *testing.T, g testGroup) {
	orders, refunds := g.createTopic(1), g.createTopic(1)
	m := g.newStaticMember("worker").subscribe(orders.name)
	g.settle(m)
	m.commitFor(0, orders, 1)
	m.commitFor(0, refunds, 2)
	g.awaitOffsets(time.Time{}, 1)
	m.leave()
	g.awaitState(groupDead)
}

func testExpiryAmongOtherMembers(_ *testing.T, g testGroup) {
	orders, m := g.createTopic(1), g.newStaticMember("worker").subscribe("another")
	m.protocolType = "connect"
	g.settle(m)
	m.commitFor(0, orders, 1)
	// Once a later commit to the same partition has expired, a check has seen this one.
	witness := g.newGroup()
	witness.outsider().commitFor(0, orders, 2)
	witness.awaitState(groupDead)
	g.wantOffsets(1)
}

func testExpiryOfAnEmptiedGroup(t *testing.T, g testGroup) {
	m := g.newStaticMember("worker")
	g.settle(m)
	m.leave()
	g.awaitState(groupDead)
	g.awaitTombstone(0, g.groupKey())
	wantEqual(t, "the generation of the next group of that name", g.newStaticMember("worker").join().Generation, 1)
}

func TestGroupExpiryByTheBrokersRetentionAcrossARestart(t *testing.T) {
	if !*slow {
		t.Skip("this waits for a minute; -slow runs it")
	}
	t.Parallel()
	const stagger = 10 * time.Second
	node := startNode(t, expirySettings())
	c := connectTo(t, node.Addr)
	orders, refunds := c.createTopic(1), c.createTopic(1)
	memberless, live, emptied := c.newGroup(), c.newGroup(), c.newGroup()
	stayer, leaver := live.newStaticMember("worker").subscribe(orders.name), emptied.newStaticMember("worker").subscribe(orders.name)
	live.settle(stayer)
	emptied.settle(leaver)

	first := time.Now()
	memberless.store(orders, 1)
	wantCode(t, "commit", stayer.commit(orders, 3), none)
	wantCode(t, "commit", stayer.commit(refunds, 4), none)
	wantCode(t, "commit", leaver.commit(orders, 5), none)
	time.Sleep(stagger)
	second := time.Now()
	memberless.store(refunds, 2)
	leaver.leave()
	time.Sleep(stagger)
	if err := node.Restart(); err != nil {
		t.Fatal(err)
	}
	restarted := time.Now()

	c = connectTo(t, node.Addr)
	memberless, live, emptied = memberless.resume(c), live.resume(c), emptied.resume(c)
	memberless.awaitOffsets(first.Add(offsetsRetention), 2)
	live.awaitOffsets(first.Add(offsetsRetention), 3)
	emptied.awaitOffsets(second.Add(offsetsRetention))
	emptied.awaitState(groupDead)
	memberless.awaitState(groupDead)
	if time.Since(restarted) > offsetsRetention-stagger/2 {
		t.Error("the offsets lasted as if their time had begun with the restart")
	}
	live.wantOffsets(3)
}
