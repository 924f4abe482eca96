package auth

import (
	"encoding/asn1"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// nameAttribute is one type and value of a distinguished name, with the value as encoded.
type nameAttribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// nameAttributeSET is read as an ASN.1 set, by its suffix.
type nameAttributeSET []nameAttribute

// distinguishedName spells a certificate's subject as Java does under RFC 2253.
// Rules and ACLs are written against that text, and Go's differs in order and keywords.
func distinguishedName(der []byte) string {
	var sets []nameAttributeSET
	if _, err := asn1.Unmarshal(der, &sets); err != nil {
		return "#" + hex.EncodeToString(der)
	}
	var parts []string
	for _, set := range slices.Backward(sets) {
		var attributes []string
		for _, attribute := range set {
			attributes = append(attributes, attribute.String())
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ",")
}

func (a nameAttribute) String() string {
	keyword, known := map[string]string{
		"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
		"0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID",
	}[a.Type.String()]
	if !known {
		keyword = a.Type.String()
	}
	var value string
	if _, err := asn1.Unmarshal(a.Value.FullBytes, &value); err != nil || !known {
		return keyword + "=#" + hex.EncodeToString(a.Value.FullBytes)
	}
	first, end := len(value)-len(strings.TrimLeft(value, " \r")), len(strings.TrimRight(value, " \r"))
	text := []byte(keyword + "=")
	for i, c := range []byte(value) {
		switch {
		case c == 0:
			text = append(text, `\00`...)
		case i < first || i >= end || strings.IndexByte(`,=+<>#;"\`, c) >= 0:
			text = append(text, '\\', c)
		default:
			text = append(text, c)
		}
	}
	return string(text)
}

// principalRule is DEFAULT, which has no pattern, or RULE:pattern/replacement/[LU].
type principalRule struct {
	pattern, whole *regexp.Regexp
	template       string
	convert        func(string) string
}

// principalRules are the value of ssl.principal.mapping.rules. The first that matches counts.
type principalRules []principalRule

func parsePrincipalRules(text string) (rules principalRules, err error) {
	for {
		if text = strings.TrimLeftFunc(text, func(c rune) bool { return c == ',' || unicode.IsSpace(c) }); text == "" {
			return rules, nil
		}
		var rule principalRule
		if rest, found := strings.CutPrefix(text, "RULE:"); found {
			if rule, text, err = parsePrincipalRule(rest); err != nil {
				return nil, fmt.Errorf("rule %d: %w", len(rules)+1, err)
			}
		} else {
			var word string
			if word, text, _ = strings.Cut(text, ","); strings.TrimSpace(word) != "DEFAULT" {
				return nil, fmt.Errorf("rule %d: write DEFAULT, or RULE:pattern/replacement/ with an optional L or U", len(rules)+1)
			}
		}
		rules = append(rules, rule)
	}
}

func parsePrincipalRule(text string) (rule principalRule, rest string, err error) {
	pattern, text, closed := cutAtSlash(text)
	replacement, text, closedToo := cutAtSlash(text)
	if !closed || !closedToo {
		return rule, "", errors.New("end both the pattern and the replacement with a slash")
	}
	if strings.Contains(pattern, "&&") {
		return rule, "", errors.New("&& in a pattern is not supported")
	}
	if rule.pattern, err = regexp.Compile(pattern); err == nil {
		rule.whole, err = regexp.Compile("^(?:" + pattern + ")$")
	}
	if err != nil {
		return rule, "", fmt.Errorf("%w; patterns are in RE2's syntax, without look-around or back-references", err)
	}
	flags, rest, _ := strings.Cut(text, ",")
	rule.template, rule.convert = replacementTemplate(replacement, rule.pattern.NumSubexp()), strings.Clone
	if strings.HasPrefix(flags, "L") {
		rule.convert = strings.ToLower
	} else if strings.HasPrefix(flags, "U") {
		rule.convert = strings.ToUpper
	}
	return rule, rest, nil
}

// cutAtSlash cuts at the first slash that no backslash escapes.
func cutAtSlash(text string) (before, after string, found bool) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '/':
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

// replacementTemplate turns Java's replacement into Go's. In Java "$1x" is a
// group and a letter, and a reference takes only the digits that name a group.
func replacementTemplate(replacement string, groups int) string {
	var template strings.Builder
	for i := 0; i < len(replacement); i++ {
		c, rest := replacement[i], replacement[i+1:]
		switch {
		case c == '\\' && rest != "":
			template.WriteString(strings.ReplaceAll(rest[:1], "$", "$$"))
			i++
		case c != '$' || strings.HasPrefix(rest, "{"):
			template.WriteByte(c)
		default:
			group, digits := 0, 0
			for digits < len(rest) && rest[digits] >= '0' && rest[digits] <= '9' && group*10+int(rest[digits]-'0') <= groups {
				group, digits = group*10+int(rest[digits]-'0'), digits+1
			}
			if i += digits; digits == 0 {
				template.WriteString("$$")
			} else {
				fmt.Fprintf(&template, "${%d}", group)
			}
		}
	}
	return template.String()
}

func (rules principalRules) apply(subject string) (user string, err error) {
	for _, rule := range rules {
		switch {
		case rule.pattern == nil:
			return subject, nil
		case rule.whole.MatchString(subject):
			return rule.convert(rule.pattern.ReplaceAllString(subject, rule.template)), nil
		}
	}
	return "", errors.New("none of ssl.principal.mapping.rules matches the certificate's subject")
}
