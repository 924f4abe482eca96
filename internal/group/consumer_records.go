package group

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/tidemark-broker/tidemark/internal/assignor"
	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// The types of a consumer group's records, which open each key.
const (
	groupEpochRecord = 3
	// legacyTopicsRecord is Kafka 4.0's copy of the topics' sizes. Only its tombstone is written.
	legacyTopicsRecord = 4
	subscriptionRecord = 5
	targetEpochRecord  = 6
	targetRecord       = 7
	holdingRecord      = 8
	matchesRecord      = 16

	// consumerValueVersion is the only one there is. Later fields come as tags.
	consumerValueVersion = 0
)

// ConsumerRecord is a record of a consumer group, in Kafka's format.
type ConsumerRecord struct {
	Type uint16
	// Name is a member id or a regular expression, for the types that have one.
	Name string
	// Value is nil for a tombstone.
	Value ConsumerValue
}

// ConsumerValue is a *CurrentEpoch, *LegacyTopics, *Subscription, *TargetEpoch,
// *Target, *Holding or *Matches.
type ConsumerValue interface {
	appendTo(dst []byte) []byte
	// readFrom keeps none of the reader's bytes.
	readFrom(r *kbin.Reader)
}

// CurrentEpoch is the group epoch, which rises when the members, their subscriptions or their topics change.
type CurrentEpoch struct {
	Epoch int32
	// TopicsHash stands for the topics that the last target was computed from.
	TopicsHash int64
}

// LegacyTopics is a record whose content nothing needs.
type LegacyTopics struct{}

// Subscription is who a member is and what it asks for.
type Subscription struct {
	InstanceID, RackID   *string
	ClientID, ClientHost string
	// Topics is sorted and has no name twice.
	Topics []string
	// Regex and Assignor are empty for none.
	Regex, Assignor    string
	RebalanceTimeoutMs int32
	// Classic is nil unless the member speaks the classic protocol.
	Classic *ClassicMember
}

// ClassicMember is what a consumer group keeps of a JoinGroup request.
type ClassicMember struct {
	SessionTimeoutMs int32
	Protocols        []Protocol
}

// TargetEpoch is the group epoch that the members' targets were computed for.
type TargetEpoch struct {
	Epoch int32
	// TimeMs is when, or 0 if that is not known.
	TimeMs int64
}

// Target is the partitions that a member is to end up with, in order.
type Target struct{ Partitions []assignor.Partition }

// MemberState says what keeps a member from its target.
type MemberState int8

// The states of a member, numbered as they are stored.
const (
	Settled MemberState = iota
	// Revoking is a member that has yet to confirm that it gave up partitions.
	Revoking
	// Awaiting is a member whose partitions others have yet to give up.
	Awaiting
)

// Holding is how far a member has come.
type Holding struct {
	// PreviousEpoch is the one that a member sends if it missed the last answer.
	Epoch, PreviousEpoch int32
	State                MemberState
	// Assigned and Revoked are in order. Nobody else gets a partition that is in either.
	Assigned, Revoked []Claim
}

// Claim is a partition that a member holds, and the member epoch since which it has.
type Claim struct {
	assignor.Partition
	Since int32
}

// Matches is the topics that a regular expression matched, sorted.
type Matches struct {
	Topics          []string
	Version, TimeMs int64
}

// newConsumerValue gives an empty value for a record type, or nil for a type of something else.
func newConsumerValue(recordType uint16) ConsumerValue {
	switch recordType {
	case groupEpochRecord:
		return new(CurrentEpoch)
	case legacyTopicsRecord:
		return new(LegacyTopics)
	case subscriptionRecord:
		return new(Subscription)
	case targetEpochRecord:
		return new(TargetEpoch)
	case targetRecord:
		return new(Target)
	case holdingRecord:
		return new(Holding)
	case matchesRecord:
		return new(Matches)
	}
	return nil
}

// IsOfMember reports whether the record's Name is a member id.
func (r *ConsumerRecord) IsOfMember() bool {
	return r.Type == subscriptionRecord || r.Type == targetRecord || r.Type == holdingRecord
}

// IsOfRegex reports whether the record's Name is a regular expression.
func (r *ConsumerRecord) IsOfRegex() bool { return r.Type == matchesRecord }

func (r *ConsumerRecord) appendKey(dst []byte, groupID string) []byte {
	dst = kbin.AppendString(kbin.AppendUint16(dst, r.Type), groupID)
	if r.IsOfMember() || r.IsOfRegex() {
		dst = kbin.AppendString(dst, r.Name)
	}
	return dst
}

// encodeValue gives nil for a tombstone.
func (r *ConsumerRecord) encodeValue() []byte {
	if r.Value == nil {
		return nil
	}
	return r.Value.appendTo(kbin.AppendInt16(nil, consumerValueVersion))
}

func isConsumerRecord(key []byte) bool {
	recordType := binary.BigEndian.Uint16(key)
	return recordType > groupRecord && newConsumerValue(recordType) != nil
}

// decodeConsumerRecord leaves the Value nil, and readable false, for a version from the future.
func decodeConsumerRecord(key, value []byte) (groupID string, r ConsumerRecord, readable bool, err error) {
	in := kbin.Reader{Src: key}
	r.Type, groupID = in.Uint16(), in.String()
	if r.IsOfMember() || r.IsOfRegex() {
		r.Name = in.String()
	}
	if in.Ok() && value != nil {
		if in.Src = value; in.Int16() != consumerValueVersion {
			return groupID, r, false, nil
		}
		r.Value = newConsumerValue(r.Type)
		r.Value.readFrom(&in)
	}
	if !in.Ok() {
		return "", ConsumerRecord{}, false, fmt.Errorf("its key or value is cut short for record type %d", r.Type)
	}
	return groupID, r, true, nil
}

func (v *CurrentEpoch) appendTo(dst []byte) []byte {
	return appendTag(kbin.AppendInt32(dst, v.Epoch), kbin.AppendInt64(nil, v.TopicsHash))
}

func (v *CurrentEpoch) readFrom(r *kbin.Reader) {
	v.Epoch, v.TopicsHash = r.Int32(), readTag(r).Int64()
}

func (*LegacyTopics) appendTo(dst []byte) []byte {
	return append(kbin.AppendCompactArrayLen(dst, 0), noTags)
}

func (*LegacyTopics) readFrom(*kbin.Reader) {}

func (v *TargetEpoch) appendTo(dst []byte) []byte {
	return appendTag(kbin.AppendInt32(dst, v.Epoch), kbin.AppendInt64(nil, v.TimeMs))
}

func (v *TargetEpoch) readFrom(r *kbin.Reader) { v.Epoch, v.TimeMs = r.Int32(), readTag(r).Int64() }

func (sub *Subscription) appendTo(dst []byte) []byte {
	dst = kbin.AppendCompactNullableString(kbin.AppendCompactNullableString(dst, sub.InstanceID), sub.RackID)
	dst = kbin.AppendCompactString(kbin.AppendCompactString(dst, sub.ClientID), sub.ClientHost)
	dst = kbin.AppendCompactString(appendStrings(dst, sub.Topics), sub.Regex)
	dst = kbin.AppendInt32(dst, sub.RebalanceTimeoutMs)
	if sub.Assignor == "" {
		dst = kbin.AppendCompactNullableString(dst, nil)
	} else {
		dst = kbin.AppendCompactString(dst, sub.Assignor)
	}
	// A byte says whether the structure is there. Kafka takes a missing tag for an empty one.
	classic := kbin.AppendBool(nil, sub.Classic != nil)
	if sub.Classic != nil {
		classic = kbin.AppendCompactArrayLen(kbin.AppendInt32(classic, sub.Classic.SessionTimeoutMs), len(sub.Classic.Protocols))
		for _, p := range sub.Classic.Protocols {
			classic = append(kbin.AppendCompactBytes(kbin.AppendCompactString(classic, p.Name), p.Metadata), noTags)
		}
		classic = append(classic, noTags)
	}
	return appendTag(dst, classic)
}

func (sub *Subscription) readFrom(r *kbin.Reader) {
	sub.InstanceID, sub.RackID = r.CompactNullableString(), r.CompactNullableString()
	sub.ClientID, sub.ClientHost = r.CompactString(), r.CompactString()
	sub.Topics, sub.Regex = readNames(r), orEmpty(r.CompactNullableString())
	sub.RebalanceTimeoutMs, sub.Assignor = r.Int32(), orEmpty(r.CompactNullableString())
	if tag := readTag(r); tag.Bool() {
		sub.Classic = &ClassicMember{SessionTimeoutMs: tag.Int32()}
		for n := tag.CompactArrayLen(); n > 0 && tag.Ok(); n-- {
			sub.Classic.Protocols = append(sub.Classic.Protocols, Protocol{Name: tag.CompactString(), Metadata: bytes.Clone(tag.CompactBytes())})
			readTag(tag)
		}
		failIfCutShort(r, tag)
	}
}

func (v *Target) appendTo(dst []byte) []byte {
	return append(appendClaims(dst, claimsOn(v.Partitions, 0), false), noTags)
}

func (v *Target) readFrom(r *kbin.Reader) {
	v.Partitions = partitionsOf(readClaims(r, 0))
	readTag(r)
}

func (v *Holding) appendTo(dst []byte) []byte {
	dst = kbin.AppendInt8(kbin.AppendInt32(kbin.AppendInt32(dst, v.Epoch), v.PreviousEpoch), int8(v.State))
	return append(appendClaims(appendClaims(dst, v.Assigned, true), v.Revoked, true), noTags)
}

func (v *Holding) readFrom(r *kbin.Reader) {
	v.Epoch, v.PreviousEpoch, v.State = r.Int32(), r.Int32(), MemberState(r.Int8())
	v.Assigned, v.Revoked = readClaims(r, max(v.Epoch, 0)), readClaims(r, max(v.Epoch, 0))
	readTag(r)
}

func (v *Matches) appendTo(dst []byte) []byte {
	return append(kbin.AppendInt64(kbin.AppendInt64(appendStrings(dst, v.Topics), v.Version), v.TimeMs), noTags)
}

func (v *Matches) readFrom(r *kbin.Reader) {
	v.Topics, v.Version, v.TimeMs = readNames(r), r.Int64(), r.Int64()
	readTag(r)
}

// noTags ends a structure without tagged fields.
const noTags = 0

// appendTag ends a structure with tag 0, the only one that any of these has.
func appendTag(dst, field []byte) []byte {
	const count, number = 1, 0
	return append(kbin.AppendUvarint(append(dst, count, number), uint32(len(field))), field...)
}

// readTag reads a structure's tagged fields, and gives a reader of tag 0. If there
// is none, that reader gives zeros.
func readTag(r *kbin.Reader) *kbin.Reader {
	field := new(kbin.Reader)
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		if number, data := r.Uvarint(), r.Span(int(r.Uvarint())); number == 0 {
			field.Src = data
		}
	}
	return field
}

func failIfCutShort(r, field *kbin.Reader) {
	if !field.Ok() {
		*r = *field
	}
}

func appendStrings(dst []byte, texts []string) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(texts))
	for _, text := range texts {
		dst = kbin.AppendCompactString(dst, text)
	}
	return dst
}

func readNames(r *kbin.Reader) (names []string) {
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		names = append(names, r.CompactString())
	}
	return sortedSet(names)
}

// sortedSet sorts names in place, and gives them without repeats or spare room.
func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Clone(slices.Compact(names))
}

func appendClaims(dst []byte, claims []Claim, withEpochs bool) []byte {
	topics := ClaimsByTopic(claims)
	dst = kbin.AppendCompactArrayLen(dst, len(topics))
	for _, ofTopic := range topics {
		dst = kbin.AppendCompactArrayLen(kbin.AppendUuid(dst, ofTopic[0].Topic), len(ofTopic))
		epochs := kbin.AppendCompactArrayLen(nil, len(ofTopic))
		for _, claim := range ofTopic {
			dst, epochs = kbin.AppendInt32(dst, claim.Index), kbin.AppendInt32(epochs, claim.Since)
		}
		if withEpochs {
			dst = appendTag(dst, epochs)
		} else {
			dst = append(dst, noTags)
		}
	}
	return dst
}

// readClaims dates a claim from since, unless the record has its epoch.
func readClaims(r *kbin.Reader, since int32) (claims []Claim) {
	for topics := r.CompactArrayLen(); topics > 0 && r.Ok(); topics-- {
		topic, first := kafka.UUID(r.Uuid()), len(claims)
		for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
			claims = append(claims, Claim{assignor.Partition{Topic: topic, Index: r.Int32()}, since})
		}
		if epochs := readTag(r); int(epochs.CompactArrayLen()) == len(claims)-first {
			for i := first; i < len(claims); i++ {
				claims[i].Since = epochs.Int32()
			}
		}
	}
	return sortedClaims(claims)
}
