package console

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestSessionsEndWhenIdleOrOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all sessions
		defer all.close()
		for _, id := range []string{"idle", "busy"} {
			if err := all.add(&session{id: id}); err != nil {
				t.Fatal(err)
			}
		}
		began := time.Now()
		for all.use("busy") != nil && time.Since(began) < 2*maxAge {
			time.Sleep(maxIdle/2 + time.Second)
			if time.Since(began) > maxIdle && all.use("idle") != nil {
				t.Fatal("the idle session lasts")
			}
		}
		if age := time.Since(began); age < maxAge || age > maxAge+maxIdle {
			t.Errorf("the busy session lasted %v", age)
		}
	})
}

func TestSessionsAreBoundedAndNobodyEndsAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all sessions
		defer all.close()
		add := func(id, user any) error {
			time.Sleep(time.Millisecond)
			return all.add(&session{id: fmt.Sprint(id), user: fmt.Sprint(user)})
		}
		for i := range maxSessions {
			if err := add(i, i/maxSessionsPerUser); err != nil {
				t.Fatal(err)
			}
		}
		if add("late", "newcomer") == nil {
			t.Error("there is room beyond the limit")
		}
		if err := add("again", 1); err != nil || all.use(fmt.Sprint(maxSessionsPerUser)) != nil || all.use("0") == nil || len(all.byID) != maxSessions {
			t.Errorf("a user's further login gave %v, and did not replace that user's oldest", err)
		}
	})
}
