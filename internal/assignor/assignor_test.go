package assignor

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

func topicID(number int) kafka.UUID { return kafka.UUID{byte(number >> 8), byte(number), 1} }

// alike is a group whose members all want every topic.
func alike(members, topics, partitionsEach int) Group {
	g := Group{Subscriptions: make([][]int, 1), Members: make([]Member, members)}
	for i := range topics {
		g.Topics = append(g.Topics, Topic{topicID(i), partitionsEach})
		g.Subscriptions[0] = append(g.Subscriptions[0], i)
	}
	return g
}

// unlike is a group whose members each want another tenth of the topics.
func unlike(members, topics, partitionsEach int) Group {
	g := alike(members, topics, partitionsEach)
	random := rand.New(rand.NewPCG(1, 2))
	g.Subscriptions = nil
	for i := range g.Members {
		g.Members[i].Subscription = i
		g.Subscriptions = append(g.Subscriptions, slices.Sorted(slices.Values(random.Perm(topics)[:topics/10])))
	}
	return g
}

// settled is g after its first members got their shares without the others.
func settled(g Group, first int) Group {
	before := g
	before.Members, g.Members = g.Members[:first], slices.Clone(g.Members)
	for i, partitions := range Uniform(before) {
		g.Members[i].Current = partitions
	}
	return g
}

// taken counts the partitions that members had and lost.
func taken(g Group, assigned [][]Partition) (count int) {
	for i, m := range g.Members {
		for _, p := range m.Current {
			if !slices.Contains(assigned[i], p) {
				count++
			}
		}
	}
	return count
}

func (g *Group) wants(member int, p Partition) bool {
	return slices.ContainsFunc(g.Subscriptions[g.Members[member].Subscription], func(topic int) bool {
		return g.Topics[topic].ID == p.Topic && p.Index >= 0 && int(p.Index) < g.Topics[topic].Partitions
	})
}

func drawGroup(t *rapid.T) Group {
	var g Group
	const mostTopics, mostPartitions = 5, 12
	for i, count := range rapid.SliceOfN(rapid.IntRange(1, mostPartitions), 1, mostTopics).Draw(t, "partitions") {
		g.Topics = append(g.Topics, Topic{topicID(i), count})
	}
	for range rapid.IntRange(1, 4).Draw(t, "subscriptions") {
		topics := rapid.SliceOfDistinct(rapid.IntRange(0, len(g.Topics)-1), rapid.ID).Draw(t, "topics")
		g.Subscriptions = append(g.Subscriptions, slices.Sorted(slices.Values(topics)))
	}
	anyPartition := rapid.Custom(func(t *rapid.T) Partition {
		return Partition{topicID(rapid.IntRange(0, mostTopics).Draw(t, "topic")), rapid.Int32Range(-1, mostPartitions).Draw(t, "index")}
	})
	for range rapid.IntRange(0, 8).Draw(t, "members") {
		g.Members = append(g.Members, Member{
			Subscription: rapid.IntRange(0, len(g.Subscriptions)-1).Draw(t, "subscription"),
			Current:      rapid.SliceOfN(anyPartition, 0, 20).Draw(t, "current"),
		})
	}
	return g
}

func TestEveryWantedPartitionGoesToOneWhoWantsIt(t *testing.T) {
	for _, name := range []string{"uniform", "range"} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			g := drawGroup(t)
			given := map[Partition]bool{}
			for member, partitions := range Named(name)(g) {
				if !slices.IsSortedFunc(partitions, Partition.Compare) {
					t.Fatalf("member %d got %v, which is out of order", member, partitions)
				}
				for _, p := range partitions {
					if given[p] || !g.wants(member, p) {
						t.Fatalf("member %d must not get %v", member, p)
					}
					given[p] = true
				}
			}
			var wanted int
			for topic, subscribers := range g.subscribers() {
				wanted += min(subscribers, 1) * g.Topics[topic].Partitions
			}
			if len(given) != wanted {
				t.Fatalf("%d of %d partitions were given out", len(given), wanted)
			}
		}))
	}
}

func TestUniformIsBalancedAndThenMovesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGroup(t)
		assigned := Uniform(g)
		for rich, partitions := range assigned {
			for poor := range assigned {
				if len(assigned[poor])+2 <= len(partitions) && slices.ContainsFunc(partitions, func(p Partition) bool { return g.wants(poor, p) }) {
					t.Fatalf("member %d could take from member %d: %v", poor, rich, assigned)
				}
			}
			g.Members[rich].Current = partitions
		}
		if diff := cmp.Diff(assigned, Uniform(g)); diff != "" {
			t.Fatalf("a second run changed the assignment:\n%s", diff)
		}
	})
}

func TestUniformTakesTheFewestThatBalanceAllows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := alike(rapid.IntRange(1, 8).Draw(t, "members"), 3, rapid.IntRange(1, 15).Draw(t, "partitions"))
		for _, topic := range g.Topics {
			for index := range topic.Partitions {
				if owner := rapid.IntRange(-1, len(g.Members)-1).Draw(t, "owner"); owner >= 0 {
					g.Members[owner].Current = append(g.Members[owner].Current, Partition{topic.ID, int32(index)})
				}
			}
		}
		total := 3 * g.Topics[0].Partitions
		share, larger := total/len(g.Members), total%len(g.Members)
		var fewest int
		for _, m := range g.Members {
			surplus := max(len(m.Current)-share, 0)
			if surplus > 0 && larger > 0 {
				surplus, larger = surplus-1, larger-1
			}
			fewest += surplus
		}
		if got := taken(g, Uniform(g)); got != fewest {
			t.Fatalf("%d partitions were taken, and %d would do", got, fewest)
		}
	})
}

func TestAJoinMovesOnlyWhatTheNewcomerGets(t *testing.T) {
	for name, g := range map[string]Group{"alike": alike(1001, 100, 100), "unlike": unlike(1001, 100, 100)} {
		g = settled(g, 1000)
		assigned := Uniform(g)
		if moved, got := taken(g, assigned), len(assigned[1000]); moved != 9 || got != 9 {
			t.Errorf("%s: %d partitions moved and the newcomer got %d, want 9 of the 10,000", name, moved, got)
		}
	}
}

func TestUniformSplitsEveryTopicWithANewcomer(t *testing.T) {
	a, b := topicID(0), topicID(1)
	want := [][]Partition{{{a, 0}, {a, 1}, {b, 0}, {b, 1}}, {{a, 2}, {a, 3}, {b, 2}, {b, 3}}}
	if diff := cmp.Diff(want, Uniform(settled(alike(2, 2, 4), 1))); diff != "" {
		t.Error(diff)
	}
}

func TestRangeGivesTheSameNumbersOfEqualTopics(t *testing.T) {
	a, b := topicID(0), topicID(1)
	want := [][]Partition{{{a, 0}, {a, 1}, {b, 0}, {b, 1}}, {{a, 2}, {b, 2}}, {{a, 3}, {b, 3}}}
	if diff := cmp.Diff(want, Range(alike(3, 2, 4))); diff != "" {
		t.Error(diff)
	}
}

// BenchmarkAssign shares 10,000 partitions among 1,000 members.
func BenchmarkAssign(b *testing.B) {
	for _, shape := range []struct {
		name  string
		group Group
	}{
		{"1-topic", alike(1000, 1, 10_000)},
		{"1000-topics", alike(1000, 1000, 10)},
		{"differing-subscriptions", unlike(1000, 1000, 10)},
	} {
		run := func(name string, assign Assignor, g Group) {
			b.Run(shape.name+"/"+name, func(b *testing.B) {
				for b.Loop() {
					assign(g)
				}
			})
		}
		run("uniform/first", Uniform, shape.group)
		run("uniform/one-joins", Uniform, settled(shape.group, 999))
		run("uniform/all-but-one-join", Uniform, settled(shape.group, 1))
		run("range", Range, shape.group)
	}
}
