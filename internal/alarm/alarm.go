// Package alarm keeps a state machine's deadlines in order. It reads no clock,
// and takes the zero time to mean never.
package alarm

import (
	"container/heap"
	"time"
)

// Alarm is embedded in whatever has a deadline. Its zero value is not set.
type Alarm struct {
	at    time.Time
	index int // in the heap, while at is not zero
}

func (a *Alarm) alarm() *Alarm { return a }

// Owner is a pointer to a struct that embeds an Alarm.
type Owner interface{ alarm() *Alarm }

// Queue holds the owners whose alarms are set. Its zero value is empty.
type Queue[T Owner] struct{ owners earliestFirst[T] }

// Set has the owner's alarm ring at a time, and at no other.
func (q *Queue[T]) Set(owner T, at time.Time) {
	a := owner.alarm()
	if !a.at.IsZero() {
		heap.Remove(&q.owners, a.index)
	}
	if a.at = at; !at.IsZero() {
		heap.Push(&q.owners, owner)
	}
}

// Clear takes the owner out of the queue, if it is there.
func (q *Queue[T]) Clear(owner T) { q.Set(owner, time.Time{}) }

// RingBy is Set, but leaves alone an alarm that rings no later.
func (q *Queue[T]) RingBy(owner T, deadline time.Time) {
	if at := owner.alarm().at; at.IsZero() || !deadline.IsZero() && deadline.Before(at) {
		q.Set(owner, deadline)
	}
}

// Next gives the time of the earliest alarm.
func (q *Queue[T]) Next() time.Time {
	if len(q.owners) == 0 {
		return time.Time{}
	}
	return q.owners[0].alarm().at
}

// Ringing gives the owner of the earliest alarm, if now has reached that. The
// alarm rings until it is set anew or cleared.
func (q *Queue[T]) Ringing(now time.Time) (owner T, ringing bool) {
	if len(q.owners) == 0 || q.Next().After(now) {
		return owner, false
	}
	return q.owners[0], true
}

type earliestFirst[T Owner] []T

func (h earliestFirst[T]) Len() int           { return len(h) }
func (h earliestFirst[T]) Less(i, j int) bool { return h[i].alarm().at.Before(h[j].alarm().at) }

func (h earliestFirst[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].alarm().index, h[j].alarm().index = i, j
}

func (h *earliestFirst[T]) Push(owner any) {
	owner.(T).alarm().index = len(*h)
	*h = append(*h, owner.(T))
}

func (h *earliestFirst[T]) Pop() any {
	last := len(*h) - 1
	owner := (*h)[last]
	clear((*h)[last:])
	*h = (*h)[:last]
	return owner
}
