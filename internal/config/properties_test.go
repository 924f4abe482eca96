package config

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestParseProperties(t *testing.T) {
	for _, test := range []struct {
		name, file string
		want       []property
	}{
		{"separators", "a=1\nb:2\nc 3\nd\t = : 4\ne\nf=", []property{{"a", "1", 1}, {"b", "2", 2}, {"c", "3", 3}, {"d", ": 4", 4}, {"e", "", 5}, {"f", "", 6}}},
		{"line endings", "a=1\rb=2\r\n\nc=3", []property{{"a", "1", 1}, {"b", "2", 2}, {"c", "3", 4}}},
		{"comments", " # a=1\n!b=2\nc=3 # kept", []property{{"c", "3 # kept", 3}}},
		{"a comment does not continue", "# a \\\nb=2", []property{{"b", "2", 2}}},
		{"continued", "a=1,\\\r\n   2,\\  \r\n\t#3\r\nb=4", []property{{"a", "1,2,#3", 1}, {"b", "4", 4}}},
		{"continued key", "a\\\n b=1", []property{{"ab", "1", 1}}},
		{"continued into a blank line", "a=1\\\n\nb=2\\", []property{{"a", "1", 1}, {"b", "2", 3}}},
		{"escaped backslash", "a=1\\\\\nb=2", []property{{"a", `1\`, 1}, {"b", "2", 2}}},
		{"escapes", `a\=\ b=\t\u00e9\uD83D\uDE00\q\:`, []property{{"a= b", "\té😀q:", 1}}},
		{"no substitution", "a=${b}", []property{{"a", "${b}", 1}}},
		{"files joined with their marks", "\uFEFFa=1\n\uFEFF# b\n", []property{{"a", "1", 1}}},
		{"no-break spaces", "\u00a0a\u00a0=\u00a01\u00a0", []property{{"a", "1", 1}}},
		{"Latin-1 beside UTF-8", "a=\xe9\nb=é", []property{{"a", "é", 1}, {"b", "é", 2}}},
	} {
		got, err := parseProperties([]byte(test.file))
		if diff := cmp.Diff(test.want, got, cmp.AllowUnexported(property{})); err != nil || diff != "" {
			t.Errorf("%s: error %v, diff:\n%s", test.name, err, diff)
		}
	}
}

func TestUnreadableFiles(t *testing.T) {
	for file, want := range map[string]string{
		"a=1\nlog.dirs=C:\\users": `line 2: \u needs four hex digits`,
		`a=\u12`:                  `line 1: \u needs four hex digits`,
		`a=\u`:                    `line 1: \u needs four hex digits`,
		inUTF16("node.id=1", binary.LittleEndian):        "save it as UTF-8",
		"\xff\xfe\x00\x00a\x00\x00\x00":                  "save it as UTF-8",
		inUTF16("\uFEFFnode.id=1", binary.BigEndian)[:9]: "save it as UTF-8",
	} {
		if _, err := Load([]byte(file), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func inUTF16(s string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestAnyTextSurvivesEscaping(t *testing.T) {
	escape := func(s string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(s)) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	}
	rapid.Check(t, func(t *rapid.T) {
		want := property{rapid.String().Draw(t, "key"), rapid.String().Draw(t, "value"), 1}
		line := escape(want.key) + "=" + escape(want.value)
		// A line may be continued anywhere but straight after a backslash.
		if cut := rapid.IntRange(1, len(line)).Draw(t, "cut"); line[cut-1] != '\\' {
			line = line[:cut] + "\\\r\n  " + line[cut:]
		}
		if got, err := parseProperties([]byte(line)); err != nil || len(got) != 1 || got[0] != want {
			t.Fatalf("%q gave %#v, %v", line, got, err)
		}
	})
}

func FuzzLoad(f *testing.F) {
	f.Add([]byte(kraftFile), "listeners=plaintext://[::1]:0")
	f.Add([]byte("\xff\xfea\x00=\x001\x00"), "log.retention.hours=-1")
	f.Add([]byte("listener.name.a.ssl.key.password : \\u00e9\\\r\n x"), "log.cleaner.min.cleanable.ratio=1e-4d")
	f.Fuzz(func(t *testing.T, file []byte, override string) {
		var messages []string
		if n, err := Load(file, []string{override}); err != nil {
			messages = []string{err.Error()}
		} else {
			messages = slices.Concat(n.Warnings, n.Notices)
			if len(n.Listeners) == 0 || len(n.Advertised) != len(n.Listeners) || len(n.LogDirs) == 0 ||
				n.BrokerHeartbeatInterval <= 0 || n.ResolveTopic(Layers{}).SegmentMs <= 0 ||
				len(n.DescribeBroker(Layers{})) == 0 {
				t.Errorf("unusable node: %+v", n)
			}
		}
		for _, message := range messages {
			if strings.ContainsAny(message, "\r\n") {
				t.Errorf("more than one line: %q", message)
			}
		}
	})
}
