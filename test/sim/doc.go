// Package sim runs whole clusters in one process, on a disk and a network in
// memory and under a fake clock, with real clients and seeded faults.
//
// It holds only tests. TestSeeds draws a cluster and its faults from each seed;
// the others script one situation each. The same observers watch all of them.
// docs/simulation.md tells how to run it, read a failure and add a workload.
package sim
