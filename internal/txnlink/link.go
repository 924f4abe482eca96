// Package txnlink carries what producers make brokers ask of other nodes:
// blocks of producer ids from the controller, checks from a partition's leader
// to the transaction coordinator, and markers the other way.
//
// No producer id is given out twice in one cluster, whatever crashes. What is
// meant for this broker is delivered in process. The rest travels in Kafka's
// requests, which carry whatever has gathered for their destination.
package txnlink

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/txn"
)

// Options are what a Link takes from its node.
type Options struct {
	Config *config.Node
	// Dial reaches other brokers' inter-broker listeners.
	Dial peer.Dial
	// Troubles is a rate-limited logger, for failures that repeat.
	Troubles *zap.Logger
}

// Local is this broker as a destination.
type Local struct {
	// Claim gives an outcome for each partition of each claim.
	Claim func(ctx context.Context, claims []txn.Claim) [][]error
	// WriteMarkers answers once the markers have replicated.
	WriteMarkers func(ctx context.Context, request *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse
}

// Link joins coordinators and partition leaders. It is safe for concurrent use.
type Link struct {
	options Options
	local   Local
	view    atomic.Pointer[view]

	checks  *post[txn.Claim]
	markers *post[kmsg.WriteTxnMarkersRequestMarker]
}

type view struct {
	*metadata.Image
	settings *config.Node
}

// New returns a Link that knows no broker. It starts nothing until it is used.
func New(options Options) *Link {
	l := &Link{options: options}
	l.checks = newPost(options.Dial, "tidemark-txn-checks", exchangeClaims)
	l.markers = newPost(options.Dial, MarkerClient, exchangeMarkers)
	l.Apply(metadata.Empty(), options.Config)
	return l
}

// Attach names this broker's own ends. It comes before the first image.
func (l *Link) Attach(local Local) { l.local = local }

// Apply says where partitions are. The coordinator must not see an image before
// the Link has: a topic that the Link does not know counts as deleted.
func (l *Link) Apply(image *metadata.Image, settings *config.Node) {
	l.view.Store(&view{Image: image, settings: settings})
}

// Close fails what is on its way, and waits for the senders.
func (l *Link) Close() {
	l.checks.close()
	l.markers.close()
}

func (v *view) destination(id int32) (destination, error) {
	broker := v.Broker(id)
	if broker == nil {
		return destination{}, kafka.LeaderNotAvailable
	}
	endpoint, found := broker.Endpoint(v.settings.InterBrokerListener)
	if !found {
		return destination{}, kafka.ListenerNotFound.Errorf("Broker %d has no listener %s.", id, v.settings.InterBrokerListener)
	}
	return destination{broker: id, address: endpoint.Address()}, nil
}
