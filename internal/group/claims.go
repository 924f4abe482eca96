package group

import (
	"slices"

	"github.com/tidemark-broker/tidemark/internal/assignor"
)

// Sets of partitions and of claims are sorted slices without repeats.

func sortedPartitionSet(partitions []assignor.Partition) []assignor.Partition {
	slices.SortFunc(partitions, assignor.Partition.Compare)
	return slices.Compact(partitions)
}

func sortedClaims(claims []Claim) []Claim {
	slices.SortFunc(claims, func(a, b Claim) int { return a.Compare(b.Partition) })
	return slices.CompactFunc(claims, samePartition)
}

func samePartition(a, b Claim) bool { return a.Partition == b.Partition }

func claimsOn(partitions []assignor.Partition, since int32) []Claim {
	claims := make([]Claim, len(partitions))
	for i, p := range partitions {
		claims[i] = Claim{p, since}
	}
	return claims
}

func partitionsOf(claims []Claim) []assignor.Partition {
	partitions := make([]assignor.Partition, len(claims))
	for i, claim := range claims {
		partitions[i] = claim.Partition
	}
	return partitions
}

func hasPartition(set []assignor.Partition, p assignor.Partition) bool {
	_, found := slices.BinarySearchFunc(set, p, assignor.Partition.Compare)
	return found
}

func findClaim(claims []Claim, p assignor.Partition) (claim Claim, found bool) {
	at, found := slices.BinarySearchFunc(claims, p, Claim.Compare)
	if !found {
		return Claim{}, false
	}
	return claims[at], true
}

func hasClaim(claims []Claim, p assignor.Partition) bool {
	_, found := findClaim(claims, p)
	return found
}

// ClaimsByTopic cuts sorted claims into one run for each topic.
func ClaimsByTopic(claims []Claim) (runs [][]Claim) {
	for len(claims) > 0 {
		count := 1
		for count < len(claims) && claims[count].Topic == claims[0].Topic {
			count++
		}
		runs, claims = append(runs, claims[:count]), claims[count:]
	}
	return runs
}

// Indexes gives the partition numbers of claims on one topic.
func Indexes(claims []Claim) []int32 {
	indexes := make([]int32, len(claims))
	for i, claim := range claims {
		indexes[i] = claim.Index
	}
	return indexes
}
