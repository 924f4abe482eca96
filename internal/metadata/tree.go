package metadata

import (
	"encoding/binary"
	"math/bits"
	"strings"
)

// tree is an immutable treap of topics; nil is the empty one. A change copies
// one path and shares the rest, and diff skips what two trees share.
type tree struct {
	key         string
	topic       *Topic
	left, right *tree
}

// priority comes from the topic's id, which no client chooses, so no choice of
// names can unbalance a tree. Mixing makes it independent of the order of ids.
func priority(t *Topic) uint64 {
	const odd = 0x9e3779b97f4a7c15
	mix := func(x uint64) uint64 {
		high, low := bits.Mul64(x^odd, odd)
		return high ^ low
	}
	return mix(mix(binary.BigEndian.Uint64(t.ID[:8])) ^ mix(binary.BigEndian.Uint64(t.ID[8:])+1))
}

func (t *tree) get(key string) *Topic {
	for t != nil {
		switch {
		case key == t.key:
			return t.topic
		case key < t.key:
			t = t.left
		default:
			t = t.right
		}
	}
	return nil
}

// withPrefix returns any topic whose key starts with prefix, or nil.
func (t *tree) withPrefix(prefix string) *Topic {
	switch {
	case t == nil:
		return nil
	case strings.HasPrefix(t.key, prefix):
		return t.topic
	case prefix < t.key:
		return t.left.withPrefix(prefix)
	}
	return t.right.withPrefix(prefix)
}

func (t *tree) with(left, right *tree) *tree {
	if left == t.left && right == t.right {
		return t
	}
	return &tree{t.key, t.topic, left, right}
}

func (t *tree) put(key string, topic *Topic) *tree {
	switch {
	case t == nil || key == t.key || priority(topic) > priority(t.topic):
		left, _, right := t.split(key)
		return &tree{key, topic, left, right}
	case key < t.key:
		return t.with(t.left.put(key, topic), t.right)
	}
	return t.with(t.left, t.right.put(key, topic))
}

func (t *tree) remove(key string) *tree {
	left, _, right := t.split(key)
	return join(left, right)
}

// split returns what lies before key, at it, and after it.
func (t *tree) split(key string) (left *tree, at *Topic, right *tree) {
	switch {
	case t == nil:
		return nil, nil, nil
	case key == t.key:
		return t.left, t.topic, t.right
	case key < t.key:
		left, at, right = t.left.split(key)
		return left, at, t.with(right, t.right)
	}
	left, at, right = t.right.split(key)
	return t.with(t.left, left), at, right
}

// join needs every key of left to come before every key of right.
func join(left, right *tree) *tree {
	switch {
	case left == nil:
		return right
	case right == nil:
		return left
	case priority(left.topic) > priority(right.topic):
		return left.with(left.left, join(left.right, right))
	}
	return right.with(join(left, right.left), right.right)
}

func (t *tree) each(yield func(*Topic) bool) bool {
	return t == nil || t.left.each(yield) && yield(t.topic) && t.right.each(yield)
}

// diff yields the topics of each key under which the trees hold different pointers.
func diff(before, after *tree, yield func(was, is *Topic) bool) bool {
	switch before {
	case after:
		return true
	case nil:
		return after.each(func(t *Topic) bool { return yield(nil, t) })
	}
	left, at, right := after.split(before.key)
	return diff(before.left, left, yield) &&
		(at == before.topic || yield(before.topic, at)) &&
		diff(before.right, right, yield)
}
