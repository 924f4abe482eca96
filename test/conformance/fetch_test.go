package conformance

import "testing"

func TestProducedRecordsAreFetched(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(1)
	c.produce(log, 0, batchOf("a", "b"), batchOf("c"))
	wantEqual(t, "values", values(c.readLog(log, 0)), []string{"a", "b", "c"})
}
