package devcluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Aliases can make a small file stand for an endless document.
const (
	maxExpandedBytes = 8 * maxSeedBytes
	bytesPerNode     = 16
	maxDepth         = 100
)

// origin is a place in a seed's file. The zero value is for what came from a program.
type origin struct {
	file string
	line int
}

func (o origin) errorf(format string, args ...any) error {
	if o.file == "" {
		return fmt.Errorf(format, args...)
	}
	return fmt.Errorf("%s:%d: %w", o.file, o.line, fmt.Errorf(format, args...))
}

// document reads YAML strictly. It keeps the first mistake and reads on, so
// its callers need check only at the end.
type document struct {
	file     string
	expanded int
	err      error
}

func (d *document) at(n *yaml.Node) origin { return origin{d.file, n.Line} }

func (d *document) refuse(n *yaml.Node, format string, args ...any) {
	if d.err == nil {
		d.err = d.at(n).errorf(format, args...)
	}
}

// parse gives the one document of a file without its aliases, or nil if it is empty or malformed.
func (d *document) parse(content []byte) *yaml.Node {
	documents, err := decodeAll(content)
	switch {
	case err != nil:
		// The parser names no line for some errors, and for others that of the enclosing block.
		lines := bytes.SplitAfter(content, []byte("\n"))
		line := 1 + sort.Search(len(lines), func(i int) bool {
			_, sooner := decodeAll(bytes.Join(lines[:i+1], nil))
			return sooner != nil && sooner.Error() == err.Error()
		})
		cause := regexp.MustCompile(`^yaml: (line \d+: )?`).ReplaceAllString(err.Error(), "")
		d.err = origin{d.file, line}.errorf("%s%s", cause, unseenCause(bytes.Join(lines[:min(line, len(lines))], nil)))
	case len(documents) > 1:
		d.refuse(documents[1], "a seed is one YAML document, and a second begins here")
	case len(documents) == 1:
		if root := d.expand(documents[0].Content[0], 0); d.err == nil {
			return root
		}
	}
	return nil
}

// unseenCause points to what an editor shows as spaces, in the text up to an error.
func unseenCause(text []byte) string {
	switch {
	case regexp.MustCompile(`(?m)^ *\t.*\n?\z`).Match(text):
		return "; indent with spaces, not tabs"
	case regexp.MustCompile(`(?m)(^ *-?|:)\x{A0}`).Match(text):
		return "; there is a no-break space on or before this line, where YAML needs a plain one"
	}
	return ""
}

func decodeAll(content []byte) (documents []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for len(documents) < 2 {
		next := new(yaml.Node)
		if err := decoder.Decode(next); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, next)
	}
	return documents, nil
}

func (d *document) expand(n *yaml.Node, depth int) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if d.expanded += bytesPerNode + len(n.Value); d.expanded > maxExpandedBytes || depth > maxDepth {
		d.refuse(n, "with its aliases written out, the seed is over %d MiB or %d levels deep", maxExpandedBytes>>20, maxDepth)
	}
	if n.ShortTag() == "!!merge" {
		d.refuse(n, "merge keys are not supported; write the fields out")
	}
	for i := 0; i < len(n.Content) && d.err == nil; i++ {
		n.Content[i] = d.expand(n.Content[i], depth+1)
	}
	return n
}

func isNull(n *yaml.Node) bool { return n == nil || n.ShortTag() == "!!null" }

func (d *document) list(n *yaml.Node, what string) []*yaml.Node {
	if isNull(n) {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		d.refuse(n, "%s must be a list, with a dash before each item", what)
		return nil
	}
	return n.Content
}

// pairs visits a mapping in order.
func (d *document) pairs(n *yaml.Node, what string, visit func(key, value *yaml.Node)) {
	if isNull(n) {
		return
	}
	if n.Kind != yaml.MappingNode {
		d.refuse(n, "%s must be a mapping, of the form key: value", what)
		return
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := d.text(pair[0], "a key")
		if line, repeated := seen[key]; repeated {
			d.refuse(pair[0], "%q is on line %d already", key, line)
		}
		seen[key] = pair[0].Line
		visit(pair[0], pair[1])
	}
}

// fields reads a mapping that may have only the given keys.
type fields map[string]func(*yaml.Node)

func (d *document) fields(n *yaml.Node, what string, known fields) {
	d.pairs(n, what, func(key, value *yaml.Node) {
		if read := known[key.Value]; read != nil {
			read(value)
		} else {
			d.refuse(key, "%s has no field %q, only %s", what, key.Value, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	})
}

// text gives a scalar as it is written.
func (d *document) text(n *yaml.Node, what string) string {
	if n.Kind != yaml.ScalarNode || isNull(n) {
		d.refuse(n, "%s must be text or a number", what)
	}
	return n.Value
}

func (d *document) number(n *yaml.Node, what string, least, most int) int {
	number, err := strconv.Atoi(n.Value)
	if err != nil || number < least || number > most {
		d.refuse(n, "%s must be a whole number from %d to %d", what, least, most)
	}
	return number
}

func (d *document) flag(n *yaml.Node, what string) bool {
	if n.ShortTag() != "!!bool" {
		d.refuse(n, "%s must be true or false", what)
	}
	return strings.EqualFold(n.Value, "true")
}

// bytes takes a scalar as it is written, !!binary as base64, null as nil, and
// a mapping or a list as JSON.
func (d *document) bytes(n *yaml.Node) []byte {
	switch {
	case isNull(n):
		return nil
	case n.Kind != yaml.ScalarNode:
		return d.appendJSON(nil, n)
	case n.ShortTag() == "!!binary":
		var decoded string
		if n.Decode(&decoded) != nil {
			d.refuse(n, "!!binary must be followed by base64")
		}
		return []byte(decoded)
	}
	return []byte(n.Value)
}

// appendJSON keeps the order of keys and the digits of numbers.
func (d *document) appendJSON(out []byte, n *yaml.Node) []byte {
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.MappingNode:
		out = append(out, '{')
		d.pairs(n, "a value", func(key, value *yaml.Node) {
			out = append(d.appendJSON(append(appendQuoted(out, key.Value), ':'), value), ',')
		})
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	case n.Kind == yaml.SequenceNode:
		out = append(out, '[')
		for _, item := range n.Content {
			out = append(d.appendJSON(out, item), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case tag == "!!null":
		return append(out, "null"...)
	case tag == "!!bool" || tag == "!!int" || tag == "!!float":
		literal := []byte(strings.ToLower(n.Value))
		if !json.Valid(literal) {
			d.refuse(n, "JSON cannot write %q; quote it, or write it as a plain number", n.Value)
		}
		return append(out, literal...)
	}
	return appendQuoted(out, n.Value)
}

func appendQuoted(out []byte, text string) []byte {
	buffer := bytes.NewBuffer(out)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // any string has a JSON form
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}
