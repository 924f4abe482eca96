package standin

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

func (c *call) printf(format string, args ...any) {
	fmt.Fprint(c.Stdout, printable(fmt.Sprintf(format, args...)))
}

func (c *call) warnf(format string, args ...any) {
	fmt.Fprintln(c.Stderr, printable(fmt.Sprintf(format, args...)))
}

// printable keeps the names that other clients chose from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// column is a heading and the least width that Kafka's tool gives it. It widens for its cells,
// unless the width is 0 or negative, which stands for its absolute value.
type column struct {
	heading string
	width   int
}

// table is rows under columns.
type table struct {
	columns []column
	rows    []map[string]string
}

// add takes a row's cells by heading. It may have cells for columns that are not shown.
func (t *table) add(row map[string]string) { t.rows = append(t.rows, row) }

func (t *table) String() string {
	widths, headings := make([]int, len(t.columns)), map[string]string{}
	for i, col := range t.columns {
		widths[i], headings[col.heading] = max(col.width, -col.width), col.heading
		for _, row := range t.rows {
			if col.width > 0 {
				widths[i] = max(widths[i], utf8.RuneCountInString(row[col.heading]))
			}
		}
	}
	var text strings.Builder
	for _, row := range append([]map[string]string{headings}, t.rows...) {
		cells := make([]string, len(t.columns))
		for i, col := range t.columns {
			cells[i] = fmt.Sprintf("%-*s", widths[i], strings.ReplaceAll(row[col.heading], "\n", string(unicode.ReplacementChar)))
		}
		text.WriteString(strings.Join(cells, " ") + "\n")
	}
	return text.String()
}

func joinNumbers(numbers []int32) string {
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		texts[i] = strconv.Itoa(int(number))
	}
	return strings.Join(texts, ",")
}

func orNull(text *string) string {
	if text == nil {
		return "null"
	}
	return *text
}

// withException puts the name of Java's exception before a broker's refusal, as scripts search for it.
func withException(err error) string {
	refusal, ok := errors.AsType[*admin.Refusal](err)
	if !ok {
		return err.Error()
	}
	name := map[*kerr.Error]string{
		kerr.TopicAlreadyExists: "TOPIC_EXISTS", kerr.NonEmptyGroup: "GROUP_NOT_EMPTY", kerr.InvalidConfig: "INVALID_CONFIGURATION",
		kerr.MessageTooLarge: "RECORD_TOO_LARGE", kerr.RequestTimedOut: "TIMEOUT", kerr.InvalidTopicException: "INVALID_TOPIC",
	}[refusal.Code]
	if name == "" {
		name = strings.TrimSuffix(refusal.Code.Message, "_FAILED")
	}
	var class strings.Builder
	for word := range strings.SplitSeq(name, "_") {
		class.WriteString(word[:1] + strings.ToLower(word[1:]))
	}
	return fmt.Sprintf("org.apache.kafka.common.errors.%sException: %v", class.String(), err)
}
