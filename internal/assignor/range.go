package assignor

// Range cuts each topic into one run of partitions for each of its subscribers,
// in their order; the first runs are longer by one. So a member gets the same
// numbers of all equally sized topics that the same members read, which joins of
// those topics depend on.
func Range(g Group) [][]Partition {
	waiting := g.subscribers()
	given := make([]int, len(g.Topics))
	assigned := make([][]Partition, len(g.Members))
	for i, m := range g.Members {
		for _, topic := range g.Subscriptions[m.Subscription] {
			left := g.Topics[topic].Partitions - given[topic]
			if left == 0 {
				continue
			}
			for range (left + waiting[topic] - 1) / waiting[topic] {
				assigned[i] = append(assigned[i], Partition{g.Topics[topic].ID, int32(given[topic])})
				given[topic]++
			}
			waiting[topic]--
		}
	}
	return assigned
}
