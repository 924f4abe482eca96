package logdir

import "github.com/tidemark-broker/tidemark/internal/kafka"

// MetadataDirID returns the id of the directory that holds the metadata log,
// by which Kafka's tools name a controller.
func (d *Dirs) MetadataDirID() kafka.UUID {
	for _, dir := range d.all {
		if absolute(dir.path) == absolute(d.options.MetadataDir) {
			return dir.directoryID
		}
	}
	return kafka.UUID{}
}
