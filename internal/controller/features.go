package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// The kinds of update, numbered as on the wire.
const (
	upgradeOnly     = 1
	safeDowngrade   = 2
	unsafeDowngrade = 3
)

// updateFeatures makes all of the updates or none.
func (c *Controller) updateFeatures(d *draft, r *kmsg.UpdateFeaturesRequest) kmsg.Response {
	d.trial = r.ValidateOnly
	levels := map[string]int16{}
	for _, update := range r.FeatureUpdates {
		if r.Version == 0 {
			if update.UpgradeType = upgradeOnly; update.AllowDowngrade {
				update.UpgradeType = safeDowngrade
			}
		}
		if err := checkFeatureUpdate(d.image, update); err != nil {
			return RefuseUpdateFeatures(r, err)
		}
		levels[update.Feature] = update.MaxVersionLevel
	}
	var records []metadata.Record
	response := kmsg.NewPtrUpdateFeaturesResponse()
	for _, feature := range metadata.Features() {
		level, named := levels[feature.Name]
		if named {
			response.Results = append(response.Results, kmsg.UpdateFeaturesResponseResult{Feature: feature.Name})
		}
		if named && level != d.image.Feature(feature.Name) {
			records = append(records, &metadata.SetFeature{Name: feature.Name, Level: level})
		}
	}
	if err := c.write(d, records...); err != nil {
		return RefuseUpdateFeatures(r, err)
	}
	return response
}

func checkFeatureUpdate(image *metadata.Image, update kmsg.UpdateFeaturesRequestFeatureUpdate) error {
	refuse := func(format string, args ...any) error {
		return kafka.InvalidUpdateVersion.Errorf("Feature %.100q cannot go to level %d: "+format,
			append([]any{update.Feature, update.MaxVersionLevel}, args...)...)
	}
	features, level := metadata.Features(), update.MaxVersionLevel
	switch i := slices.IndexFunc(features, func(f metadata.FeatureRange) bool { return f.Name == update.Feature }); {
	case update.UpgradeType < upgradeOnly || update.UpgradeType > unsafeDowngrade:
		return refuse("update type %d is unknown.", update.UpgradeType)
	case i < 0:
		return refuse("Tidemark does not have it.")
	case level < features[i].Min || level > features[i].Max:
		return refuse("Tidemark has the levels %d to %d.", features[i].Min, features[i].Max)
	case level < image.Feature(update.Feature) && update.UpgradeType == upgradeOnly:
		return refuse("it is at level %d, so ask for a downgrade.", image.Feature(update.Feature))
	}
	return nil
}

// RefuseUpdateFeatures answers a request with err.
func RefuseUpdateFeatures(r *kmsg.UpdateFeaturesRequest, err error) *kmsg.UpdateFeaturesResponse {
	return &kmsg.UpdateFeaturesResponse{Version: r.Version, ErrorCode: kafka.WireCode(err), ErrorMessage: kafka.WireMessage(err)}
}
