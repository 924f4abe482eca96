package membership_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/membership"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/quorum"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// These tests have the controller in process. Those of package node have it across a network.

type fixture struct {
	t      *testing.T
	config *config.Node
	voter  *quorum.Quorum
	fatal  chan error
}

func withVoter(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, fatal: make(chan error, 1)}
		var err error
		if f.config, err = config.Load(nil, nil); err != nil {
			t.Fatal(err)
		}
		f.voter, err = quorum.Open(quorum.Options{Disk: vfs.NewMem(), Dir: "/m", Config: f.config, Log: zap.NewNop(), Fatal: func(err error) { t.Error(err) }})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = f.voter.Close() })
		f.voter.Start()
		test(t, f)
	})
}

// start runs a broker on the directory with the given id.
func (f *fixture) start(dir byte, apply func(*metadata.Image, int64) error) (*membership.Member, error) {
	m := membership.New(membership.Options{
		Config: f.config, Voter: f.voter, DirIDs: []kafka.UUID{{dir}}, PreviousEpoch: kafka.NoEpoch,
		Log: zap.NewNop(), Fatal: func(err error) { f.fatal <- err },
	})
	f.t.Cleanup(func() { _ = m.Close() })
	if _, err := m.Join(f.t.Context()); err != nil {
		return nil, err
	}
	return m, m.Start(f.t.Context(), apply)
}

func ignore(*metadata.Image, int64) error { return nil }

func create(ctx context.Context, m *membership.Member, topic string) error {
	_, err := m.Forward(ctx, &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: 1, ReplicationFactor: 1}}})
	return err
}

func TestASlowBrokerGetsImagesInOrderAndIsNotFenced(t *testing.T) {
	withVoter(t, func(t *testing.T, f *fixture) {
		var latest atomic.Pointer[metadata.Image]
		latest.Store(metadata.Empty())
		m, err := f.start(1, func(image *metadata.Image, epoch int64) error {
			time.Sleep(3 * f.config.BrokerSessionTimeout)
			before := latest.Swap(image)
			if self := image.Broker(1); image.Index() <= before.Index() || self.Epoch != epoch || self.Fenced && before.Broker(1).Active() {
				t.Errorf("image %d follows %d, with %+v", image.Index(), before.Index(), self)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		for _, topic := range []string{"a", "b", "c"} {
			if err := create(t.Context(), m, topic); err != nil || latest.Load().Topic(topic) == nil {
				t.Errorf("Forward returned %v before the topic was applied", err)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := create(ctx, m, "d"); err != nil {
			t.Errorf("a committed change that is slow to show gives %v", err)
		}
	})
}

func TestOnlyTheSameDirectoryReplacesALiveBroker(t *testing.T) {
	withVoter(t, func(t *testing.T, f *fixture) {
		first, err := f.start(1, ignore)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := f.start(2, ignore); !errors.Is(err, kafka.DuplicateBrokerRegistration) || first.Ready() != nil {
			t.Fatalf("a broker on another directory gets %v, and the first %v", err, first.Ready())
		}
		began := time.Now()
		if second, err := f.start(1, ignore); err != nil || second.Epoch() <= first.Epoch() || time.Since(began) > 0 {
			t.Fatalf("a broker on the same directory gets %v after %v", err, time.Since(began))
		}
		if cause := fmt.Sprint(<-f.fatal); !strings.Contains(cause, "another process") {
			t.Errorf("the first stops with %s", cause)
		}
	})
}

func TestProducerIDsAreNeverGivenTwice(t *testing.T) {
	withVoter(t, func(t *testing.T, f *fixture) {
		var bounds []int64
		for range 3 {
			m, err := f.start(1, ignore)
			if err != nil {
				t.Fatal(err)
			}
			first, count, err := m.AllocateProducerIDs(t.Context())
			if err = errors.Join(err, m.Close()); err != nil || count <= 0 {
				t.Fatal(count, err)
			}
			bounds = append(bounds, first, first+int64(count))
		}
		if !slices.IsSorted(bounds) {
			t.Errorf("the blocks overlap: %v", bounds)
		}
	})
}
