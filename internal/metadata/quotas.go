package metadata

import (
	"cmp"
	"maps"
	"slices"
)

// QuotaEntity is whom a quota applies to.
type QuotaEntity struct{ User, ClientID, IP EntityPart }

// EntityPart is one part of a QuotaEntity. The zero value is an absent one.
type EntityPart struct {
	Kind PartKind
	Name string // only in a NamedPart
}

// PartKind tells a name, even the empty one, from the default and from no part at all.
type PartKind int8

// The kinds of part, numbered as stored.
const (
	AbsentPart  PartKind = 0
	DefaultPart PartKind = 1
	NamedPart   PartKind = 2
)

// Compare orders entities by user, client id and address.
func (e QuotaEntity) Compare(other QuotaEntity) int {
	return cmp.Or(e.User.compare(other.User), e.ClientID.compare(other.ClientID), e.IP.compare(other.IP))
}

func (p EntityPart) compare(other EntityPart) int {
	return cmp.Or(cmp.Compare(p.Kind, other.Kind), cmp.Compare(p.Name, other.Name))
}

// SetQuota sets or removes one quota of an entity.
type SetQuota struct {
	Entity QuotaEntity
	Key    string
	Value  float64
	Remove bool
}

func (*SetQuota) recordType() recordType { return typeQuota }
func (r *SetQuota) fields(c *codec) {
	for _, part := range [...]*EntityPart{&r.Entity.User, &r.Entity.ClientID, &r.Entity.IP} {
		integer(c, &part.Kind)
		text(c, &part.Name)
	}
	text(c, &r.Key)
	float(c, &r.Value)
	flag(c, &r.Remove)
}

func (r *SetQuota) apply(b *builder) error {
	setCell(&b.quotas, b.base.quotas, r.Entity, r.Key, r.Value, r.Remove)
	return nil
}

// Quotas returns the quotas, by key, of each entity that has any.
func (m *Image) Quotas() *Table[QuotaEntity, map[string]float64] { return m.quotas }

func (c *codec) writeQuotas(m *Image) {
	quotas := m.quotas.view()
	for _, entity := range slices.SortedFunc(maps.Keys(quotas), QuotaEntity.Compare) {
		for _, key := range slices.Sorted(maps.Keys(quotas[entity])) {
			c.write(&SetQuota{Entity: entity, Key: key, Value: quotas[entity][key]})
		}
	}
}
