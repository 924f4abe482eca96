package cleaner

import (
	"testing"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
)

func TestWhereRetentionStartsALog(t *testing.T) {
	const now = 1000
	segments := []commitlog.SegmentInfo{
		{Next: 10, Bytes: 100, MaxTimestamp: 500},
		{Next: 20},
		{Next: 30, Bytes: 100, MaxTimestamp: 900},
		{Next: 40, Bytes: 100, MaxTimestamp: 100},
	}
	for name, test := range map[string]struct{ start, highWatermark, ms, bytes, want int64 }{
		"no limit":                           {0, 40, -1, -1, 0},
		"exactly as old as allowed":          {0, 40, 500, -1, 0},
		"a young segment guards an old one":  {0, 40, 499, -1, 10},
		"one below the start guards nothing": {30, 40, 499, -1, 40},
		"the active one goes too":            {0, 40, 0, -1, 40},
		"not past the high watermark":        {0, 39, 0, 0, 30},
		"the rest reach the size":            {0, 40, -1, 100, 30},
		"the rest fall short":                {0, 40, -1, 101, 10},
		"size uncovers an old segment":       {0, 40, 499, 100, 40},
		"the start stays inside a segment":   {25, 40, 499, -1, 25},
	} {
		policy := Policy{Delete: true, RetentionMs: test.ms, RetentionBytes: test.bytes}
		if got, _ := retainedFrom(segments, test.start, test.highWatermark, policy, now); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
