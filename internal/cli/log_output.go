package cli

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tidemark-broker/tidemark/internal/inspect"
)

// logPrinter writes what package inspect finds, as text or as JSON lines. Neither
// has a character that a terminal would act on. The writer's first error
// sticks, so only the end of a line is checked.
type logPrinter struct {
	*bufio.Writer
	asJSON bool
	file   string // the last one named in a heading
}

func newLogPrinter(out io.Writer, asJSON bool) *logPrinter {
	return &logPrinter{Writer: bufio.NewWriterSize(out, 64<<10), asJSON: asJSON}
}

func (p *logPrinter) put(text string) { _, _ = p.WriteString(text) }

func (p *logPrinter) putBytes(data []byte) { _, _ = p.Write(data) }

func (p *logPrinter) line(format string, args ...any) error {
	_, err := fmt.Fprintf(p, format+"\n", args...)
	return err
}

func (p *logPrinter) entry(e inspect.Entry) error {
	if p.asJSON {
		p.put(`{"type":"` + e.Type + `"`)
		if e.File != "" {
			p.put(`,"file":`)
			p.bytes([]byte(e.File))
		}
		p.put(",")
		p.fields(e.Fields)
		p.put("}")
		return p.WriteByte('\n')
	}
	if e.File != p.file {
		p.file = e.File
		p.put("# " + escaped(e.File) + "\n")
	}
	if e.Type == "record" {
		p.put("  ")
	}
	p.put(e.Type + " ")
	p.fields(e.Fields)
	return p.WriteByte('\n')
}

func (p *logPrinter) fault(f inspect.Fault) error {
	if !p.asJSON {
		return p.line("%s: %s at byte %d: %s", f.Severity, escaped(f.File), f.Position, escaped(f.Message))
	}
	return p.entry(inspect.Entry{Type: "fault", File: f.File, Fields: inspect.Fields{
		{Name: "severity", Value: inspect.Word(f.Severity)}, {Name: "position", Value: f.Position}, {Name: "message", Value: inspect.Bytes(f.Message)},
	}})
}

func (p *logPrinter) totals(t inspect.Totals) error {
	read := inspect.Fields{
		{Name: "partitions", Value: t.Partitions}, {Name: "segments", Value: t.Segments}, {Name: "batches", Value: t.Batches},
		{Name: "records", Value: t.Records}, {Name: "bytes", Value: t.Bytes},
	}
	var found inspect.Fields
	for _, severity := range []inspect.Severity{inspect.Damage, inspect.Repairable, inspect.Unchecked, inspect.Notice} {
		if p.asJSON || t.Faults[severity] > 0 {
			found = append(found, inspect.Field{Name: string(severity), Value: t.Faults[severity]})
		}
	}
	if p.asJSON {
		return p.entry(inspect.Entry{Type: "totals", Fields: append(read, found...)})
	}
	p.put("Read ")
	p.fields(read)
	if len(found) == 0 {
		return p.line(". Found no faults.")
	}
	p.put(". Found ")
	p.fields(found)
	return p.line(".")
}

func (p *logPrinter) separate(first bool) {
	switch {
	case first:
	case p.asJSON:
		p.put(",")
	default:
		p.put(" ")
	}
}

func (p *logPrinter) fields(fields inspect.Fields) {
	for i, field := range fields {
		p.separate(i == 0)
		if p.word(field.Name); p.asJSON {
			p.put(":")
		} else {
			p.put("=")
		}
		p.value(field.Value)
	}
}

func (p *logPrinter) word(word string) {
	if p.asJSON {
		p.put(`"`)
		defer p.put(`"`)
	}
	p.put(word)
}

func (p *logPrinter) value(value any) {
	switch value := value.(type) {
	case inspect.Word:
		p.word(string(value))
	case inspect.Bytes:
		p.bytes(value)
	case inspect.Millis:
		if p.asJSON || value < 0 {
			p.putBytes(strconv.AppendInt(p.AvailableBuffer(), int64(value), 10))
		} else {
			p.putBytes(time.UnixMilli(int64(value)).UTC().AppendFormat(p.AvailableBuffer(), "2006-01-02T15:04:05.000Z"))
		}
	case inspect.Fields:
		p.put("{")
		p.fields(value)
		p.put("}")
	case inspect.List:
		p.put("[")
		first := true
		for item := range value {
			p.separate(first)
			p.value(item)
			first = false
		}
		p.put("]")
	default: // an integer or a bool
		p.putBytes(fmt.Append(p.AvailableBuffer(), value))
	}
}

// bytes loses nothing. A JSON string cannot hold what is not UTF-8, so that goes in base64.
func (p *logPrinter) bytes(data []byte) {
	switch {
	case data == nil:
		p.put("null")
	case p.asJSON && !utf8.Valid(data):
		p.put(`{"base64":"`)
		encoder := base64.NewEncoder(base64.StdEncoding, p)
		_, _ = encoder.Write(data)
		_ = encoder.Close()
		p.put(`"}`)
	default:
		p.put(`"`)
		p.quote(data)
		p.put(`"`)
	}
}

func (p *logPrinter) quote(data []byte) {
	plainFrom := 0
	for at := 0; at < len(data); {
		c, size := utf8.DecodeRune(data[at:])
		if c == '"' || c == '\\' || !printable(c, size) {
			p.putBytes(data[plainFrom:at])
			p.putBytes(appendEscape(p.AvailableBuffer(), c, data[at:at+size], p.asJSON))
			plainFrom = at + size
		}
		at += size
	}
	p.putBytes(data[plainFrom:])
}

// printable is false for controls, for marks that reorder or hide text, and for a byte that is not UTF-8.
func printable(c rune, size int) bool {
	return strconv.IsPrint(c) && (c != utf8.RuneError || size > 1)
}

func appendEscape(dst []byte, c rune, encoded []byte, asJSON bool) []byte {
	const digits = "0123456789abcdef"
	if i := strings.IndexRune("\"\\\n\r\t", c); i >= 0 {
		return append(dst, '\\', `"\nrt`[i])
	}
	switch {
	case !asJSON && len(encoded) == 1:
		return append(dst, '\\', 'x', digits[encoded[0]>>4], digits[encoded[0]&0xf])
	case c <= 0xffff:
		return fmt.Appendf(dst, `\u%04x`, c)
	case asJSON:
		high, low := utf16.EncodeRune(c)
		return fmt.Appendf(dst, `\u%04x\u%04x`, high, low)
	}
	return fmt.Appendf(dst, `\U%08x`, c)
}

// escaped makes a path or a message fit for one line of a terminal.
func escaped(text string) string {
	var out []byte
	for data := []byte(text); len(data) > 0; {
		c, size := utf8.DecodeRune(data)
		if printable(c, size) {
			out = append(out, data[:size]...)
		} else {
			out = appendEscape(out, c, data[:size], false)
		}
		data = data[size:]
	}
	return string(out)
}
