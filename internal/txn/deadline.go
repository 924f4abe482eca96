package txn

import (
	"container/heap"
	"time"
)

const (
	// retryDelay is the wait after a record that no client asked for was refused.
	retryDelay = 250 * time.Millisecond
	// maxExpiredAtOnce lets requests in between the steps of a large expiry.
	maxExpiredAtOnce = 256
)

// NextDeadline gives the time at which Expire is due; zero means never.
func (s *State) NextDeadline() time.Time {
	if len(s.alarms) == 0 {
		return time.Time{}
	}
	return time.UnixMilli(s.alarms[0].alarmMs)
}

// Expire aborts transactions that have timed out and deletes ids that are idle.
// If there are many, NextDeadline stays in the past.
func (s *State) Expire(now time.Time) {
	for range maxExpiredAtOnce {
		if len(s.alarms) == 0 || s.alarms[0].alarmMs > now.UnixMilli() {
			return
		}
		s.attend(now, s.alarms[0])
	}
}

func (s *State) schedule(e *entry) {
	switch {
	case e.Phase == Ongoing:
		s.alarms.set(e, e.StartedMs+int64(e.TimeoutMs))
	case e.Phase.prepared():
		// Only Marked moves it on.
		s.alarms.clear(e)
	default:
		s.alarms.set(e, e.UpdatedMs+s.expiration.Milliseconds())
	}
}

// attend takes the step that an entry takes without its producer.
func (s *State) attend(now time.Time, e *entry) {
	var err error
	switch before := e.Transaction; {
	case e.Phase == Ongoing:
		if err = s.abort(now, e, true); err == nil {
			s.sink.TimedOut(e.id, before)
		}
	case e.Phase.prepared():
		err = s.complete(now, e.id, e.Transaction)
	default:
		err = s.store(now, e.id, nil)
	}
	if err != nil {
		s.alarms.set(e, now.Add(retryDelay).UnixMilli())
	}
}

const noAlarm = -1

// alarms is a heap of entries, earliest first.
type alarms []*entry

func (a *alarms) set(e *entry, alarmMs int64) {
	if e.alarmMs = alarmMs; e.alarmIndex == noAlarm {
		heap.Push(a, e)
	} else {
		heap.Fix(a, e.alarmIndex)
	}
}

func (a *alarms) clear(e *entry) {
	if e.alarmIndex != noAlarm {
		heap.Remove(a, e.alarmIndex)
	}
}

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].alarmMs < a[j].alarmMs }

func (a alarms) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].alarmIndex, a[j].alarmIndex = i, j
}

func (a *alarms) Push(x any) {
	e := x.(*entry)
	e.alarmIndex = len(*a)
	*a = append(*a, e)
}

func (a *alarms) Pop() any {
	last := len(*a) - 1
	e := (*a)[last]
	(*a)[last], e.alarmIndex = nil, noAlarm
	*a = (*a)[:last]
	return e
}
