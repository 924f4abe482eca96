package coordinator

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/tidemark-broker/tidemark/internal/record"
)

// A marker's key is an int16 version and one of these types.
const (
	abortMarker    = 0
	commitMarker   = 1
	markerKeyBytes = 4
)

// replayer feeds a partition's batches to a machine. A transaction's records
// count from its commit marker, and then only for the keys that have no later
// record that counts: compaction keeps the later record, not the later marker.
type replayer struct {
	into   machine
	codecs *record.Codecs
	// staged holds the records of open transactions, by producer id and key.
	staged map[int64]map[string]stagedRecord
	// skipped counts the records that the machine did not understand.
	skipped int
}

type stagedRecord struct {
	offset int64
	value  []byte
}

func (p *replayer) batch(batch record.Batch) error {
	if batch.Count() == 0 {
		// Compaction left only the header, whose codec has nothing to decompress.
		return nil
	}
	var damage error
	err := p.codecs.Each(batch, func(r record.Record) bool {
		switch {
		case batch.IsControl():
			damage = p.endTransaction(batch.ProducerID(), r)
		case batch.IsTransactional():
			p.stage(batch.ProducerID(), r)
		default:
			damage = p.apply(r)
		}
		return damage == nil
	})
	if err != nil {
		return err
	}
	return damage
}

func (p *replayer) apply(r record.Record) error {
	understood, err := p.into.Replay(r.Key, r.Value)
	if err != nil {
		return fmt.Errorf("record at offset %d: %w", r.Offset, err)
	}
	if !understood {
		p.skipped++
	}
	for _, records := range p.staged {
		if rival, found := records[string(r.Key)]; found && rival.offset < r.Offset {
			delete(records, string(r.Key))
		}
	}
	return nil
}

func (p *replayer) stage(producerID int64, r record.Record) {
	if p.staged == nil {
		p.staged = map[int64]map[string]stagedRecord{}
	}
	if p.staged[producerID] == nil {
		p.staged[producerID] = map[string]stagedRecord{}
	}
	p.staged[producerID][string(r.Key)] = stagedRecord{offset: r.Offset, value: bytes.Clone(r.Value)}
}

func (p *replayer) endTransaction(producerID int64, marker record.Record) error {
	if len(marker.Key) < markerKeyBytes {
		return fmt.Errorf("control record at offset %d: the key is too short to name a type", marker.Offset)
	}
	switch records := p.staged[producerID]; binary.BigEndian.Uint16(marker.Key[2:]) {
	case abortMarker:
		delete(p.staged, producerID)
	case commitMarker:
		delete(p.staged, producerID)
		for key, staged := range records {
			if err := p.apply(record.Record{Offset: staged.offset, Key: []byte(key), Value: staged.value}); err != nil {
				return err
			}
		}
	}
	return nil
}
