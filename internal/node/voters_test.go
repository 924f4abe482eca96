package node_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/node"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	// The first node knows that it is the server, by its advertised host.
	firstServer = "controller.quorum.bootstrap.servers=n1:9093"
	changeTime  = 3 * time.Second
)

// directory reads the id that Kafka's tool would.
func (m *machine) directory() kafka.UUID {
	m.t.Helper()
	content, err := vfs.ReadFile(m.disk, "/data/meta.properties")
	if err != nil {
		m.t.Fatal(err)
	}
	id, err := kafka.ParseUUID(string(regexp.MustCompile(`directory.id=(.*)`).FindSubmatch(content)[1]))
	if err != nil {
		m.t.Fatal(err)
	}
	return id
}

func (m *machine) addition() *kmsg.AddRaftVoterRequest {
	return &kmsg.AddRaftVoterRequest{
		TimeoutMillis: int32(changeTime.Milliseconds()), VoterID: m.id, VoterDirectoryID: m.directory(),
		Listeners: []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: m.name, Port: 9093}},
	}
}

func (m *machine) removal() *kmsg.RemoveRaftVoterRequest {
	return &kmsg.RemoveRaftVoterRequest{VoterID: m.id, VoterDirectoryID: m.directory()}
}

func (m *machine) change(request kmsg.Request) error {
	switch response, err := m.requestAt(9092, request); r := response.(type) {
	case *kmsg.AddRaftVoterResponse:
		return kafka.ErrorFromWire(r.ErrorCode, r.ErrorMessage)
	case *kmsg.RemoveRaftVoterResponse:
		return kafka.ErrorFromWire(r.ErrorCode, r.ErrorMessage)
	default:
		return err
	}
}

func (m *machine) mustChange(requests ...kmsg.Request) {
	m.t.Helper()
	for _, request := range requests {
		if err := m.change(request); err != nil {
			m.t.Fatalf("%+v: %v", request, err)
		}
	}
}

func (m *machine) mustRefuseChange(request kmsg.Request, want kafka.ErrorCode, mentions ...string) {
	m.t.Helper()
	err := m.change(request)
	if !errors.Is(err, want) {
		m.t.Errorf("%+v gives %v, want %v", request, err, want)
	}
	m.mustMention(fmt.Sprint(err), mentions...)
}

func (m *machine) mustHaveVoterIDs(want ...int32) {
	m.t.Helper()
	var got []int32
	for _, voter := range m.quorum().CurrentVoters {
		got = append(got, voter.ReplicaID)
	}
	if !slices.Equal(got, want) {
		m.t.Fatalf("the voters are %v, want %v", got, want)
	}
}

// oneAndTwoObservers starts a cluster of one voter, and two controllers that know only its address.
func (c *cluster) oneAndTwoObservers() (first, second, third *machine) {
	nodes := c.three(combined, firstServer)
	return nodes[0], nodes[1], nodes[2]
}

func TestOneVoterGrowsIntoThreeAndShrinksToAnother(t *testing.T) {
	inCluster(t, func(c *cluster) {
		first, second, third := c.oneAndTwoObservers()
		broker := startAll(c.add(4, brokerOnly, firstServer))[0]
		third.mustCreate("a", 3, 3)
		first.mustHaveVoterIDs(1)
		c.mustStayCalm(func() { time.Sleep(time.Second) })

		third.mustChange(second.addition(), third.addition())
		broker.mustHaveVoterIDs(1, 2, 3)
		if got := broker.quorum().CurrentVoters[1].ReplicaDirectoryID; got != second.directory() {
			t.Errorf("the second voter's directory is described as %x", got)
		}
		c.mustNotHaveLogged("fenced")

		// Nobody's settings name the others, and all must find them.
		first.kill()
		broker.mustCreate("b", 1, 1)
		startAll(first)
		each(c.machines, (*machine).stop)
		startAll(c.machines...)

		leader := active([]*machine{first, second, third})
		rest := without([]*machine{first, second, third}, leader)
		fencings := c.logged("fenced").Len()
		broker.mustChange(leader.removal(), rest[0].removal())
		broker.mustHaveVoterIDs(rest[1].id)
		time.Sleep(5 * time.Second)
		if c.logged("fenced").Len() != fencings {
			t.Error("a broker was fenced for losing its vote")
		}
		for _, m := range c.machines {
			m.stop()
			startAll(m)
		}
		leader.mustCreate("c", 1, 4)
		rest[0].mustHaveTopics("a", "b", "c")

		broker.mustChange(leader.addition())
		broker.mustChange(rest[1].removal())
		broker.mustHaveVoterIDs(leader.id)
		rest[1].mustCreate("d", 1, 4)
	})
}

func TestAnObserverFoundsNothing(t *testing.T) {
	inCluster(t, func(c *cluster) {
		second, third := c.add(2, combined, firstServer).launch(), c.add(3, controllerOnly, threeServers).launch()
		second.mustWait()
		first := startAll(c.add(1, combined, firstServer))[0]
		second.mustStart()
		third.mustStart()
		second.mustCreate("t", 1, 2)
		first.mustChange(third.addition(), third.removal())

		first.wipe()
		startAll(first)
		second.kill()
		second.launch().mustRefuse("cluster")
	})
}

func TestAFourthControllerJoinsAListedQuorumThroughAnyVoter(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(combined, threeVoters)
		follower := without(nodes, active(nodes))[0]
		fourth := startAll(c.add(4, controllerOnly, "controller.quorum.bootstrap.servers="+follower.name+":9093"))[0]
		follower.mustChange(fourth.addition(), nodes[0].removal())
		each(c.machines, (*machine).kill)
		startAll(c.machines...)
		nodes[0].mustHaveVoterIDs(2, 3, 4)
	})
}

func TestAnAddedVoterThatIsWipedIsReplaced(t *testing.T) {
	inCluster(t, func(c *cluster) {
		first, second, third := c.oneAndTwoObservers()
		first.mustChange(second.addition(), third.addition())
		first.mustCreate("t", 1, 3)
		second.wipe()
		startAll(second)[0].mustHaveVoterIDs(1, 2, 3)
		if replaced := c.logged("replacing a voter").Len(); replaced != 1 {
			t.Errorf("%d replacements", replaced)
		}

		// With these settings the first founds a cluster of its own, and the others stop it.
		c.mustMention(c.logged("name no other controller").All()[0].LoggerName, "n1")
		first.wipe()
		for range 2 {
			if first.launch().outcome() != nil {
				first.mustRefuse("a cluster of its own", "list every controller")
			} else {
				first.mustFail("a cluster of its own", "list every controller")
			}
		}
		third.kill()
		startAll(third)
		third.mustHaveTopics("t")

		first.wipe()
		first.settings += "\n" + threeServers
		startAll(first)
		first.mustHaveVoterIDs(1, 2, 3)
		first.mustHaveTopics("t")
	})
}

func TestAVoterThatWasRemovedMayFoundAClusterOfItsOwn(t *testing.T) {
	inCluster(t, func(c *cluster) {
		first, second, third := c.oneAndTwoObservers()
		first.mustChange(second.addition(), third.addition())
		second.mustChange(first.removal())
		first.wipe()
		startAll(first)
		time.Sleep(5 * time.Second)
		if !first.isReady() {
			t.Error("its former quorum has stopped it")
		}
	})
}

func TestAGrownQuorumOfVotersIsRecoveredFromOneSurvivor(t *testing.T) {
	inCluster(t, func(c *cluster) {
		first, second, third := c.oneAndTwoObservers()
		first.mustChange(second.addition(), third.addition())
		first.mustCreate("t", 1, 3)
		time.Sleep(time.Second)
		each(c.machines, (*machine).kill)
		for _, m := range []*machine{first, second} {
			m.wipe()
			m.settings += "\n" + threeServers
			m.launch()
		}
		third.launch().mustWait()
		_, why := third.get("/readyz")
		c.mustMention(why, "no majority")

		third.kill()
		if _, err := node.Recover(third.config(), third.disk, false); err != nil {
			t.Fatal(err)
		}
		startAll(third)
		first.mustStart()
		second.mustStart()
		first.mustHaveVoterIDs(1, 2, 3)
		first.mustHaveTopics("t")
	})
}

func TestChangesOfVotersThatAreRefused(t *testing.T) {
	inCluster(t, func(c *cluster) {
		first, second, third := c.oneAndTwoObservers()
		stranger := startAll(c.add(5, combined, "controller.quorum.voters=5@n5:9093"))[0]
		changed := func(change func(*kmsg.AddRaftVoterRequest)) kmsg.Request {
			request := second.addition()
			change(request)
			return request
		}
		first.mustRefuseChange(first.addition(), kafka.DuplicateVoter)
		first.mustRefuseChange(first.removal(), kafka.InvalidRequest, "last voter")
		first.mustRefuseChange(second.removal(), kafka.VoterNotFound)
		first.mustRefuseChange(stranger.addition(), kafka.InvalidRequest, "another cluster")
		first.mustRefuseChange(changed(func(r *kmsg.AddRaftVoterRequest) { r.ClusterID = new("other") }), kafka.InconsistentClusterID)
		first.mustRefuseChange(changed(func(r *kmsg.AddRaftVoterRequest) { r.VoterID = 7 }), kafka.InvalidRequest, "node.id 2")
		first.mustRefuseChange(changed(func(r *kmsg.AddRaftVoterRequest) { r.VoterDirectoryID[0]++ }), kafka.InvalidRequest, "directory id")
		first.mustRefuseChange(changed(func(r *kmsg.AddRaftVoterRequest) { r.Listeners[0].Name = "X" }), kafka.InvalidRequest, "CONTROLLER")
		first.mustRefuseChange(changed(func(r *kmsg.AddRaftVoterRequest) { r.Listeners[0].Host = "n1" }), kafka.InvalidRequest, "node.id 1")
		first.mustRefuseChange(changed(func(r *kmsg.AddRaftVoterRequest) { r.Listeners[0].Port++ }), kafka.RequestTimedOut, "n2:9094", "nothing has changed")
		first.mustHaveVoterIDs(1)

		first.mustChange(second.addition(), third.addition())
		first.mustRefuseChange(&kmsg.RemoveRaftVoterRequest{VoterID: 2, VoterDirectoryID: third.directory()}, kafka.VoterNotFound, "directory id")
		third.kill()
		time.Sleep(time.Second)
		first.mustRefuseChange(second.removal(), kafka.InvalidRequest, "no majority")
		first.mustChange(third.removal())
		first.mustHaveVoterIDs(1, 2)
	})
}

// slowSync stretches a change of voters over time, so that a crash can fall into each of its steps.
const slowSync = 10 * time.Millisecond

// changeThroughACrash cuts the power of some nodes during a change, and asks again once they are back.
func (c *cluster) changeThroughACrash(request kmsg.Request, after time.Duration, victims []*machine) {
	c.t.Helper()
	for _, m := range c.machines {
		m.onMetadata(vfs.OpSync, func() error { time.Sleep(slowSync); return nil })
	}
	broker, answered := c.machines[len(c.machines)-1], make(chan error)
	go func() { answered <- broker.change(request) }()
	time.Sleep(after)
	each(victims, (*machine).losePower)
	startAll(victims...)
	for err, tries := <-answered, 0; err != nil && !errors.Is(err, kafka.DuplicateVoter) && !errors.Is(err, kafka.VoterNotFound); tries++ {
		if tries == 5 {
			c.t.Fatalf("%+v: %v", request, err)
		}
		time.Sleep(time.Second)
		err = broker.change(request)
	}
}

func TestAChangeOfVotersSurvivesACrashAtAnyStep(t *testing.T) {
	for after := slowSync / 2; after < 9*slowSync; after += 2 * slowSync {
		for _, hit := range []string{"leader", "subject", "all"} {
			t.Run(fmt.Sprint(hit, " after ", after), func(t *testing.T) {
				inCluster(t, func(c *cluster) {
					nodes := c.three(controllerOnly, firstServer)
					broker := startAll(c.add(4, brokerOnly, threeServers))[0]
					var topics []string
					step := func(request kmsg.Request, subject *machine, voters ...int32) {
						topics = append(topics, fmt.Sprint("t", len(topics)))
						broker.mustCreate(topics[len(topics)-1], 1, 1)
						victims := map[string][]*machine{"leader": {active(nodes)}, "subject": {subject}, "all": nodes}[hit]
						c.changeThroughACrash(request, after, victims)
						broker.mustHaveVoterIDs(voters...)
					}
					step(nodes[1].addition(), nodes[1], 1, 2)
					step(nodes[2].addition(), nodes[2], 1, 2, 3)
					step(nodes[0].removal(), nodes[0], 2, 3)
					step(nodes[2].removal(), nodes[2], 2)
					nodes[0].kill()
					nodes[2].kill()
					broker.stop()
					startAll(broker)
					broker.mustHaveTopics(topics...)
				})
			})
		}
	}
}

func TestDescribingTheControllersWaitsOutAnElection(t *testing.T) {
	inCluster(t, func(c *cluster) {
		nodes := c.three(controllerOnly, threeVoters)
		leader := active(nodes)
		leader.kill()
		time.Sleep(time.Millisecond)
		rest := without(nodes, leader)
		response, err := rest[0].requestAt(9093, &kmsg.DescribeClusterRequest{Version: 2, EndpointType: 2})
		if described, _ := response.(*kmsg.DescribeClusterResponse); err != nil || described.ControllerID != active(rest).id || len(described.Brokers) != 3 {
			t.Errorf("got %+v, %v", response, err)
		}
	})
}
