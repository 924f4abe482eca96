package broker_test

import (
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func TestAGroupMovesWithItsPartitionWithoutARebalance(t *testing.T) {
	withCoordinatorPair(t, func(p *coordinatorPair) {
		member := p.stableMember()
		p.replicated(func() error { return p.a.commit(member, 7) })
		p.want(p.b.heartbeat(member), kafka.NotCoordinator)

		time.Sleep(failoverSession - time.Millisecond)
		p.elect(p.b)
		p.want(p.a.heartbeat(member), kafka.NotCoordinator)
		p.replicate()
		time.Sleep(failoverSession - time.Millisecond)
		p.want(p.b.heartbeat(member), nil)
		p.wantOffset(p.b, 7)
		if synced := p.b.sync(member); synced.Err != nil || string(synced.Assignment) != "all" {
			p.t.Fatalf("the member's assignment is %+v", synced)
		}

		time.Sleep(failoverSession + time.Millisecond)
		p.replicate()
		p.want(p.b.heartbeat(member), kafka.UnknownMemberID)
	})
}

func TestANewCoordinatorTellsNothingAboveItsHighWatermark(t *testing.T) {
	withCoordinatorPair(t, func(p *coordinatorPair) {
		member := p.stableMember()
		p.replicated(func() error { return p.a.commit(member, 7) })
		// The follower has the commit, but has not heard that it is safe.
		p.elect(p.b)
		p.replicated(func() error { _, err := p.b.offset(); return err })
		p.wantOffset(p.b, 7)
	})
}

func TestADeposedCoordinatorFailsWhatWaitsAndForgetsWhatWasCut(t *testing.T) {
	withCoordinatorPair(t, func(p *coordinatorPair) {
		member := p.stableMember()
		p.replicated(func() error { return p.a.commit(member, 7) })
		waiting := []<-chan error{
			p.held(func() error { return p.a.commit(member, 8) }),
			p.held(func() error { _, err := p.a.offset(); return err }),
			p.held(func() error { return p.a.heartbeat(member) }),
			p.held(func() error { return p.a.join().Err }),
		}
		start := time.Now()
		p.elect(p.b)
		for _, outcome := range waiting {
			p.want(<-outcome, kafka.NotCoordinator)
		}
		if took := time.Since(start); took > 0 {
			p.t.Errorf("the requests waited %v longer", took)
		}

		p.replicate()
		p.elect(p.a)
		p.replicate()
		p.wantOffset(p.a, 7)
		p.want(p.a.heartbeat(member), nil)
	})
}

func TestACoordinatorReloadsInANewEpochOfItsOwn(t *testing.T) {
	withCoordinatorPair(t, func(p *coordinatorPair) {
		member := p.stableMember()
		committed := p.held(func() error { return p.a.commit(member, 7) })
		p.elect(p.a)
		p.want(<-committed, kafka.NotCoordinator)
		p.replicated(func() error { return p.a.commit(member, 8) })
		p.wantOffset(p.a, 8)
	})
}

func TestACoordinatorShortOfReplicasKeepsItsMembers(t *testing.T) {
	withCoordinatorPair(t, func(p *coordinatorPair) {
		member := p.stableMember()
		p.want(p.a.commit(member, 6), kafka.CoordinatorNotAvailable) // by timing out
		p.replicate()

		p.setISR(1)
		p.want(p.a.commit(member, 7), kafka.CoordinatorNotAvailable)
		p.want(p.a.heartbeat(member), nil)
		p.wantOffset(p.a, 6)

		p.setISR(1, 2)
		committed := p.held(func() error { return p.a.commit(member, 8) })
		p.setISR(1)
		p.want(<-committed, kafka.CoordinatorNotAvailable)
		// Nothing can be confirmed, yet each heartbeat still counts.
		for range 3 {
			time.Sleep(failoverSession / 2)
			p.want(p.a.heartbeat(member), kafka.CoordinatorNotAvailable)
		}
		p.setISR(1, 2)
		p.replicate()
		p.want(p.a.heartbeat(member), nil)
		p.wantOffset(p.a, 8)
	})
}
