package metadata

import (
	"iter"
	"maps"
)

// Table is an immutable map, and nil is an empty one. Images share a table
// until an entry changes it, so what was derived from one stays valid for as
// long as an image gives the same pointer.
type Table[K comparable, V any] struct{ rows map[K]V }

// Get looks up a key.
func (t *Table[K, V]) Get(key K) (value V, found bool) {
	value, found = t.view()[key]
	return value, found
}

// Len is the number of keys.
func (t *Table[K, V]) Len() int { return len(t.view()) }

// All yields every key with its value, in no particular order.
func (t *Table[K, V]) All() iter.Seq2[K, V] { return maps.All(t.view()) }

func (t *Table[K, V]) view() map[K]V {
	if t == nil {
		return nil
	}
	return t.rows
}

// setRow stores or removes one row. The table is copied first, unless that
// has been done since the entry began and it is no longer the shared one.
func setRow[K comparable, V any](table **Table[K, V], shared *Table[K, V], key K, value V, remove bool) {
	if *table == shared {
		*table = &Table[K, V]{overlay(shared.view(), nil)}
	}
	if remove {
		delete((*table).rows, key)
	} else {
		(*table).rows[key] = value
	}
}

// setCell changes one value of a row that is itself a map. An empty row goes.
func setCell[K comparable, V any](table **Table[K, map[string]V], shared *Table[K, map[string]V], row K, key string, value V, remove bool) {
	cells := overlay((*table).view()[row], map[string]V{key: value})
	if remove {
		delete(cells, key)
	}
	setRow(table, shared, row, cells, len(cells) == 0)
}
