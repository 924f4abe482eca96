package broker

import (
	"maps"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// Settings returns the node's settings with the dynamic ones of the newest
// published image on top, without a lock. Code that obeys a dynamic setting
// asks again each time that it needs it.
func (b *Broker) Settings() *config.Node { return b.published.Load().settings }

// settingsIn gives the settings that go with image, which follows before.
func (b *Broker) settingsIn(image *metadata.Image, before *publication) *config.Node {
	layers := config.Layers{Broker: image.BrokerConfigs(b.Config.ID), Cluster: image.ClusterConfigs()}
	if maps.Equal(layers.Broker, before.image.BrokerConfigs(b.Config.ID)) && maps.Equal(layers.Cluster, before.image.ClusterConfigs()) {
		return before.settings
	}
	return b.Config.Live(layers)
}
