package commitlog

import (
	"fmt"
	"testing"

	"github.com/tidemark-broker/tidemark/internal/producer"
	"github.com/tidemark-broker/tidemark/internal/record"
)

func TestFirstBatchTimePassesOverMarkers(t *testing.T) {
	r := newRig(t, smallSegments())
	mark := func() {
		_, err := r.AppendFrom(producer.Origin{Broker: true}, record.Marker{ProducerID: 9, Commit: true}.Batch(999), 0)
		check(t, err)
	}
	r.fill(30)
	mark()
	r.append(batchOf(10, 500, 700, 600))
	mark()
	r.AdvanceStart(2)
	for _, test := range []struct {
		from, until, want int64
		found             bool
	}{
		{0, 35, 20, true}, {17, 35, 170, true}, {30, 35, 700, true}, {33, 35, 700, true},
		{30, 31, -1, false}, {34, 35, -1, false}, {35, 35, -1, false}, {99, 35, -1, false},
	} {
		got, found, err := r.FirstBatchTime(test.from, test.until)
		check(t, err)
		equal(t, fmt.Sprint("the time from ", test.from, " until ", test.until), fmt.Sprint(got, found), fmt.Sprint(test.want, test.found))
	}
}
