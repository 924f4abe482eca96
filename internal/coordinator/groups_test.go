package coordinator

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-broker/tidemark/internal/group"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// inBubble runs a test on a fake clock, with a coordinator that has loaded.
func inBubble(t *testing.T, test func(*testing.T, *harness)) {
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t, kafka.Uncompressed)
		h.lead()
		synctest.Wait()
		test(t, h)
	})
}

// blocked starts a call and checks that it waits.
func blocked[T any](t *testing.T, call func() T) <-chan T {
	t.Helper()
	result := make(chan T, 1)
	go func() { result <- call() }()
	synctest.Wait()
	if len(result) > 0 {
		t.Fatalf("the call did not wait, and gave %+v", <-result)
	}
	return result
}

func wantElapsed(t *testing.T, since time.Time, want time.Duration) {
	t.Helper()
	if got := time.Since(since); got != want {
		t.Errorf("that took %v, want %v", got, want)
	}
}

func TestWithoutTheOffsetsTopicNobodyCoordinates(t *testing.T) {
	h := newHarness(t, kafka.Uncompressed)
	h.want(h.commit(1), kafka.NotCoordinator)
	h.want(h.join(t.Context(), "").Err, kafka.NotCoordinator)
	h.want(h.Heartbeat(t.Context(), "", group.Identity{}, 1), kafka.InvalidGroupID)
	if groups, err := h.List(t.Context()); len(groups) > 0 || err != nil {
		t.Errorf("List = %v, %v", groups, err)
	}
}

func TestNothingIsToldBeforeItHasReplicated(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		joined := h.join(t.Context(), "")
		h.log.change(func() { h.log.lagging = true })
		synced := blocked(t, func() group.Reply { return h.assign(joined, []byte("all")) })
		read := blocked(t, func() error { _, err := h.fetch("orders"); return err })
		h.log.change(func() { h.log.lagging = false })
		h.want((<-synced).Err, nil)
		h.want(<-read, nil)
	})
}

func TestATimeOutFailsOnlyItsOwnAnswer(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		h.log.change(func() { h.log.lagging = true })
		start := time.Now()
		h.want(h.commit(7), kafka.CoordinatorNotAvailable)
		wantElapsed(t, start, commitTimeout)
		for _, err := range h.Delete(t.Context(), []string{"a", "b", "c"}) {
			h.want(err, kafka.CoordinatorNotAvailable)
		}
		wantElapsed(t, start, 2*commitTimeout)
		h.log.change(func() { h.log.lagging = false })
		h.wantOffset("orders", 7)
	})
}

func TestReplicationUnderAnotherLeaderProvesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		h.log.change(func() { h.log.lagging = true })
		committed := blocked(t, func() error { return h.commit(7) })
		h.log.change(func() { h.log.epoch, h.log.lagging = h.log.epoch+1, false })
		h.want(<-committed, kafka.NotCoordinator)
	})
}

func TestRequestsWaitBrieflyForALoad(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		h.want(h.commit(7), nil)
		h.log.change(func() { h.log.replayBlocked = true })
		h.lead()

		start := time.Now()
		_, errs := h.Describe(t.Context(), []string{"a", "b", "c"})
		h.want(errs[2], kafka.CoordinatorLoadInProgress)
		wantElapsed(t, start, maxLoadWait)
		_, err := h.List(t.Context())
		h.want(err, kafka.CoordinatorLoadInProgress)
		h.want(h.Heartbeat(t.Context(), testGroup, group.Identity{MemberID: "m"}, 1), nil)
		h.want(h.assign(group.Reply{}, nil).Err, kafka.RebalanceInProgress)

		start = time.Now()
		offset := blocked(t, func() int64 { offset, _ := h.fetch("orders"); return offset })
		h.log.change(func() { h.log.replayBlocked = false })
		if got := <-offset; got != 7 {
			t.Errorf("the offset is %d", got)
		}
		wantElapsed(t, start, 0)
	})
}

func TestADropEndsALoadAndThoseWhoWaitForIt(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		h.log.change(func() { h.log.replayBlocked = true })
		h.lead()
		committed := blocked(t, func() error { return h.commit(1) })
		h.Drop(0)
		h.want(<-committed, kafka.NotCoordinator)
	})
}

func TestTooFewReplicasRefuseAWriteWithoutAReload(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		h.log.change(func() { h.log.appendError = kafka.NotEnoughReplicas })
		h.want(h.commit(1), kafka.CoordinatorNotAvailable)
		h.wantOffset("orders", -1)
		if h.log.replays != 1 {
			t.Errorf("the log was replayed %d times", h.log.replays)
		}
	})
}

func TestAStorageErrorReloadsTheShardUntilThatWorks(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		h.want(h.commit(1), nil)
		h.log.change(func() { h.log.appendError, h.log.replayError = kafka.StorageError, errors.New("bad sector") })
		h.want(h.commit(2), kafka.NotCoordinator)
		h.want(h.commit(3), kafka.CoordinatorLoadInProgress)
		h.log.change(func() { h.log.replayError = nil })
		h.wantOffset("orders", 1)
		if h.lines.FilterMessage("coordinator could not load").Len() == 0 {
			t.Error("the failed loads were not logged")
		}
	})
}

func TestAMovedCoordinatorSendsParkedMembersAwayAndRestartsSessions(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		h.want(h.assign(h.join(t.Context(), ""), nil).Err, nil)
		second := blocked(t, func() group.Reply { return h.join(t.Context(), "") })
		time.Sleep(sessionTimeout - 1)
		h.lead()
		h.want((<-second).Err, kafka.NotCoordinator)

		time.Sleep(sessionTimeout - 1)
		h.wantPhase(group.Stable)
		time.Sleep(2 * time.Nanosecond)
		h.wantPhase(group.Empty)
	})
}

func TestAClosedConnectionLeavesNothingThatBlocks(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		first := h.join(t.Context(), "")
		ctx, hangUp := context.WithCancel(t.Context())
		second := blocked(t, func() group.Reply { return h.join(ctx, "") })
		hangUp()
		<-second
		if s, _ := h.runtime.shard(0); len(s.parked) > 0 {
			t.Errorf("%d requests are still parked", len(s.parked))
		}
		if again := h.join(t.Context(), first.MemberID); len(again.Members) != 2 {
			t.Errorf("the leader got %+v", again)
		}
	})
}

func TestTheTimerEndsAWaitAndEachRebalanceIsOneLine(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		h.join(t.Context(), "")
		start := time.Now()
		if second := h.join(t.Context(), ""); second.Generation != 2 || len(second.Members) != 1 {
			t.Errorf("the second member got %+v", second)
		}
		wantElapsed(t, start, sessionTimeout)
		lines := h.lines.All()
		if len(lines) != 2 || lines[1].ContextMap()["cause"] != "a member joined" {
			t.Errorf("the log has %v", lines)
		}
		values := h.metricValues()
		if values["tidemark_groups"] != 1 || values["tidemark_group_rebalances_total"] != 2 {
			t.Errorf("the metrics are %v", values)
		}
	})
}

func TestDeletingATopicWritesTombstones(t *testing.T) {
	replaceOrders := slices.Concat([]metadata.Record{&metadata.DeleteTopic{ID: kafka.UUID{2}}}, newTopic("orders", 3))
	for name, replace := range map[string]func(*harness, ...metadata.Record){"while serving": (*harness).apply, "while away": (*harness).lead} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, h *harness) {
				h.want(h.commit(7), nil)
				replace(h, replaceOrders...)
				h.wantOffset("orders", -1)
				if h.log.end != 2 {
					t.Errorf("the log has %d records", h.log.end)
				}
			})
		})
	}
}

func TestALoadNeverJudgesOffsetsByAnOlderImage(t *testing.T) {
	inBubble(t, func(t *testing.T, previous *harness) {
		previous.apply(newTopic("refunds", 9)...)
		previous.want(previous.Commit(t.Context(), commitOf("refunds", 7)), nil)

		h := newHarness(t, kafka.Uncompressed)
		h.Load(0, previous.log, previous.log.epoch)
		synctest.Wait()
		h.apply(slices.Concat(newTopic(kafka.OffsetsTopic, 1), newTopic("refunds", 9))...)
		h.wantOffset("refunds", 7)
	})
}

func TestForeignRecordsAreCountedInOneLine(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		var foreign record.Builder
		foreign.Add(0, []byte{0, 17, 0, 1, 'g'}, []byte{0, 0})
		foreign.Add(0, []byte{0, 19, 0, 1, 'g'}, nil)
		_, err := h.log.AppendInternal(foreign.Batch(), h.log.epoch)
		h.want(err, nil)
		for range 2 {
			h.lead()
			h.want(h.commit(1), nil)
		}
		if lines := h.lines.All(); len(lines) != 1 || lines[0].ContextMap()["records"] != int64(2) {
			t.Errorf("the log has %v", lines)
		}
	})
}

func TestCompressionLetsALargerGroupFit(t *testing.T) {
	noise := make([]byte, 2*batchLimit)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, codec := range []kafka.Codec{kafka.Uncompressed, kafka.Gzip, kafka.Snappy, kafka.LZ4, kafka.Zstd} {
		synctest.Test(t, func(t *testing.T) {
			h := newHarness(t, codec)
			h.lead()
			joined := h.join(t.Context(), "")
			h.want(h.assign(joined, noise).Err, kafka.MessageTooLarge)
			err := h.assign(h.join(t.Context(), joined.MemberID), make([]byte, 2*batchLimit)).Err
			if codec == kafka.Uncompressed {
				h.want(err, kafka.MessageTooLarge)
				return
			}
			h.want(err, nil)
			if got := h.log.batches[0].Codec(); got != codec {
				t.Errorf("the batch is %v, want %v", got, codec)
			}
			h.lead()
			h.wantPhase(group.Stable)
		})
	}
}

func committer(t testing.TB) (commit func()) {
	h := newHarness(t, kafka.Uncompressed)
	h.log.forgetful = true
	h.lead()
	ctx, request := t.Context(), commitOf("orders", 1)
	for h.Commit(ctx, request) != nil {
		continue // Each attempt waits for the load.
	}
	return func() {
		if err := h.Commit(ctx, request); err != nil {
			t.Fatal(err)
		}
	}
}

func TestACommitAllocatesNothing(t *testing.T) {
	if build, known := debug.ReadBuildInfo(); known && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("code built for the race detector allocates more")
	}
	if allocations := testing.AllocsPerRun(100, committer(t)); allocations > 0 {
		t.Errorf("a commit makes %v allocations", allocations)
	}
}

func BenchmarkCommit(b *testing.B) {
	commit := committer(b)
	b.ReportAllocs()
	for b.Loop() {
		commit()
	}
}

func TestADiscardedShardGivesBackItsMembersMemory(t *testing.T) {
	inBubble(t, func(t *testing.T, h *harness) {
		h.want(h.assign(h.join(t.Context(), ""), []byte("orders")).Err, nil)
		held := h.memory.Used()
		h.log.change(func() { h.log.replayError = errors.New("bad sector") })
		h.lead()
		h.want(h.commit(1), kafka.CoordinatorLoadInProgress)
		h.log.change(func() { h.log.replayError = nil })
		h.wantPhase(group.Stable)
		reloaded := h.memory.Used()
		h.Drop(0)
		if left := h.memory.Used(); held == 0 || reloaded != held || left != 0 {
			t.Errorf("members held %d bytes, %d after a reload and %d after a drop", held, reloaded, left)
		}
	})
}
