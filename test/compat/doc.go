// Package compat runs real clients and Kafka's own tools against a real broker process.
//
// The tests without a build tag need only Go: the Go clients and the crash tests. Those under the
// "clients" tag also need what clients/install puts in the user's cache folder, and Kafka's tools.
// A client that is missing fails its test.
//
// The flag -long makes the crash tests run many more rounds. The flag -kafka runs the client and
// tool tests on Apache Kafka, which shows whether a failure is the broker's fault or the test's.
package compat
