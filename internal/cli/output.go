package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// note tells the person at the terminal something that is no part of the result.
func (s *session) note(message string) { fmt.Fprintln(s.err, escaped(message)) }

// say writes a line of the result for people.
func (s *session) say(format string, args ...any) error {
	_, err := fmt.Fprintln(s.out, escaped(fmt.Sprintf(format, args...)))
	return err
}

// done reports a change: in a sentence, or to a script as the value.
func (s *session) done(value any, format string, args ...any) error {
	if s.asJSON {
		return writeJSON(s.out, value)
	}
	return s.say(format, args...)
}

// writeJSON also escapes the characters that JSON allows and a terminal would act on.
func writeJSON(out io.Writer, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	var safe []byte
	for _, c := range string(text) {
		if encoded := utf8.AppendRune(nil, c); c == '\n' || printable(c, len(encoded)) {
			safe = append(safe, encoded...)
		} else {
			safe = appendEscape(safe, c, encoded, true)
		}
	}
	_, err = out.Write(append(safe, '\n'))
	return err
}

// list writes items as a JSON array, or as a table with a row for each.
func list[T any](s *session, items []T, headings string, row func(T) []any) error {
	if s.asJSON {
		return writeJSON(s.out, append([]T{}, items...))
	}
	return table(s.out, items, headings, row)
}

// table takes its headings with commas between them.
func table[T any](out io.Writer, items []T, headings string, row func(T) []any) error {
	buffered := bufio.NewWriter(out)
	columns := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, strings.ReplaceAll(headings, ",", "\t"))
	for _, item := range items {
		var cells []string
		for _, value := range row(item) {
			cells = append(cells, cell(value))
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	return buffered.Flush()
}

// cell shows what is missing as a dash, so that every row has every column.
func cell(value any) string {
	var text string
	switch v := value.(type) {
	case *int64:
		if v != nil {
			text = fmt.Sprint(*v)
		}
	case []int32:
		text = strings.ReplaceAll(strings.Trim(fmt.Sprint(v), "[]"), " ", ",")
	default:
		text = escaped(fmt.Sprint(v))
	}
	if text == "" {
		return "-"
	}
	return text
}

// known gives nil, which is null in JSON, for an offset that is not known.
func known(offset int64) *int64 {
	if offset == admin.NoOffset {
		return nil
	}
	return &offset
}

func sizeText(bytes *int64) string {
	if bytes == nil {
		return ""
	}
	size, units := float64(*bytes), "kMGTPE"
	if size < 1000 {
		return fmt.Sprint(*bytes, " B")
	}
	for size /= 1000; size >= 999.95; size /= 1000 {
		units = units[1:]
	}
	return fmt.Sprintf("%.1f %cB", size, units[0])
}

// counted gives "1 topic" or "2 topics".
func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}
