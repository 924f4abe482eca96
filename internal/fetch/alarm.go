package fetch

import (
	"sync"
	"time"
)

// alarm ends the wait of a session's newest poll. Nearly every poll ends
// sooner, and setting a timer for each would wake a thread of the runtime each
// time. So one timer serves them all, and is moved only if it would ring late.
type alarm struct {
	mu sync.Mutex
	// expired is nil while no poll waits. It is closed at due.
	expired chan struct{}
	due     time.Time
	timer   *time.Timer
	ringsAt time.Time // zero unless the timer is running
}

// set begins a wait, and ends the one before.
func (a *alarm) set(due time.Time) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.expired != nil {
		close(a.expired)
	}
	a.expired, a.due = make(chan struct{}), due
	a.arm()
	return a.expired
}

// hurry has the wait, if there is one, end within delay.
func (a *alarm) hurry(delay time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if soon := time.Now().Add(delay); a.expired != nil && soon.Before(a.due) {
		a.due = soon
		a.arm()
	}
}

// clear notes that a wait has ended by itself.
func (a *alarm) clear(expired <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.expired == expired {
		a.expired = nil
	}
}

// release stops the timer, unless a poll still needs it.
func (a *alarm) release() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.expired == nil && a.timer != nil {
		a.timer.Stop()
		a.ringsAt = time.Time{}
	}
}

func (a *alarm) arm() {
	if !a.ringsAt.IsZero() && !a.due.Before(a.ringsAt) {
		return
	}
	if a.ringsAt = a.due; a.timer == nil {
		a.timer = time.AfterFunc(time.Until(a.due), a.ring)
	} else {
		a.timer.Reset(time.Until(a.due))
	}
}

func (a *alarm) ring() {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch a.ringsAt = (time.Time{}); {
	case a.expired == nil:
	case time.Now().Before(a.due):
		a.arm()
	default:
		close(a.expired)
		a.expired = nil
	}
}
