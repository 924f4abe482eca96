package standin

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// flag is one option. Its value is "" for none, and in brackets if it may be left out.
type flag struct {
	names string // separated by spaces; the first is the one that the code uses
	value string
	help  string
}

func (f flag) name() string { return strings.Fields(f.names)[0] }

// arguments is a parsed command line.
type arguments struct {
	options []option // in their order, which kafka-configs gives a meaning
	words   []string
}

type option struct{ name, value string }

func (t *Tool) allFlags() []flag {
	return append(slices.Clone(t.flags), flag{"help h", "", "print this"}, flag{"version", "", "print the version of Kafka that this tool follows"})
}

// parse follows the rules of Kafka's tools: one dash or two, and a value after a space or an equals sign.
func (t *Tool) parse(args []string) (parsed arguments, _ error) {
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			parsed.words = append(parsed.words, args[i])
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		f, err := t.findFlag(name)
		mayLack := strings.HasPrefix(f.value, "[")
		switch {
		case err != nil:
			return parsed, err
		case f.value == "" && hasValue:
			return parsed, misusef("Option --%s takes no argument", f.name())
		case f.value == "" || hasValue:
		case i+1 < len(args) && (!mayLack || !strings.HasPrefix(args[i+1], "-")):
			i++
			value = args[i]
		case !mayLack:
			return parsed, misusef("Option --%s requires an argument", f.name())
		}
		parsed.options = append(parsed.options, option{f.name(), value})
	}
	return parsed, nil
}

func (t *Tool) findFlag(given string) (flag, error) {
	for _, f := range t.allFlags() {
		if slices.Contains(strings.Fields(f.names), given) {
			return f, nil
		}
	}
	if given == "z" || strings.HasPrefix(given, "zookeeper") {
		return flag{}, misusef("Tidemark's %s has no option --%s, as there is no ZooKeeper; name a broker with --bootstrap-server", t.name, given)
	}
	return flag{}, misusef("Tidemark's %s has no option --%s", t.name, given)
}

func (t *Tool) printHelp(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%s\nThis is Tidemark's stand-in for the tool.\n\nUsage: %s OPTIONS\n\n", t.purpose, strings.TrimSpace(t.name+" "+t.usage))
	for _, f := range t.allFlags() {
		var spellings []string
		for name := range strings.FieldsSeq(f.names) {
			spellings = append(spellings, strings.Repeat("-", min(len(name), 2))+name)
		}
		fmt.Fprintf(w, "  %s %s\t%s\n", strings.Join(spellings, ", "), f.value, f.help)
	}
	_ = w.Flush() // there is nowhere else to report to
}

func (a arguments) values(name string) (values []string) {
	for _, o := range a.options {
		if o.name == name {
			values = append(values, o.value)
		}
	}
	return values
}

func (a arguments) has(name string) bool { return a.values(name) != nil }

// value gives the last value of an option, or "".
func (a arguments) value(name string) string {
	if values := a.values(name); values != nil {
		return values[len(values)-1]
	}
	return ""
}

// number gives 0 for an option that is not there.
func (a arguments) number(name string, bits int) (int64, error) {
	if !a.has(name) {
		return 0, nil
	}
	number, err := strconv.ParseInt(a.value(name), 10, bits)
	if err != nil {
		return 0, misusef("Cannot parse argument '%s' of option --%s: give a whole number of up to %d bits", a.value(name), name, bits)
	}
	return number, nil
}

// pairs reads an option that is repeated with key=value.
func (a arguments) pairs(name string) map[string]string {
	pairs := map[string]string{}
	for _, pair := range a.values(name) {
		key, value, _ := strings.Cut(pair, "=")
		pairs[strings.TrimSpace(key)] = value
	}
	return pairs
}

// oneOf gives the one of the options that is there.
func (a arguments) oneOf(names ...string) (string, error) {
	given := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !a.has(name) })
	if len(given) != 1 {
		return "", misusef("Command must include exactly one of --%s", strings.Join(names, ", --"))
	}
	return given[0], nil
}

func (a arguments) require(name string) error {
	if !a.has(name) {
		return misusef("Missing required argument --%s", name)
	}
	return nil
}

// forbid refuses the options that would be ignored next to the given one.
func (a arguments) forbid(given string, others ...string) error {
	if i := slices.IndexFunc(others, a.has); i >= 0 && a.has(given) {
		return misusef("Option --%s can't be used with option --%s", others[i], given)
	}
	return nil
}

// subcommand gives the first word, which must be one of those known.
func (a arguments) subcommand(known ...string) (string, error) {
	switch {
	case len(a.words) == 0:
		return "", misusef("Name a command: %s", strings.Join(known, ", "))
	case !slices.Contains(known, a.words[0]):
		return "", misusef("Tidemark's stand-in has no command %s, only %s", a.words[0], strings.Join(known, ", "))
	}
	return a.words[0], nil
}
