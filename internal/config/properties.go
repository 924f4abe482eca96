package config

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// property is one key and its value, with the line on which it starts.
type property struct {
	key, value string
	line       int // 0 for an override
}

// parseProperties reads a .properties file by Java's rules, in file order. It
// is more forgiving about what an editor does not show: a byte order mark,
// Unicode spaces, and blanks after the backslash that continues a line.
func parseProperties(file []byte) ([]property, error) {
	content, err := decodeText(file)
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content), "\n")

	var properties []property
	for next := 0; next < len(lines); {
		start := next + 1
		if first := trimBlanks(lines[next]); first == "" || first[0] == '#' || first[0] == '!' {
			next++
			continue
		}
		var logical strings.Builder
		for continued := true; continued && next < len(lines); next++ {
			var part string
			part, continued = cutContinuation(trimBlanks(lines[next]))
			logical.WriteString(part)
		}
		if logical.Len() == 0 {
			continue
		}
		key, value := splitProperty(logical.String())
		key, keyOK := unescape(key)
		value, valueOK := unescape(value)
		if !keyOK || !valueOK {
			return nil, fmt.Errorf(`line %d: \u needs four hex digits; write a backslash as \\, or use / in a path`, start)
		}
		properties = append(properties, property{key: key, value: value, line: start})
	}
	return properties, nil
}

// decodeText takes UTF-8, UTF-16 with a byte order mark, or else Latin-1, which
// is how Java reads these files.
func decodeText(file []byte) (string, error) {
	var content string
	switch {
	case bytes.HasPrefix(file, []byte{0xFF, 0xFE}) && len(file)%2 == 0:
		content = decodeUTF16(file, binary.LittleEndian)
	case bytes.HasPrefix(file, []byte{0xFE, 0xFF}) && len(file)%2 == 0:
		content = decodeUTF16(file, binary.BigEndian)
	case utf8.Valid(file):
		content = string(file)
	default:
		content = decodeMixed(file)
	}
	if strings.ContainsRune(content, 0) {
		return "", errors.New("the file holds zero bytes, so it is binary or in a wide encoding; save it as UTF-8")
	}
	return content, nil
}

func decodeUTF16(file []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(file)/2)
	for i := range units {
		units[i] = order.Uint16(file[2*i:])
	}
	return string(utf16.Decode(units))
}

// decodeMixed reads as Latin-1 only the bytes that are not UTF-8, so that one
// such byte in a comment does not change a path elsewhere.
func decodeMixed(file []byte) string {
	var content strings.Builder
	for len(file) > 0 {
		r, size := utf8.DecodeRune(file)
		if size == 1 {
			r = rune(file[0])
		}
		content.WriteRune(r)
		file = file[size:]
	}
	return content.String()
}

func isBlank(r rune) bool {
	const byteOrderMark, zeroWidthSpace = '\uFEFF', '\u200B'
	return r <= ' ' || unicode.IsSpace(r) || r == byteOrderMark || r == zeroWidthSpace
}

func trimBlanks(s string) string { return strings.TrimFunc(s, isBlank) }

// cutContinuation removes a final backslash that is not itself escaped.
func cutContinuation(line string) (rest string, continued bool) {
	if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
		return line[:len(line)-1], true
	}
	return line, false
}

// splitProperty cuts a line at its first unescaped '=', ':' or blank.
func splitProperty(line string) (key, value string) {
	escaped := false
	for i, r := range line {
		if !escaped && (r == '=' || r == ':' || isBlank(r)) {
			value = strings.TrimLeftFunc(line[i:], isBlank)
			if value != "" && (value[0] == '=' || value[0] == ':') {
				value = strings.TrimLeftFunc(value[1:], isBlank)
			}
			return line[:i], value
		}
		escaped = !escaped && r == '\\'
	}
	return line, ""
}

// unescape resolves backslashes. It fails only on a malformed \uXXXX.
func unescape(s string) (string, bool) {
	if !strings.Contains(s, `\`) {
		return s, true
	}
	// Two \u escapes may be the halves of one character, so collect UTF-16 units.
	var units []uint16
	for rest := []rune(s); len(rest) > 0; rest = rest[1:] {
		r := rest[0]
		if r == '\\' && len(rest) > 1 {
			rest = rest[1:]
			r = rest[0]
			if r == 'u' {
				unit, err := strconv.ParseUint(string(rest[1:min(5, len(rest))]), 16, 16)
				if err != nil || len(rest) < 5 {
					return "", false
				}
				units, rest = append(units, uint16(unit)), rest[4:]
				continue
			}
			if i := strings.IndexRune("tnrf", r); i >= 0 {
				r = rune("\t\n\r\f"[i])
			}
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), true
}
