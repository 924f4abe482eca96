package conformance

import (
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const describeLogDirsVersion = 5

// logSizes asks a broker with one directory for the sizes of partitions, by topic and partition.
func (c *client) logSizes(version int16, topics []kmsg.DescribeLogDirsRequestTopic) map[string]map[int32]int64 {
	c.t.Helper()
	response := call(c, version, &kmsg.DescribeLogDirsRequest{Topics: topics})
	wantCode(c.t, "DescribeLogDirs", response.ErrorCode, none)
	dir := only(c.t, response.Dirs)
	wantCode(c.t, "the directory", dir.ErrorCode, none)
	if !filepath.IsAbs(dir.Dir) {
		c.t.Errorf("got directory %q, want an absolute path", dir.Dir)
	}
	if version >= 4 && (dir.UsableBytes <= 0 || dir.UsableBytes > dir.TotalBytes) {
		c.t.Errorf("got %d usable bytes of %d", dir.UsableBytes, dir.TotalBytes)
	}
	sizes := map[string]map[int32]int64{}
	for _, answered := range dir.Topics {
		sizes[answered.Topic] = map[int32]int64{}
		for _, p := range answered.Partitions {
			if _, twice := sizes[answered.Topic][p.Partition]; twice || p.IsFuture {
				c.t.Errorf("got %+v, want each partition once, and no future replica", p)
			}
			sizes[answered.Topic][p.Partition] = p.Size
		}
	}
	return sizes
}

func TestLogDirsGiveTheBytesOfEachLog(t *testing.T) {
	t.Parallel()
	c := connect(t)
	log := c.createTopic(3, "segment.bytes=1048576")
	c.produce(log, 0, batchOfSize(t, 600_000), batchOfSize(t, 500_000))
	c.produce(log, 2, batchOfSize(t, 100))
	eachVersion(t, 1, describeLogDirsVersion, func(t *testing.T, c *client, version int16) {
		wantEqual(t, "a null list", c.logSizes(version, nil)[log.name], map[int32]int64{0: 1_100_000, 1: 0, 2: 100})
		wantEqual(t, "an empty list", len(c.logSizes(version, []kmsg.DescribeLogDirsRequestTopic{})), 0)
		wantEqual(t, "no partitions", len(c.logSizes(version, []kmsg.DescribeLogDirsRequestTopic{{Topic: log.name}})), 0)
		wantEqual(t, "repeated and unknown partitions", c.logSizes(version, []kmsg.DescribeLogDirsRequestTopic{
			{Topic: log.name, Partitions: []int32{2, 3, -1, 2}}, {Topic: uniqueName(), Partitions: []int32{0}}, {Topic: log.name, Partitions: []int32{1}},
		}), map[string]map[int32]int64{log.name: {1: 0, 2: 100}})
	})
}
