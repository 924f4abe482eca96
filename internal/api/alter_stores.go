package api

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/auth"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/controller"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// Only a broker can tell whether its key and trust stores load. So it loads
// them before the controller hears of the change, and uses them once that has
// agreed. Naming the present path again changes no setting, but reads the file.

func (a *API) forwardAlterConfigs(c call, request kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	var renewals map[string]auth.Renewal
	request.Resources = slices.Clone(request.Resources) // the audit log reads the whole list
	refused := sift(&request.Resources, func(r kmsg.AlterConfigsRequestResource) error {
		return a.loadStores(&renewals, r.ResourceType, r.ResourceName, true, each(r.Configs, func(s kmsg.AlterConfigsRequestResourceConfig) config.Change {
			return config.Change{Key: s.Name, Value: s.Value}
		}))
	}, func(r kmsg.AlterConfigsRequestResource, err error) kmsg.AlterConfigsResponseResource {
		return kmsg.AlterConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err),
		}
	})
	response := forwardUntimed(a, c, &request, controller.RefuseAlterConfigs)
	for _, r := range response.Resources {
		if r.ErrorCode == 0 && !request.ValidateOnly && a.isThisBroker(r.ResourceType, r.ResourceName) {
			a.installStores(renewals)
		}
	}
	response.Resources = append(response.Resources, refused...)
	return response
}

func (a *API) forwardIncrementalAlterConfigs(c call, request kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	var renewals map[string]auth.Renewal
	request.Resources = slices.Clone(request.Resources)
	refused := sift(&request.Resources, func(r kmsg.IncrementalAlterConfigsRequestResource) error {
		return a.loadStores(&renewals, r.ResourceType, r.ResourceName, false, each(r.Configs, func(s kmsg.IncrementalAlterConfigsRequestResourceConfig) config.Change {
			return config.Change{Key: s.Name, Operation: config.Operation(s.Op), Value: s.Value}
		}))
	}, func(r kmsg.IncrementalAlterConfigsRequestResource, err error) kmsg.IncrementalAlterConfigsResponseResource {
		return kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err),
		}
	})
	response := forwardUntimed(a, c, &request, controller.RefuseIncrementalAlterConfigs)
	for _, r := range response.Resources {
		if r.ErrorCode == 0 && !request.ValidateOnly && a.isThisBroker(r.ResourceType, r.ResourceName) {
			a.installStores(renewals)
		}
	}
	response.Resources = append(response.Resources, refused...)
	return response
}

func (a *API) isThisBroker(kind kmsg.ConfigResourceType, name string) bool {
	id, err := strconv.Atoi(name)
	return kind == kmsg.ConfigResourceTypeBroker && err == nil && id == int(a.Config.ID) && a.Broker != nil
}

// loadStores puts into renewals, by listener, the stores that changes to a resource name or uncover.
func (a *API) loadStores(renewals *map[string]auth.Renewal, kind kmsg.ConfigResourceType, name string, replaces bool, changes []config.Change) error {
	if kind != kmsg.ConfigResourceTypeBroker {
		return nil
	}
	named, err := a.listenersNamed(name, changes)
	if err != nil || !a.isThisBroker(kind, name) || len(named) == 0 && !replaces {
		return err
	}
	if *renewals != nil {
		return kafka.InvalidRequest.Errorf("The request names this resource more than once.")
	}
	*renewals = map[string]auth.Renewal{}
	stored := a.image().BrokerConfigs(a.Config.ID)
	file := a.Config
	if len(named) > 0 {
		if file, err = file.WithFreshStoreSecrets(); err != nil {
			return kafka.InvalidRequest.Errorf("The listeners keep their stores: %v", err)
		}
	}
	before, kept := file.Live(config.Layers{Broker: stored}), stored
	if replaces {
		kept = nil
	}
	next, err := config.AlterBroker(kept, changes)
	if err != nil {
		return err
	}
	after, loaded := file.Live(config.Layers{Broker: next}), map[string]auth.Renewal{}
	for name, listener := range a.Secured {
		settings := after.Security(name).TLS
		if listener.TLS() == nil || !named[name] && settings.HasStoresOf(before.Security(name).TLS) {
			continue
		}
		if loaded[name], err = listener.Renew(settings); err == nil {
			err = loaded[name].Check(!a.Config.IsSole() && (name == a.Config.InterBrokerListener || a.kindOf(name) == controllers))
		}
		if err != nil {
			return kafka.InvalidRequest.Errorf("Listener %s keeps its stores: %v", name, err)
		}
	}
	*renewals = loaded
	return nil
}

// listenersNamed gives the listeners whose stores are among the changes to a broker.
func (a *API) listenersNamed(broker string, changes []config.Change) (map[string]bool, error) {
	named := map[string]bool{}
	for _, change := range changes {
		if !config.IsStoreKey(change.Key) {
			continue
		}
		switch listener := a.Config.ListenerOfStoreKey(change.Key); {
		case listener != "" && a.isThisBroker(kmsg.ConfigResourceTypeBroker, broker):
			named[listener] = true
		case change.Operation != config.Delete:
			return nil, kafka.InvalidRequest.Errorf("A store is set for one TLS listener of one broker, as in listener.name.NAME.ssl.keystore.location "+
				"with the name in lower case, by a request to that broker. This is node %d.", a.Config.ID)
		}
	}
	return named, nil
}

func (a *API) installStores(renewals map[string]auth.Renewal) {
	for name, renewal := range renewals {
		a.Refusals.Info("replaced a listener's stores", zap.String("listener", name), zap.Time("certificate_expires", renewal.Install()))
	}
}
