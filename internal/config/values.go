package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// maxValueBytes is the longest string that every version of DescribeConfigs can carry.
const maxValueBytes = math.MaxInt16

// accept is normalize for a value that a user gave: it also refuses what is
// well formed but cannot be served. The error is the remedy, without the value.
func (s *setting) accept(raw string) (string, error) {
	if len(raw) > maxValueBytes && s.kind != TypePassword {
		return "", fmt.Errorf("shorten it to %d bytes", maxValueBytes)
	}
	value, ok := s.normalize(raw)
	if !ok && hasForeignSyntax(raw) {
		return "", errors.New("set it to " + s.wanted() + "; " + foreignSyntaxHint)
	}
	if !ok {
		return "", errors.New("set it to " + s.wanted())
	}
	if s.status == statusUnsupported && value != "" && !s.isDefault(value) {
		return "", fmt.Errorf("this version of Tidemark does not support %s; remove the setting", s.feature)
	}
	return value, nil
}

const foreignSyntaxHint = "quotes, # and ~ have no special meaning in a value, and ${...} must name a provider, as in ${env:NAME}"

// hasForeignSyntax spots habits from shell scripts and other formats.
func hasForeignSyntax(value string) bool {
	return strings.ContainsAny(value, `"'`) || strings.Contains(value, " #") || strings.Contains(value, "${") ||
		strings.Contains(value, "~/")
}

func (s *setting) isDefault(value string) bool {
	if s.fallback == none && s.next != "" {
		return brokerTable[s.next].isDefault(value)
	}
	return value == s.fallback
}

// normalize checks a value against the setting's type and range, and spells it
// as Kafka prints it.
func (s *setting) normalize(raw string) (value string, ok bool) {
	value = trimBlanks(raw)
	switch s.kind {
	case TypeBoolean:
		value = strings.ToLower(value)
		ok = value == "true" || value == "false"
	case TypeShort, TypeInt, TypeLong:
		n, err := strconv.ParseInt(value, 10, s.kind.bits())
		value, ok = strconv.FormatInt(n, 10), err == nil && s.inRange(float64(n))
	case TypeDouble:
		f, err := parseDouble(value)
		value, ok = FormatFloat(f, 64), err == nil && s.inRange(f)
	case TypeList:
		items := splitList(value)
		value = strings.Join(items, ",")
		ok = !slices.ContainsFunc(items, func(item string) bool { return !s.isChoice(item) })
	default:
		ok = s.isChoice(value)
	}
	return value, ok && (s.form == nil || s.form.accepts(value))
}

func (s *setting) inRange(n float64) bool {
	return s.min <= n && n <= s.max && !math.IsInf(n, 0) && (n != 0 || !s.isNonZero)
}

func (s *setting) isChoice(value string) bool {
	return s.choices == nil || slices.ContainsFunc(s.choices, func(choice string) bool {
		return choice == value || s.foldsCase && strings.EqualFold(choice, value)
	})
}

// wanted describes the values that normalize lets through.
func (s *setting) wanted() string {
	switch {
	case s.form != nil:
		return s.form.wanted
	case s.kind == TypeBoolean:
		return "true or false"
	case s.kind == TypeList && s.choices != nil:
		return "a list of " + strings.Join(s.choices, ", ")
	case s.choices != nil:
		return "one of " + strings.Join(s.choices, ", ")
	case s.kind == TypeDouble:
		return strings.TrimSpace("a number " + s.bounds())
	case s.kind.bits() > 0:
		return strings.TrimSpace(fmt.Sprintf("a %d-bit integer %s", s.kind.bits(), s.bounds()))
	}
	return "text"
}

func (s *setting) bounds() string {
	plain := func(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }
	var words []string
	switch {
	case !math.IsInf(s.max, 0):
		words = append(words, "from", plain(s.min), "to", plain(s.max))
	case !math.IsInf(s.min, 0):
		words = append(words, "of at least", plain(s.min))
	}
	if s.isNonZero {
		words = append(words, "other than 0")
	}
	return strings.Join(words, " ")
}

// splitList gives the trimmed items of a comma-separated value, each once.
func splitList(value string) []string {
	if value == "" {
		return nil
	}
	var items []string
	seen := map[string]bool{}
	for item := range strings.SplitSeq(value, ",") {
		if item = trimBlanks(item); !seen[item] {
			seen[item] = true
			items = append(items, item)
		}
	}
	return items
}

// parseDouble also takes Java's type suffix, as in "0.5d".
func parseDouble(value string) (float64, error) {
	if last := len(value) - 1; last > 0 && strings.ContainsRune("dDfF", rune(value[last])) {
		value = value[:last]
	}
	return strconv.ParseFloat(value, 64)
}

// FormatFloat spells a number as Java does ("1.0", "1.0E-4"), because tools
// compare the text of what they read back.
func FormatFloat(f float64, bits int) string {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return strings.NewReplacer("+", "", "Inf", "Infinity").Replace(fmt.Sprint(f))
	}
	format := byte('E')
	if size := math.Abs(f); size == 0 || 1e-3 <= size && size < 1e7 {
		format = 'f'
	}
	digits, exponent, scientific := strings.Cut(strconv.FormatFloat(f, format, -1, bits), "E")
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	if !scientific {
		return digits
	}
	return digits + "E" + strconv.FormatInt(wholeNumber(exponent), 10)
}

// wholeNumber reads an integer that is known to be well formed.
func wholeNumber(normal string) int64 {
	n, _ := strconv.ParseInt(normal, 10, 64)
	return n
}

// quote makes a value safe to show in one line. It hides whatever follows an
// equals sign: a stray backslash joins the next line, which may hold a password.
func quote(value string) string {
	const limit = 300
	if before, _, joined := strings.Cut(value, "="); joined {
		value = before + "=..."
	}
	if len(value) > limit {
		value = value[:limit] + "..."
	}
	return strconv.Quote(value)
}
