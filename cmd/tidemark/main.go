// Tidemark is a Kafka-compatible broker in one binary.
package main

import (
	"os"

	"github.com/tidemark-broker/tidemark/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
