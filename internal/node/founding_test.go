package node_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/quorum"
)

func TestThreeNodesFoundAClusterAndForwardWrites(t *testing.T) {
	for _, voters := range []string{threeVoters, threeServers} {
		inCluster(t, func(c *cluster) {
			began := time.Now()
			nodes := c.three(combined, voters)
			if took := time.Since(began); took > time.Second {
				t.Errorf("founding took %v", took)
			}
			for _, m := range nodes {
				m.mustCreate(m.name, 3, 3)
				for _, other := range nodes {
					if other.topics()[m.name] == nil {
						t.Errorf("%s lacks a topic whose creation has been answered", other.name)
					}
				}
				if got := m.metadata(); len(got.Brokers) != 3 || *got.ClusterID != *nodes[0].metadata().ClusterID {
					t.Errorf("%s has %d brokers in cluster %s", m.name, len(got.Brokers), *got.ClusterID)
				}
				if err := m.create(m.name, 1, 1); !errors.Is(err, kafka.TopicAlreadyExists) {
					t.Errorf("creating a topic again gives %v", err)
				}
			}
			c.mustStayCalm(func() { time.Sleep(time.Minute) })
		})
	}
}

func TestSeparateControllersAndBrokers(t *testing.T) {
	for _, voters := range []string{threeVoters, threeServers} {
		inCluster(t, func(c *cluster) {
			early := c.add(4, brokerOnly, voters).launch()
			early.mustWait()
			c.mustMention(fmt.Sprint(c.logged("waiting for an active controller").All()[0].ContextMap()), "n1:9093", "n2:9093", "no such host")
			controllers := c.three(controllerOnly, voters, "tidemark.cluster.id=ours")
			early.mustStart()
			late := startAll(c.add(5, brokerOnly, voters))[0]

			late.mustCreate("t", 2, 2)
			if got := early.metadata(); *got.ClusterID != "ours" || len(got.Brokers) != 2 || len(got.Topics) != 1 {
				t.Errorf("cluster %s has %d brokers and %d topics", *got.ClusterID, len(got.Brokers), len(got.Topics))
			}
			time.Sleep(time.Second)
			described := early.quorum()
			if described.LeaderID != active(controllers).id || len(described.CurrentVoters) != 3 || len(described.Observers) != 2 {
				t.Errorf("the quorum is described as %+v", described)
			}
			for _, replica := range append(described.CurrentVoters, described.Observers...) {
				if replica.LogEndOffset != described.HighWatermark || replica.LastCaughtUpTimestamp <= 0 {
					t.Errorf("%+v lags behind %d", replica, described.HighWatermark)
				}
			}
			if !controllers[0].isReady() {
				t.Error("a controller is not ready")
			}
		})
	}
}

func TestFoundingWaitsForEveryVoter(t *testing.T) {
	inCluster(t, func(c *cluster) {
		first, second, third := c.add(1, combined, threeVoters), c.add(2, combined, threeVoters), c.add(3, combined, threeVoters)
		second.launch()
		first.launch().mustWait()
		complaints := c.logged("waiting to found").All()
		if len(complaints) != 4 {
			t.Fatalf("two nodes complained %d times in 15 s", len(complaints))
		}
		if awaited := fmt.Sprint(complaints[0].ContextMap()["awaiting"]); !strings.HasPrefix(awaited, "3@n3:9093 (") {
			t.Errorf("it awaits %s", awaited)
		}
		if status, _ := first.get("/healthz"); status != http.StatusOK {
			t.Errorf("/healthz gives %d", status)
		}
		if status, body := first.get("/readyz"); status != http.StatusServiceUnavailable || !strings.Contains(body, "3@n3:9093") {
			t.Errorf("/readyz gives %d %s", status, body)
		}

		began := time.Now()
		second.process.cancel()
		if err := second.outcome(); !errors.Is(err, context.Canceled) || time.Since(began) > 300*time.Millisecond {
			t.Errorf("an interrupted start ended with %v after %v", err, time.Since(began))
		}
		startAll(second, third)
		first.mustStart()
	})
}

func TestFilesThatDisagreeAreRefused(t *testing.T) {
	const otherVoters = "controller.quorum.voters=1@n1:9093,2@n2:9093,3@n3:9093,7@n7:9093"
	for name, test := range map[string]struct {
		id       int32
		settings []string
		mentions []string
	}{
		"a voter's voters":         {3, []string{combined, otherVoters}, []string{"3@n3:9093,7@n7:9093", "3@n3:9093;"}},
		"a voter's cluster id":     {3, []string{combined, threeVoters, "tidemark.cluster.id=theirs"}, []string{`"ours"`, `"theirs"`}},
		"a broker's voters":        {4, []string{brokerOnly, otherVoters}, []string{"3@n3:9093,7@n7:9093", "3@n3:9093;"}},
		"a broker's cluster id":    {4, []string{brokerOnly, threeVoters, "tidemark.cluster.id=theirs"}, []string{`"ours"`, `"theirs"`}},
		"a voter's id on a broker": {3, []string{brokerOnly, threeServers}, []string{"node.id is 3", "1,2,3"}},
		"swapped addresses": {
			3, []string{combined, "controller.quorum.voters=2@n1:9093,1@n2:9093,3@n3:9093"}, []string{"controller.quorum.voters has", "node.id"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				nodes := c.three(combined, threeVoters, "tidemark.cluster.id=ours")
				nodes[2].kill()
				c.add(test.id, test.settings...).launch().mustRefuse(test.mentions...)
				time.Sleep(time.Second)
				c.mustNotHaveLogged("replacing a voter")
			})
		})
	}
}

func TestBlankNodesThatDisagreeFoundNothing(t *testing.T) {
	inCluster(t, func(c *cluster) {
		c.add(1, combined, threeVoters).launch()
		second, third := c.add(2, combined, threeVoters, "tidemark.cluster.id=a").launch(), c.add(3, combined, threeVoters, "tidemark.cluster.id=b").launch()
		c.mustMention(fmt.Sprint(second.outcome(), third.outcome()), `"a"`, `"b"`)
		c.mustNotHaveLogged("founded")
	})
}

func TestAQuorumKeepsItsVoters(t *testing.T) {
	inCluster(t, func(c *cluster) {
		first := c.three(combined, threeVoters)[0]
		first.stop()
		first.settings += "\ncontroller.quorum.voters=1@n1:9093"
		first.launch().mustRefuse("voters 1,2,3", "=1@n1:9093")
	})
}

func TestASecondNodeWithALiveIDIsRefused(t *testing.T) {
	for name, test := range map[string]struct {
		id       int32
		settings []string
		isCopy   bool
	}{
		"a voter with the same file":    {3, []string{combined, threeVoters}, false},
		"a voter that lists itself":     {3, []string{combined, "controller.quorum.voters=1@n1:9093,2@n2:9093,3@twin:9093"}, false},
		"a voter on a copy of the disk": {3, []string{combined, threeVoters}, true},
		"a broker":                      {4, []string{brokerOnly, threeVoters}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				nodes := c.three(combined, threeVoters)
				startAll(c.add(4, brokerOnly, threeVoters))
				twin := c.addAt("twin", test.id, test.settings...)
				if test.isCopy {
					twin.disk = nodes[2].disk.Clone()
				}
				c.mustStayCalm(func() { twin.launch().mustRefuse("another live", fmt.Sprint("node.id ", test.id)) })
				c.mustNotHaveLogged("replacing a voter")
				for _, m := range without(c.machines, twin) {
					if !m.isReady() {
						t.Errorf("%s is not ready", m.name)
					}
				}
			})
		})
	}
}

func TestANodeElsewhereCannotTakeThePlaceOfAVoterThatIsDown(t *testing.T) {
	inCluster(t, func(c *cluster) {
		third := c.three(combined, threeVoters)[2]
		third.kill()
		twin := c.addAt("twin", 3, combined, threeVoters).launch()
		twin.mustWait()
		startAll(third)
		twin.mustRefuse("another live")
		c.mustNotHaveLogged("replacing a voter")
	})
}

func TestEachListenerServesOnlyItsOwnRequests(t *testing.T) {
	inCluster(t, func(c *cluster) {
		first := c.three(combined, threeVoters, "connections.max.idle.ms=1000")[0]
		for port, served := range map[string]bool{"9092": false, "9093": true} {
			client := quorum.NewClient(c.network.Host("client").Dial, "n1:"+port, 9, "test", kafka.UUID{1})
			if _, err := client.Status(c.t.Context()); (err == nil) != served {
				t.Errorf("Hello on port %s: %v", port, err)
			}
			client.Close()
		}
		if _, err := first.requestAt(9093, &kmsg.MetadataRequest{Version: 12}); err == nil {
			t.Error("the controller listener served Metadata")
		}

		stranger := quorum.NewClient(c.network.Host("client").Dial, active(c.machines).name+":9093", 9, "test", kafka.UUID{1})
		defer stranger.Close()
		for range 2 {
			if _, err := stranger.Follow(c.t.Context(), 0); !errors.Is(err, kafka.NotController) {
				t.Errorf("following under another quorum's id gives %v", err)
			}
			if _, _, err := stranger.Request(c.t.Context(), &kmsg.UnregisterBrokerRequest{BrokerID: 1}); !errors.Is(err, kafka.NotController) {
				t.Errorf("a request under another quorum's id gives %v", err)
			}
			time.Sleep(5 * time.Second) // the connection must outlive the idle limit
		}
	})
}
