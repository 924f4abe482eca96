package auth

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidemark-broker/tidemark/internal/config"
)

const (
	plainModule = "org.apache.kafka.common.security.plain.PlainLoginModule"
	scramModule = "org.apache.kafka.common.security.scram.ScramLoginModule"
	oauthModule = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
)

// loginModule is one statement of a JAAS entry.
type loginModule struct {
	class   string
	options map[string]string
}

// jaasEntry is the login modules for one mechanism, and where they were found.
type jaasEntry struct {
	origin  string
	modules []loginModule
}

// findJAAS takes the mechanism's own setting, or else the file's section for
// the listener, for all listeners or for clients. There may be none.
func findJAAS(s config.Security, m config.Mechanism) (jaasEntry, error) {
	entry := jaasEntry{origin: m.JAASKey}
	var err error
	switch {
	case m.JAAS != "":
		entry.modules, err = parseJAASSetting(string(m.JAAS))
	case s.JAASFile != "":
		entry.origin = "the JAAS file " + s.JAASFile
		entry.modules, err = readJAASSection(s.JAASFile, s.Listener)
	}
	if err == nil {
		err = checkClasses(entry.modules)
	}
	if err != nil {
		return entry, fmt.Errorf("%s: %w", entry.origin, err)
	}
	return entry, nil
}

// checkClasses repeats no name, which in a garbled entry may be a password.
func checkClasses(modules []loginModule) error {
	for _, module := range modules {
		if strings.HasSuffix(module.class, ".Krb5LoginModule") {
			return errors.New("the Krb5LoginModule is for Kerberos, which is not supported")
		}
		if !slices.Contains([]string{plainModule, scramModule, oauthModule}, module.class) {
			return errors.New("a login module is none of Kafka's PlainLoginModule, ScramLoginModule and OAuthBearerLoginModule, " +
				"and Java plug-in classes are not supported")
		}
	}
	return nil
}

func readJAASSection(path, listener string) ([]loginModule, error) {
	content, err := readFile(path)
	if err != nil {
		return nil, err
	}
	sections, err := parseJAASFile(string(content))
	name := "KafkaClient"
	if listener != "" {
		if name = strings.ToLower(listener) + ".KafkaServer"; sections[name] == nil {
			name = "KafkaServer"
		}
	}
	if err != nil {
		return nil, err
	}
	return sections[name], expandOptions(sections[name])
}

// expandOptions replaces ${name} in a file's values by the JVM's property of
// that name, which only KAFKA_OPTS can have set.
func expandOptions(modules []loginModule) (err error) {
	reference := regexp.MustCompile(`\$\{[^{}]*\}`)
	for _, module := range modules {
		for key, value := range module.options {
			module.options[key] = reference.ReplaceAllStringFunc(value, func(text string) string {
				for _, option := range slices.Backward(strings.Fields(os.Getenv("KAFKA_OPTS"))) {
					if property, found := strings.CutPrefix(option, "-D"+text[2:len(text)-1]+"="); found {
						return property
					}
				}
				err = fmt.Errorf("the option %.80q refers to a property that no -D in KAFKA_OPTS sets", key)
				return text
			})
		}
	}
	return err
}

// options gives the options of the first module of a class, or nil.
func (e jaasEntry) options(class string) map[string]string {
	for _, module := range e.modules {
		if module.class == class {
			return module.options
		}
	}
	return nil
}

func parseJAASSetting(text string) ([]loginModule, error) {
	p := newJAASParser(text)
	module := p.module()
	if p.kind != jaasEnd {
		p.fail("the end of the setting, which holds one login module")
	}
	return []loginModule{module}, p.err
}

func parseJAASFile(text string) (map[string][]loginModule, error) {
	p, sections := newJAASParser(strings.TrimPrefix(text, "\ufeff")), map[string][]loginModule{}
	for p.kind != jaasEnd {
		name := p.text("the name of a section")
		if _, repeated := sections[name]; repeated {
			p.fail("a section whose name has not been used")
		}
		p.mark('{', "{ after the section's name")
		modules := []loginModule{}
		for p.kind != '}' && p.kind != jaasEnd {
			modules = append(modules, p.module())
		}
		p.mark('}', "} at the end of the section")
		p.mark(';', "; after the section's }")
		sections[name] = modules
	}
	return sections, p.err
}

// The kinds of token, besides the marks that stand for themselves.
const (
	jaasEnd rune = -iota - 1
	jaasText
)

// jaasParser looks one token ahead. After an error it stays at the end. Its
// errors give a position and never the input, any of which may be a password.
type jaasParser struct {
	input    string
	at, from int // where the next token starts, and where this one did
	kind     rune
	value    string
	err      error
}

func newJAASParser(input string) *jaasParser {
	p := &jaasParser{input: input}
	p.advance()
	return p
}

func (p *jaasParser) module() loginModule {
	module := loginModule{class: p.text("the class of a login module"), options: map[string]string{}}
	if !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, strings.ToLower(p.value)) {
		p.fail("required, requisite, sufficient or optional after the class")
	}
	p.advance()
	for p.kind != ';' && p.err == nil {
		key := p.text("an option, or ; at the end of the login module")
		p.mark('=', "= after the option's name; quote a value that is not one word")
		module.options[key] = p.text("the option's value")
	}
	p.advance()
	return module
}

func (p *jaasParser) text(wanted string) string {
	value := p.value
	p.mark(jaasText, wanted)
	return value
}

func (p *jaasParser) mark(kind rune, wanted string) {
	if p.kind != kind {
		p.fail(wanted)
	}
	p.advance()
}

func (p *jaasParser) fail(wanted string) {
	if before := p.input[:p.from]; p.err == nil {
		p.err = fmt.Errorf("line %d, column %d: expected %s", strings.Count(before, "\n")+1, len(before)-strings.LastIndexByte(before, '\n'), wanted)
	}
	p.at, p.kind, p.value = len(p.input), jaasEnd, ""
}

func (p *jaasParser) advance() {
	p.skipBlanks()
	rest := p.input[p.at:]
	p.from, p.value = p.at, ""
	isWord := func(c rune) bool {
		return c >= utf8.RuneSelf || unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune("._-$*", c)
	}
	switch word := rest[:len(rest)-len(strings.TrimLeftFunc(rest, isWord))]; {
	case rest == "":
		p.kind = jaasEnd
	case word != "":
		p.kind, p.value, p.at = jaasText, word, p.at+len(word)
	case rest[0] == '"' || rest[0] == '\'':
		p.quoted(rest)
	default:
		p.kind, p.at = rune(rest[0]), p.at+1
	}
}

// skipBlanks also skips comments. To Java's tokenizer a lone slash starts one too.
func (p *jaasParser) skipBlanks() {
	rest := p.input[p.at:]
	for {
		switch rest = strings.TrimLeftFunc(rest, func(c rune) bool { return c <= ' ' }); {
		case strings.HasPrefix(rest, "/*"):
			_, rest, _ = strings.Cut(rest[2:], "*/")
		case strings.HasPrefix(rest, "/"):
			_, rest, _ = strings.Cut(rest, "\n")
		default:
			p.at = len(p.input) - len(rest)
			return
		}
	}
}

// QuoteJAAS spells any text as a name or a value in a JAAS entry.
func QuoteJAAS(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace(text) + `"`
}

// quoted reads a string with the escapes of Java's tokenizer.
func (p *jaasParser) quoted(rest string) {
	var value []byte
	for i := 1; i < len(rest) && rest[i] != '\n'; i++ {
		switch c := rest[i]; {
		case c == rest[0]:
			p.kind, p.value, p.at = jaasText, string(value), p.at+i+1
			return
		case c != '\\' || i+1 == len(rest):
			value = append(value, c)
		case rest[i+1] >= '0' && rest[i+1] <= '7':
			code := rune(0)
			for digits := 0; digits < 3 && code < 0o40 && i+1 < len(rest) && rest[i+1] >= '0' && rest[i+1] <= '7'; digits++ {
				i++
				code = code*8 + rune(rest[i]-'0')
			}
			value = utf8.AppendRune(value, code)
		default:
			i++
			if c = rest[i]; strings.IndexByte("abfnrtv", c) >= 0 {
				c = "\a\b\f\n\r\t\v"[strings.IndexByte("abfnrtv", c)]
			}
			value = append(value, c)
		}
	}
	p.fail("a closing quote on the same line")
}
