// Package image tests the container image with podman: compose files that were
// written for other Kafka images, and the launch sequences of Testcontainers.
// `make image-test` builds the image and runs them.
package image
