package coordinator

import (
	"fmt"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// stager is a machine whose partition takes part in transactions.
type stager interface {
	ReplayStaged(p group.Producer, key, value []byte) (understood bool, err error)
	ApplyMarker(producerID int64, commit bool)
}

// replayer feeds a partition's batches to a machine.
type replayer struct {
	into   machine
	codecs *record.Codecs
	// skipped counts the records that the machine did not understand.
	skipped int
}

func (p *replayer) batch(batch record.Batch) error {
	if batch.Count() == 0 {
		// Compaction left only the header, whose codec has nothing to decompress.
		return nil
	}
	var damage error
	err := p.codecs.Each(batch, func(r record.Record) bool {
		understood, err := p.record(batch, r)
		if err != nil {
			damage = fmt.Errorf("record at offset %d: %w", r.Offset, err)
		} else if !understood {
			p.skipped++
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	return damage
}

func (p *replayer) record(batch record.Batch, r record.Record) (understood bool, err error) {
	if !batch.IsTransactional() && !batch.IsControl() {
		return p.into.Replay(r.Key, r.Value)
	}
	into, stages := p.into.(stager)
	switch {
	case !stages:
		return false, nil
	case !batch.IsControl():
		return into.ReplayStaged(group.Producer{ID: batch.ProducerID(), Epoch: batch.ProducerEpoch()}, r.Key, r.Value)
	}
	if marker, ok := batch.Marker(); ok {
		into.ApplyMarker(marker.ProducerID, marker.Commit)
	}
	return true, nil
}
