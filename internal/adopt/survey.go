package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/commitlog"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// survey reads the header of every batch in one partition. It goes by the
// batches, because a crash can leave Kafka's other files behind them.
type survey struct {
	*planner
	Partition
	// end is the offset after the last batch so far.
	end         int64
	leaderEpoch int32
	// torn is set from the first damage that recovery will find, and end the log at.
	torn bool
}

func (s *survey) run(ctx context.Context) error {
	segments, err := s.list()
	if err != nil {
		return err
	}
	for i, segment := range segments {
		if i > 0 && segment.base > max(s.end, s.RecoveryPoint) && !s.torn {
			s.plan.RecoveryPoints[s.Path] = segment.base
		}
		s.end = segment.base
		whole, err := s.readSegment(ctx, segment.path)
		if err != nil {
			return err
		}
		s.torn = s.torn || !whole && (i == len(segments)-1 || segments[i+1].base > s.RecoveryPoint)
	}
	return nil
}

func (s *survey) list() (segments []segmentFile, err error) {
	entries, err := s.Disk.ReadDir(s.Path)
	for _, entry := range entries {
		path := filepath.Join(s.Path, entry.Name())
		switch base, suffix, ok := commitlog.ParseName(entry.Name()); {
		case !ok:
		case suffix == commitlog.LogSuffix:
			segments = append(segments, segmentFile{base, path})
		case strings.HasSuffix(suffix, ".swap"):
			return nil, fmt.Errorf("it stopped while compaction was swapping in %q; start Kafka once more, and stop it cleanly", path)
		case strings.HasSuffix(suffix, ".deleted"), strings.HasSuffix(suffix, ".cleaned"):
			s.plan.litter = append(s.plan.litter, path)
		}
	}
	return segments, err
}

// readSegment reports whether the segment holds nothing but whole batches.
func (s *survey) readSegment(ctx context.Context, path string) (whole bool, err error) {
	file, err := openBatchFile(s.Disk, path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	for at := int64(0); at < file.size; {
		batch, err := file.headerAt(at)
		if errors.Is(err, errUnsound) || err == nil && batch.BaseOffset() < s.end {
			return s.explainRest(file, at)
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return false, err
		}
		s.note(batch)
		at += int64(batch.Size())
	}
	return true, nil
}

// explainRest looks at what follows a segment's last batch. Damage is for the log's recovery to deal with.
func (s *survey) explainRest(file *batchFile, at int64) (harmless bool, err error) {
	if old, err := file.hasOldFormatAt(at); err != nil || old {
		return false, cmp.Or(err, fmt.Errorf("%q has records at byte %d in a format before v2, which Tidemark cannot read; delete them, or copy the topic, while Kafka runs",
			file.path, at))
	}
	if harmless, err = file.isZeroFrom(at); harmless {
		s.plan.padded[file.path] = at
	}
	return harmless, err
}

func (s *survey) note(batch record.Batch) {
	producer := batch.ProducerID()
	s.end, s.leaderEpoch = batch.NextOffset(), max(s.leaderEpoch, batch.LeaderEpoch())
	if producer < implausibleProducerID/2 {
		s.nextProducerID = max(s.nextProducerID, producer+1)
	}
}
