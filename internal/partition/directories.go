package partition

import (
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// deletionPatience is how long an image waits for the directories of the
// partitions that it deletes to go. A failover may be next in line.
const deletionPatience = 20 * time.Millisecond

// Place has a replica be in one of log.dirs; see logdir.Dirs.Place.
func (m *Manager) Place(name kafka.TopicPartition, dir string) error { return m.dirs.Place(name, dir) }

// SetMoveRate limits the bytes a second that are copied between directories.
func (m *Manager) SetMoveRate(bytesPerSecond int64) { m.dirs.SetMoveRate(bytesPerSecond) }

// EndOffset is the offset after the last record of the follower's log.
func (c Copy) EndOffset() int64 { return c.log.End().Offset }
