package controller

import (
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// NoteVoterLevel takes the highest format level that a voter says it can read.
// Brokers say so when they register, but a voter need not be a broker.
func (c *Controller) NoteVoterLevel(nodeID int32, level int16) { c.voterLevels[nodeID] = level }

// write adds records that may need a higher format level than the cluster's,
// and then raises that. If some node might not read them, it adds nothing and
// returns a refusal for the client. Each call copies the tables that it changes.
func (c *Controller) write(d *draft, records ...metadata.Record) error {
	err := c.raiseLevel(d, metadata.LevelOf(records...))
	if err == nil {
		d.add(records...)
	}
	return err
}

func (c *Controller) raiseLevel(d *draft, level int16) error {
	if level <= d.image.Level() {
		return nil
	}
	err := c.checkReadable(d.image, level)
	if err == nil {
		d.add(&metadata.FormatLevel{Level: level})
	}
	return err
}

// checkReadable counts nodes that are down too, as they must be able to return.
func (c *Controller) checkReadable(image *metadata.Image, level int16) error {
	const need = "This change needs metadata format level %d, "
	for _, broker := range image.Brokers() {
		if broker.MaxLevel < level {
			return kafka.InvalidRequest.Errorf(need+"and broker %d reads only level %d. Upgrade it, or unregister it if it is gone for good.",
				level, broker.ID, broker.MaxLevel)
		}
	}
	for _, voter := range image.Quorum().Voters {
		switch known, heard := c.voterLevels[voter.NodeID]; {
		case heard && known < level:
			return kafka.InvalidRequest.Errorf(need+"and controller %d reads only level %d. Upgrade it.", level, voter.NodeID, known)
		case !heard && image.Broker(voter.NodeID) == nil:
			return kafka.InvalidRequest.Errorf(need+"and controller %d has not said that it reads that. Start it.", level, voter.NodeID)
		}
	}
	return nil
}
