package broker

import (
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// checkMinISR warns when the cluster comes to promise less than this broker's
// file asks for. Leaders and the controller must agree on the minimum, so the
// file of the active controller decides, and many clusters set it only on brokers.
func (b *Broker) checkMinISR(before, after *metadata.Image) {
	var plain metadata.Topic
	cluster := after.ConfiguredMinISR(&plain)
	isNews := before.Index() == 0 || cluster != before.ConfiguredMinISR(&plain)
	_, overridden := after.OperatorConfigs()[metadata.MinISRKey]
	if isNews && !overridden && cluster < b.Config.MinInsyncReplicas {
		b.Log.Warn("this broker's min.insync.replicas has no effect, as the active controller's is lower; set it on every controller",
			zap.Int("own", b.Config.MinInsyncReplicas), zap.Int("cluster", cluster))
	}
}
