package controller

import (
	"cmp"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// site is a broker, with what placement has given it so far.
type site struct {
	*metadata.Broker
	position       int // among the sites
	topic, cluster metadata.Load
	// limit is how many replicas it may have in all.
	limit int
	// rackLeaders counts the topic's preferred leaders in the rack, whose sites share it.
	rackLeaders *int
}

func (s *site) addReplicas(n int) {
	s.topic.Replicas += n
	s.cluster.Replicas += n
}

func (s *site) isFull() bool { return s.cluster.Replicas >= s.limit }

// placer evens out one topic first, and the cluster where that leaves a choice.
type placer []*site

// place chooses replicas for count more partitions of a topic that has the
// existing ones. As in Kafka, a broker that is down counts towards the
// replication factor, so that topics can be created during a restart. It gets a
// replica only when the live ones do not suffice, and never the first.
func (c *Controller) place(image *metadata.Image, existing []metadata.Partition, count int32, factor int) ([][]int32, error) {
	switch brokers := image.Brokers(); {
	case factor > len(brokers):
		return nil, kafka.InvalidReplicationFactor.Errorf("A replication factor of %d needs as many brokers, and the cluster has %d.", factor, len(brokers))
	case !slices.ContainsFunc(brokers, (*metadata.Broker).Active):
		return nil, kafka.InvalidReplicationFactor.Errorf("None of the cluster's %d brokers is live.", len(brokers))
	}
	sites := newPlacer(image, existing, c.brokerLimit())
	partitions, turns := make([][]*site, count), make([]int, count)
	for i := range partitions {
		leader := sites.nextLeader()
		partitions[i], turns[i] = append(make([]*site, 0, factor), leader), leader.cluster.Preferred-1
	}
	for i := range partitions {
		for range factor - 1 {
			follower := sites.bestFollower(partitions[i], turns[i])
			follower.addReplicas(1)
			partitions[i] = append(partitions[i], follower)
		}
	}
	sites.level(partitions, turns)

	assignment := make([][]int32, count)
	for i, replicas := range partitions {
		slices.SortFunc(replicas[1:], func(a, b *site) int {
			return cmp.Or(liveFirst(a, b), sites.distance(replicas[0], a, turns[i])-sites.distance(replicas[0], b, turns[i]))
		})
		for _, s := range replicas {
			assignment[i] = append(assignment[i], s.ID)
		}
	}
	return assignment, nil
}

func newPlacer(image *metadata.Image, existing []metadata.Partition, limit int) (sites placer) {
	racks := make(map[string]*int)
	for i, broker := range image.Brokers() {
		if racks[broker.Rack] == nil {
			racks[broker.Rack] = new(int)
		}
		s := &site{Broker: broker, position: i, limit: limit, cluster: image.Load(broker.ID), rackLeaders: racks[broker.Rack]}
		for _, p := range existing {
			if slices.Contains(p.Replicas, s.ID) && !slices.Contains(p.Removing, s.ID) {
				s.topic.Replicas++
			}
			if p.Replicas[0] == s.ID {
				s.topic.Preferred++
				*s.rackLeaders++
			}
		}
		sites = append(sites, s)
	}
	return sites
}

func (sites placer) nextLeader() *site {
	leader := slices.MinFunc(sites, func(a, b *site) int {
		return cmp.Or(liveFirst(a, b), fullLast(a, b), a.topic.Preferred-b.topic.Preferred, *a.rackLeaders-*b.rackLeaders,
			a.topic.Replicas-b.topic.Replicas, a.cluster.Preferred-b.cluster.Preferred, a.cluster.Replicas-b.cluster.Replicas)
	})
	leader.addReplicas(1)
	leader.topic.Preferred++
	leader.cluster.Preferred++
	*leader.rackLeaders++
	return leader
}

// bestFollower picks a site to join the chosen ones, of which the first leads.
func (sites placer) bestFollower(chosen []*site, turn int) (best *site) {
	for _, s := range sites {
		if slices.Contains(chosen, s) {
			continue
		}
		if best == nil || cmp.Or(liveFirst(s, best), fullLast(s, best), inRackOf(s, chosen)-inRackOf(best, chosen),
			s.topic.Replicas-best.topic.Replicas, s.cluster.Replicas-best.cluster.Replicas,
			sites.distance(chosen[0], s, turn)-sites.distance(chosen[0], best, turn)) < 0 {
			best = s
		}
	}
	return best
}

// level moves followers from fuller sites to emptier ones, since choosing one
// by one can leave the last partitions without a good choice. Each move narrows
// a gap, so it ends.
func (sites placer) level(partitions [][]*site, turns []int) {
	for moved := true; moved; {
		moved = false
		var others []*site
		for i, replicas := range partitions {
			for slot := 1; slot < len(replicas); slot++ {
				others = append(append(others[:0], replicas[:slot]...), replicas[slot+1:]...)
				from, to := replicas[slot], sites.bestFollower(others, turns[i])
				if to.topic.Replicas+1 < from.topic.Replicas && !to.isFull() {
					from.addReplicas(-1)
					to.addReplicas(1)
					replicas[slot], moved = to, true
				}
			}
		}
	}
}

// distance orders a leader's followers. Each turn starts one site further on,
// so that a failed broker's partitions fall to all the others.
func (sites placer) distance(leader, follower *site, turn int) int {
	others := len(sites) - 1
	after := (follower.position - leader.position + others) % len(sites)
	return (after + others - turn%others) % others
}

func liveFirst(a, b *site) int { return trueFirst(a.Active(), b.Active()) }

func fullLast(a, b *site) int { return trueFirst(!a.isFull(), !b.isFull()) }

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func inRackOf(s *site, chosen []*site) (n int) {
	for _, other := range chosen {
		if other.Rack == s.Rack {
			n++
		}
	}
	return n
}

// checkAssignment judges the replicas that a client chose for new partitions. A
// fenced broker may be among them, as long as some other can lead.
func checkAssignment(image *metadata.Image, assignment [][]int32, factor int) error {
	refuse := kafka.InvalidReplicaAssignment.Errorf
	for _, replicas := range assignment {
		if err := checkReplicas(image, replicas); err != nil {
			return err
		}
		if len(replicas) != factor {
			return refuse("The assignment gives a partition %d replicas, while the topic's first has %d.", len(replicas), factor)
		}
		if len(activeOf(image, replicas)) == 0 {
			return refuse("The assignment puts a partition on brokers %v, and none of them is live.", replicas)
		}
	}
	return nil
}

func checkReplicas(image *metadata.Image, replicas []int32) error {
	refuse := kafka.InvalidReplicaAssignment.Errorf
	if len(replicas) == 0 {
		return refuse("The assignment leaves a partition without replicas.")
	}
	for i, id := range replicas {
		if image.Broker(id) == nil {
			return refuse("The assignment names broker %d, which is not registered.", id)
		}
		if slices.Contains(replicas[:i], id) {
			return refuse("The assignment puts a partition on broker %d twice.", id)
		}
	}
	return nil
}

func activeOf(image *metadata.Image, ids []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return !image.Broker(id).Active() })
}

// newPartitions returns the records for partitions numbered from first.
func newPartitions(image *metadata.Image, topic kafka.UUID, first int, assignment [][]int32) []metadata.Record {
	records := make([]metadata.Record, len(assignment))
	for i, replicas := range assignment {
		isr := activeOf(image, replicas)
		state := metadata.Partition{Replicas: slices.Clone(replicas), ISR: isr, Leader: isr[0]}
		records[i] = &metadata.SetPartition{TopicID: topic, Index: int32(first + i), State: state}
	}
	return records
}
