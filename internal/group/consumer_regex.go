package group

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

const (
	// maxRegexSize bounds the work of matching, which repeat counts could multiply.
	// It leaves room for a choice among some hundreds of whole names.
	maxRegexSize = 16 << 10
	// minMatchInterval spares a large group from matching every topic at each
	// heartbeat, while topics are being created.
	minMatchInterval = time.Second
)

// resolvedRegex is what a regular expression matched, and when that was last checked.
type resolvedRegex struct {
	Matches
	topicsSeen seenVersion
	checkedAt  time.Time
}

// compileRegex gives a function that tells whether a whole name matches.
func compileRegex(pattern string) (matches func(name string) bool, err error) {
	refuse := func(reason any) error {
		return kafka.InvalidRegularExpression.Errorf("The regular expression %.255q is refused: %.255v.", pattern, reason)
	}
	if len(pattern) > maxStringBytes {
		return nil, refuse("it is too long")
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, refuse(err)
	}
	if regexSize(parsed) > maxRegexSize {
		return nil, refuse("it is too large once its repeats are written out")
	}
	// The parsed form is anchored, because the text could end inside \Q.
	whole := syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{{Op: syntax.OpBeginText}, parsed, {Op: syntax.OpEndText}}}
	compiled, err := regexp.Compile(whole.String())
	if err != nil {
		return nil, refuse(err)
	}
	return compiled.MatchString, nil
}

// regexSize is about the number of steps in the compiled expression. The parser
// has bounded the depth, and the product of nested repeat counts.
func regexSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += regexSize(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(re.Min, re.Max, 1)
	}
	return size
}

// ErrMatchFirst asks the caller of State.ConsumerHeartbeat to call the request's
// Match, and then to try once more. Matching can take long, and needs no State.
var ErrMatchFirst = errors.New("the member's regular expression must be matched first")

// matching is a heartbeat's part in matching a regular expression.
type matching struct {
	regex      string
	done       bool
	topics     []string
	topicsSeen seenVersion
}

// Match finds the topics that ErrMatchFirst asked for, among those that
// mayDescribe allows. All members with that expression share the result.
func (h *ConsumerHeartbeat) Match(topics Topics, mayDescribe func(topic string) bool) {
	m := &h.matching
	m.done, m.topicsSeen = true, seenVersion{true, topics.Version()}
	matches, err := compileRegex(m.regex)
	if err != nil {
		// Only one that Kafka stored can be refused here. It matches nothing.
		return
	}
	for topic := range topics.Topics() {
		if matches(topic.Name) && mayDescribe(topic.Name) {
			m.topics = append(m.topics, topic.Name)
		}
	}
	m.topics = sortedSet(m.topics)
}

// refreshMatches asks for m's regular expression to be matched if that is due, and stores the result.
func (s *State) refreshMatches(now time.Time, g *group, m *consumer, work *matching) error {
	regexes := g.consumer.regexes
	before := regexes[m.Regex]
	switch {
	case m.Regex == "", work.done && work.regex != m.Regex:
		return nil
	case !work.done && before != nil:
		age := now.Sub(before.checkedAt)
		if age < minMatchInterval || before.topicsSeen == s.topicsVersion() && age < s.settings.Consumer.RegexRefreshInterval {
			return nil
		}
		// This keeps the other members from doing the same work meanwhile.
		before.checkedAt, before.topicsSeen = now, seenVersion{}
		fallthrough
	case !work.done:
		work.regex = m.Regex
		return ErrMatchFirst
	}
	if before == nil || !slices.Equal(before.Topics, work.topics) {
		found := &Matches{Topics: work.topics, Version: int64(work.topicsSeen.version), TimeMs: now.UnixMilli()}
		if err := s.storeMatches(now, g, m.Regex, found); err != nil {
			return err
		}
	}
	regexes[m.Regex].topicsSeen, regexes[m.Regex].checkedAt = work.topicsSeen, now
	return nil
}

func (s *State) storeMatches(now time.Time, g *group, regex string, found *Matches) error {
	if err := s.memory.check(matchesBytes(regex, found) - g.consumer.regexes[regex].bytes(regex)); err != nil {
		return err
	}
	record := ConsumerRecord{matchesRecord, regex, found}
	if g.consumer.isAssigning() {
		return s.store(now, g, record)
	}
	return s.raiseEpoch(now, g, Cause{Event: "a regular expression matches other topics"}, record)
}

// setMatches is the effect of a regular expression's record, or of its tombstone if matches is nil.
func (g *group) setMatches(regex string, matches *Matches) {
	regexes := g.consumer.regexes
	g.memory.add(-regexes[regex].bytes(regex))
	delete(regexes, regex)
	if matches != nil {
		regexes[regex] = &resolvedRegex{Matches: *matches}
		g.memory.add(matchesBytes(regex, matches))
	}
}

// regexTombstone deletes what m's regular expression matched, if no other member has that expression.
func (c *consumerGroup) regexTombstone(m *consumer) []ConsumerRecord {
	if c.regexes[m.Regex] == nil {
		return nil
	}
	for _, other := range c.members {
		if other != m && other.Regex == m.Regex {
			return nil
		}
	}
	return []ConsumerRecord{{Type: matchesRecord, Name: m.Regex}}
}
