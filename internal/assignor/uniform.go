package assignor

import (
	"cmp"
	"slices"
	"sort"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Uniform balances the partitions of all topics together. In the end no member
// could take a partition from one that has two more. When all members want the
// same topics, their shares therefore differ by at most one, and no fewer
// partitions could have changed hands.
func Uniform(g Group) [][]Partition {
	b := newBalance(g)
	b.giveOut(b.keepCurrent())
	for b.level() {
	}
	return b.result()
}

// slot is a partition whose topic is an index into Group.Topics.
type slot struct{ topic, index int32 }

type bitset []uint64

func newBitset(size int) bitset { return make(bitset, size/64+1) }
func (b bitset) add(i int)      { b[i/64] |= 1 << (i % 64) }
func (b bitset) has(i int) bool { return b[i/64]&(1<<(i%64)) != 0 }

// holder is a member with the partitions that it has so far.
type holder struct {
	subscription int
	wants        bitset
	// slots is given away from the end.
	slots []slot
	// rank is the holder's index in balance.ranking.
	rank int
	// useless has the subscriptions that are known to want none of slots. It may be nil.
	useless bitset
	// settled is set when the holder found nobody to give to in this round.
	settled bool
}

type balance struct {
	Group
	holders []holder
	// ranking has every holder, in ascending order of the number of slots.
	ranking []*holder
}

func newBalance(g Group) *balance {
	wants := make([]bitset, len(g.Subscriptions))
	for i, topics := range g.Subscriptions {
		wants[i] = newBitset(len(g.Topics))
		for _, topic := range topics {
			wants[i].add(topic)
		}
	}
	b := &balance{Group: g, holders: make([]holder, len(g.Members)), ranking: make([]*holder, len(g.Members))}
	for i, m := range g.Members {
		b.holders[i] = holder{subscription: m.Subscription, wants: wants[m.Subscription]}
		b.ranking[i] = &b.holders[i]
	}
	return b
}

// keepCurrent lets each member keep what it may, and says by topic and index
// which partitions that leaves taken.
func (b *balance) keepCurrent() (taken [][]bool) {
	taken = make([][]bool, len(b.Topics))
	numbers := make(map[kafka.UUID]int, len(b.Topics))
	for i, topic := range b.Topics {
		numbers[topic.ID], taken[i] = i, make([]bool, topic.Partitions)
	}
	for i, m := range b.Members {
		h := &b.holders[i]
		for _, p := range m.Current {
			topic, exists := numbers[p.Topic]
			if exists && h.wants.has(topic) && p.Index >= 0 && int(p.Index) < len(taken[topic]) && !taken[topic][p.Index] {
				taken[topic][p.Index] = true
				h.slots = append(h.slots, slot{int32(topic), p.Index})
			}
		}
		// With the topics interleaved, a member gives up some of each and not all of one.
		slices.SortFunc(h.slots, func(a, b slot) int { return cmp.Or(cmp.Compare(a.index, b.index), cmp.Compare(a.topic, b.topic)) })
	}
	slices.SortStableFunc(b.ranking, func(a, b *holder) int { return cmp.Compare(len(a.slots), len(b.slots)) })
	for rank, h := range b.ranking {
		h.rank = rank
	}
	return taken
}

// giveOut hands each free partition to the poorest member that wants it. Topics
// that few want go first, as the others can fill the gaps that they leave.
func (b *balance) giveOut(taken [][]bool) {
	subscribers := b.subscribers()
	var topics []int
	for topic, count := range subscribers {
		if count > 0 {
			topics = append(topics, topic)
		}
	}
	slices.SortStableFunc(topics, func(a, b int) int { return cmp.Compare(subscribers[a], subscribers[b]) })
	for _, topic := range topics {
		// Nobody below this rank wants the topic, and receiving moves nobody there.
		rank := 0
		for index, isTaken := range taken[topic] {
			if isTaken {
				continue
			}
			for !b.ranking[rank].wants.has(topic) {
				rank++
			}
			b.receive(b.ranking[rank], slot{int32(topic), int32(index)})
		}
	}
}

// level moves partitions from the richest members to the poorest, and reports
// whether it moved any, in which case a settled member may be able to give again.
func (b *balance) level() (moved bool) {
	for _, h := range b.ranking {
		h.settled = false
	}
	for rank := len(b.ranking) - 1; rank > 0; {
		switch giver := b.ranking[rank]; {
		case giver.settled:
			rank--
		case b.giveOne(giver):
			moved = true
		default:
			giver.settled = true
		}
	}
	return moved
}

// giveOne moves a partition to the poorest member that wants it and has at least two fewer.
func (b *balance) giveOne(giver *holder) bool {
	for _, taker := range b.ranking {
		if len(taker.slots)+2 > len(giver.slots) {
			break
		}
		if giver.useless != nil && giver.useless.has(taker.subscription) {
			continue
		}
		for i, s := range slices.Backward(giver.slots) {
			if taker.wants.has(int(s.topic)) {
				b.release(giver, i)
				b.receive(taker, s)
				return true
			}
		}
		if giver.useless == nil {
			giver.useless = newBitset(len(b.Subscriptions))
		}
		giver.useless.add(taker.subscription)
	}
	return false
}

// receive and release keep the ranking in order, by first moving the holder to
// the edge of those that have as many as it has.
func (b *balance) receive(h *holder, s slot) {
	b.moveTo(h, b.firstWith(len(h.slots)+1)-1)
	h.slots, h.useless = append(h.slots, s), nil
}

func (b *balance) release(h *holder, i int) {
	b.moveTo(h, b.firstWith(len(h.slots)))
	h.slots = slices.Delete(h.slots, i, i+1)
}

// firstWith gives the lowest rank that has at least count slots.
func (b *balance) firstWith(count int) int {
	return sort.Search(len(b.ranking), func(rank int) bool { return len(b.ranking[rank].slots) >= count })
}

func (b *balance) moveTo(h *holder, rank int) {
	other := b.ranking[rank]
	b.ranking[h.rank], b.ranking[rank] = other, h
	other.rank, h.rank = h.rank, rank
}

func (b *balance) result() [][]Partition {
	assigned := make([][]Partition, len(b.holders))
	for i := range b.holders {
		slots := b.holders[i].slots
		slices.SortFunc(slots, func(a, b slot) int { return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.index, b.index)) })
		assigned[i] = make([]Partition, len(slots))
		for j, s := range slots {
			assigned[i][j] = Partition{b.Topics[s.topic].ID, s.index}
		}
	}
	return assigned
}
