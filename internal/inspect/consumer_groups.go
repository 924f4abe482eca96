package inspect

import "github.com/tidemark-broker/tidemark/internal/group"

// describeConsumerKey adds the key of a consumer group's record.
func describeConsumerKey(fields Fields, stored group.StoredRecord) Fields {
	fields = fields.with("entry", nameRecordType(stored.Type)).with("group", text(stored.ConsumerGroup))
	switch r := stored.Consumer; {
	case r.IsOfMember():
		return fields.with("member", text(r.Name))
	case r.IsOfRegex():
		return fields.with("regex", text(r.Name))
	}
	return fields
}

// describeConsumerValue adds the value of a consumer group's record. raw says that it has more than that shows.
func describeConsumerValue(fields Fields, stored group.ConsumerValue) (_ Fields, raw bool) {
	switch value := stored.(type) {
	case *group.CurrentEpoch:
		return fields.with("epoch", value.Epoch), false
	case *group.TargetEpoch:
		if fields = fields.with("epoch", value.Epoch); value.TimeMs > 0 {
			fields = fields.with("assignmentTime", Millis(value.TimeMs))
		}
		return fields, false
	case *group.Subscription:
		return describeSubscription(fields, value), false
	case *group.Target:
		claims := make([]group.Claim, len(value.Partitions))
		for i, p := range value.Partitions {
			claims[i].Partition = p
		}
		return fields.with("target", describeClaims(claims)), false
	case *group.Holding:
		return append(fields, Fields{
			{"epoch", value.Epoch}, {"previousEpoch", value.PreviousEpoch}, {"state", nameMemberState(value.State)},
			{"assigned", describeClaims(value.Assigned)}, {"revoking", describeClaims(value.Revoked)},
		}...), false
	case *group.Matches:
		return fields.with("topics", describeNames(value.Topics)).with("matchTime", Millis(value.TimeMs)), false
	}
	return fields, true
}

func describeSubscription(fields Fields, value *group.Subscription) Fields {
	fields = append(fields, Fields{
		{"instanceId", nullableText(value.InstanceID)}, {"rackId", nullableText(value.RackID)},
		{"clientId", text(value.ClientID)}, {"clientHost", text(value.ClientHost)},
		{"topics", describeNames(value.Topics)}, {"regex", text(value.Regex)}, {"assignor", text(value.Assignor)},
		{"rebalanceTimeoutMs", value.RebalanceTimeoutMs},
	}...)
	if value.Classic == nil {
		return fields
	}
	return fields.with("sessionTimeoutMs", value.Classic.SessionTimeoutMs).
		with("classicProtocols", listOf(value.Classic.Protocols, func(p group.Protocol) any { return text(p.Name) }))
}

func describeNames(names []string) any {
	return listOf(names, func(name string) any { return text(name) })
}

func describeClaims(claims []group.Claim) any {
	return listOf(group.ClaimsByTopic(claims), func(ofTopic []group.Claim) any {
		return Fields{
			{"topicId", Word(ofTopic[0].Topic.String())},
			{"partitions", listOf(ofTopic, func(claim group.Claim) any { return claim.Index })},
		}
	})
}

func nameMemberState(state group.MemberState) Word {
	switch state {
	case group.Settled:
		return "stable"
	case group.Revoking:
		return "unrevoked-partitions"
	case group.Awaiting:
		return "unreleased-partitions"
	}
	return "unknown"
}
