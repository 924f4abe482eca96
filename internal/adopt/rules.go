package adopt

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// rules is what Kafka's metadata says of who may do what, how fast, and by which protocol.
type rules struct {
	acls        map[kafka.UUID]*metadata.ACL
	credentials map[metadata.ScramKey]*metadata.ScramCredential
	quotas      map[quotaKey]float64
	features    map[string]int16
}

type quotaKey struct {
	entity metadata.QuotaEntity
	key    string
}

func newRules() rules {
	return rules{
		acls: map[kafka.UUID]*metadata.ACL{}, credentials: map[metadata.ScramKey]*metadata.ScramCredential{},
		quotas: map[quotaKey]float64{}, features: map[string]int16{},
	}
}

func (r *rules) addACL(d *decoder) {
	acl := &metadata.ACL{
		ID: d.uuid(), ResourceType: d.int8(), ResourceName: d.string(), PatternType: d.int8(),
		Principal: d.string(), Host: d.string(), Operation: d.int8(), Permission: d.int8(),
	}
	r.acls[acl.ID] = acl
}

func scramKey(d *decoder) metadata.ScramKey {
	return metadata.ScramKey{User: d.string(), Mechanism: d.int8()}
}

func (r *rules) addCredential(d *decoder) {
	credential := &metadata.ScramCredential{
		ScramKey: scramKey(d), Salt: []byte(d.string()), StoredKey: []byte(d.string()), ServerKey: []byte(d.string()), Iterations: d.int32(),
	}
	r.credentials[credential.ScramKey] = credential
}

func (r *rules) setQuota(d *decoder) (err error) {
	var entity metadata.QuotaEntity
	d.structs(func() {
		kind, part := d.string(), metadata.EntityPart{Kind: metadata.DefaultPart}
		if name, isDefault := d.nullableString(); !isDefault {
			part = metadata.EntityPart{Kind: metadata.NamedPart, Name: name}
		}
		switch kind {
		case "user":
			entity.User = part
		case "client-id":
			entity.ClientID = part
		case "ip":
			entity.IP = part
		default:
			err = fmt.Errorf("a quota for a %q is %w", kind, errTooNew)
		}
	})
	key, limit := quotaKey{entity, d.string()}, math.Float64frombits(uint64(d.int64()))
	// Kafka takes NaN for a limit, which nothing ever exceeds.
	if r.quotas[key] = limit; d.int8() != 0 || math.IsNaN(limit) {
		delete(r.quotas, key)
	}
	return err
}

func (p *planner) addRules() error {
	r := p.cluster.rules
	if len(r.acls) > 0 && !p.HasAuthorizer {
		return fmt.Errorf("it has ACLs (%d), which this node would not enforce; set authorizer.class.name as for Kafka", len(r.acls))
	}
	for _, id := range slices.SortedFunc(maps.Keys(r.acls), func(a, b kafka.UUID) int { return bytes.Compare(a[:], b[:]) }) {
		p.add(r.acls[id])
	}
	for _, credential := range r.credentials {
		p.add(credential)
	}
	byKey := func(a, b quotaKey) int { return cmp.Or(cmp.Compare(a.key, b.key), a.entity.Compare(b.entity)) }
	for _, quota := range slices.SortedFunc(maps.Keys(r.quotas), byKey) {
		if quota.key == "controller_mutation_rate" {
			p.notice("the controller_mutation_rate of user %q and client %q is left behind, as Tidemark has no such quota", quota.entity.User.Name, quota.entity.ClientID.Name)
			continue
		}
		p.add(&metadata.SetQuota{Entity: quota.entity, Key: quota.key, Value: r.quotas[quota]})
	}
	p.addFeatures(r.features)
	return nil
}

// addFeatures keeps clients on the protocols that they used with Kafka.
func (p *planner) addFeatures(levels map[string]int16) {
	if levels[metadata.MetadataVersion] == 0 {
		return // Kafka has finalized nothing
	}
	for _, feature := range metadata.Features() {
		if level := max(levels[feature.Name], feature.Min); level < feature.Max {
			p.add(&metadata.SetFeature{Name: feature.Name, Level: level})
			p.notice("%s stays at %d, as on Kafka; kafka-features can raise it to %d", feature.Name, level, feature.Max)
		}
	}
}

func (p *planner) addGroupSettings(group string, settings map[string]string) {
	for _, key := range sortedKeys(settings) {
		valid, err := config.AlterGroup(nil, []config.Change{{Key: key, Value: new(settings[key])}}, nil)
		if err != nil {
			p.notice("a setting of group %q is left behind: %s", group, *kafka.WireMessage(err))
			continue
		}
		p.add(&metadata.SetConfig{Scope: metadata.GroupScope, Group: group, Key: key, Value: valid[key]})
	}
}
