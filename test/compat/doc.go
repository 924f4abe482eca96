// Package compat runs real clients and Kafka's own tools against a real broker process.
//
// The tests without a build tag need only Go: the Go clients, crashes, floods of bad input and
// clusters under faults. Those under the "clients" tag also need what clients/install puts in the
// user's cache folder, and Kafka's tools. A client that is missing fails its test.
//
// The flag -long makes the crash, flood and cluster tests run far longer. The flag -kafka runs the
// client, tool and cluster tests on Apache Kafka, which shows whether a failure is the broker's
// fault or the test's. The flag -soak runs a cluster under full load for as long as it says.
package compat
