package metadata

// The features of Kafka that clients and tools go by. They have nothing to do
// with the format level.
const (
	MetadataVersion    = "metadata.version"
	GroupVersion       = "group.version"
	TransactionVersion = "transaction.version"
	ELRVersion         = "eligible.leader.replicas.version"
	KRaftVersion       = "kraft.version"
)

// FeatureRange is the levels at which a feature can be finalized.
type FeatureRange struct {
	Name     string
	Min, Max int16
}

// kafka44 is the metadata.version of Kafka 4.4.
const kafka44 = 33

// Features lists Kafka's features that this release has, in order of name.
// Those with a single level describe behaviour that cannot be turned off.
func Features() []FeatureRange {
	return []FeatureRange{
		{ELRVersion, 1, 1},
		{GroupVersion, 0, 1},
		{KRaftVersion, 1, 1},
		{MetadataVersion, kafka44, kafka44},
		{TransactionVersion, 0, 2},
	}
}

// Feature is the finalized level of one of Kafka's features, where 0 is off.
// Without a record it is the highest that this release has.
func (m *Image) Feature(name string) int16 {
	if level, found := m.features.Get(name); found {
		return level
	}
	for _, feature := range Features() {
		if feature.Name == name {
			return feature.Max
		}
	}
	return 0
}

// SetFeature finalizes a level of one of Kafka's features.
type SetFeature struct {
	Name  string
	Level int16
}

func (*SetFeature) recordType() recordType { return typeFeature }
func (r *SetFeature) fields(c *codec) {
	text(c, &r.Name)
	integer(c, &r.Level)
}

func (r *SetFeature) apply(b *builder) error {
	setRow(&b.features, b.base.features, r.Name, r.Level, false)
	return nil
}
