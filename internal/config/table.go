// Package config owns the table of settings: every broker and topic setting of
// Kafka 4.4 and Tidemark's own, each with its type, default, range and what
// Tidemark does with it. Reading server.properties, checking and resolving a
// topic's settings, DescribeConfigs and the reference page all come from it.
//
// It opens no file but those that a provider or KAFKA_OPTS names. It promises
// that no setting is ignored in silence, and that no password reaches an error,
// a warning or a description.
package config

import (
	"maps"
	"math"
	"slices"
)

// The tables are built once and never changed.
var (
	brokerTable = newTable(nodeSettings(), networkSettings(), logSettings(), retentionSettings(), compactionSettings(), tieredStorageSettings(),
		quorumSettings(), replicationSettings(), groupSettings(), transactionSettings(),
		shareGroupSettings(), streamsGroupSettings(), securitySettings(), authorizationSettings(), consoleSettings(), limitSettings())
	topicTable = newTable(topicSettings())
)

// table holds settings by key.
type table map[string]*setting

func newTable(areas ...[]*setting) table {
	all := slices.Concat(areas...)
	t := make(table, len(all))
	for _, s := range all {
		t[s.key] = s
	}
	return t
}

func (t table) keys() []string { return slices.Sorted(maps.Keys(t)) }

// status says what Tidemark does with a setting.
type status int8

const (
	// statusHonoured settings do what they do in Kafka.
	statusHonoured status = iota
	// statusNoEffect settings tune machinery that Tidemark does not have.
	statusNoEffect
	// statusNotBuilt settings are checked, stored and described, but their feature is missing.
	statusNotBuilt
	// statusUnsupported settings are refused unless they are empty or at their default.
	statusUnsupported
)

// Defaults that many rows share.
const (
	none    = "\x00" // no default: the value is null
	maxInt  = "2147483647"
	maxLong = "9223372036854775807"
)

// setting is one row of a table.
type setting struct {
	key           string
	kind          Type
	fallback      string // the default, in normal form, or none
	kafkaFallback string // Kafka's default, where ours differs
	doc           string

	status  status
	feature string // what is not built, or not supported

	isDynamic     bool // it may change at run time, unless whyFixed objects
	isInternal    bool // described only when set
	isPerListener bool // honoured after listener.name.LISTENER too

	min, max  float64 // bounds of a number
	isNonZero bool
	choices   []string // allowed values, or a list's allowed items
	foldsCase bool     // choices match in any case
	form      *form

	// next is the broker setting that supplies the value when this one has none.
	next string
	// unitMs is the unit of a time that stands in for one in milliseconds.
	unitMs int64
}

// form is a rule for text that a range or a list of choices cannot express.
type form struct {
	accepts func(value string) bool
	wanted  string
}

func define(key string, kind Type, fallback string) *setting {
	return &setting{key: key, kind: kind, fallback: fallback, min: math.Inf(-1), max: math.Inf(1)}
}

func boolean(key, fallback string) *setting { return define(key, TypeBoolean, fallback) }
func text(key, fallback string) *setting    { return define(key, TypeString, fallback) }
func short(key, fallback string) *setting   { return define(key, TypeShort, fallback) }
func integer(key, fallback string) *setting { return define(key, TypeInt, fallback) }
func long(key, fallback string) *setting    { return define(key, TypeLong, fallback) }
func double(key, fallback string) *setting  { return define(key, TypeDouble, fallback) }
func list(key, fallback string) *setting    { return define(key, TypeList, fallback) }
func class(key, fallback string) *setting   { return define(key, TypeClass, fallback) }
func password(key string) *setting          { return define(key, TypePassword, none) }

func (s *setting) atLeast(low float64) *setting       { s.min = low; return s }
func (s *setting) between(low, high float64) *setting { s.min, s.max = low, high; return s }
func (s *setting) nonZero() *setting                  { s.isNonZero = true; return s }
func (s *setting) oneOf(choices ...string) *setting   { s.choices = choices; return s }
func (s *setting) anyCase() *setting                  { s.foldsCase = true; return s }
func (s *setting) dynamic() *setting                  { s.isDynamic = true; return s }
func (s *setting) internal() *setting                 { s.isInternal = true; return s }
func (s *setting) inKafka(fallback string) *setting   { s.kafkaFallback = fallback; return s }
func (s *setting) orElse(brokerKey string) *setting   { s.next = brokerKey; return s }
func (s *setting) inUnitsOf(ms int64) *setting        { s.unitMs = ms; return s }
func (s *setting) means(doc string) *setting          { s.doc = doc; return s }

func (s *setting) shaped(accepts func(string) bool, wanted string) *setting {
	s.form = &form{accepts, wanted}
	return s
}

func honoured(rows ...*setting) []*setting { return withStatus(statusHonoured, "", rows) }
func noEffect(rows ...*setting) []*setting { return withStatus(statusNoEffect, "", rows) }

func notBuilt(feature string, rows ...*setting) []*setting {
	return withStatus(statusNotBuilt, feature, rows)
}

func unsupported(feature string, rows ...*setting) []*setting {
	return withStatus(statusUnsupported, feature, rows)
}

func withStatus(status status, feature string, rows []*setting) []*setting {
	for _, s := range rows {
		s.status, s.feature = status, feature
	}
	return rows
}

// documentation says what the setting does here.
func (s *setting) documentation() string {
	var caveat string
	switch s.status {
	case statusHonoured:
		return s.doc
	case statusNoEffect:
		caveat = "Has no effect in Tidemark."
	case statusNotBuilt:
		caveat = "Checked and stored, but Tidemark lacks " + s.feature + "."
	case statusUnsupported:
		caveat = "Must keep its default, as Tidemark does not support " + s.feature + "."
	}
	if s.doc == "" {
		return caveat
	}
	return caveat + " " + s.doc
}
