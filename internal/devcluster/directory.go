package devcluster

import (
	"fmt"
	"os"
	"path/filepath"
)

// claimDir makes a temporary directory, or checks that a kept one fits the cluster.
func (c *Cluster) claimDir() (err error) {
	if c.options.Dir == "" {
		c.dir, err = os.MkdirTemp("", "tidemark-dev-")
		return err
	}
	c.dir = c.options.Dir
	has := func(elements ...string) bool {
		_, err := os.Stat(filepath.Join(c.dir, filepath.Join(elements...), "meta.properties"))
		return err == nil
	}
	if has() {
		return fmt.Errorf("%s is the data directory of one node; give a development cluster a directory of its own", c.dir)
	}
	// Without one of its brokers, the cluster would wait for that one's replicas.
	for id := MaxBrokers; id > len(c.brokers); id-- {
		if has(nameOf(id)) {
			return fmt.Errorf("%s holds a cluster of %d brokers; start at least as many, or name another directory", c.dir, id)
		}
	}
	return c.markDir()
}

// markerFile says that the nodes' directories beside it are a development cluster's.
const markerFile = ".tidemark-dev"

// markDir refuses to adopt files that others wrote, since Reset would delete them.
func (c *Cluster) markDir() error {
	marker := filepath.Join(c.dir, markerFile)
	if _, err := os.Stat(marker); err == nil {
		return nil
	}
	// A later run may add brokers, so theirs count too.
	for id := range MaxBrokers + 1 {
		dir := filepath.Join(c.dir, nameOf(id))
		if entries, _ := os.ReadDir(dir); len(entries) > 0 {
			return fmt.Errorf("%s holds files that no development cluster wrote, and a reset would delete them; name another directory", dir)
		}
	}
	if err := os.MkdirAll(c.dir, 0o750); err != nil {
		return err
	}
	return os.WriteFile(marker, nil, 0o600)
}
