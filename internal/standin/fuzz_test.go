package standin

import (
	"regexp"
	"strings"
	"testing"
)

// What a user types is refused, or read without making anything up.
func FuzzTypedText(f *testing.F) {
	f.Add("--bootstrap-server=a:1 --reset-offsets --topic t --by-duration PT1H word")
	f.Add("a=[b,c],d=e")
	f.Add("P1DT2H3M4.5S")
	f.Add("h:1,i:2\tkey\tvalue")
	tools := []*Tool{topicsTool(), producerTool(), consumerTool(), groupsTool(), configsTool()}
	lines := lineReader{
		hasKey: true, hasHeaders: true, keyEnd: "\t", headersEnd: "\t", headerKeyEnd: ":", headerSeparator: regexp.MustCompile(","),
	}
	f.Fuzz(func(t *testing.T, text string) {
		pieces := splitOutsideBrackets(text)
		for _, tool := range tools {
			parsed, _ := tool.parse(strings.Split(text, " "))
			pieces = append(pieces, parsed.words...)
			for _, o := range parsed.options {
				pieces = append(pieces, o.value)
			}
		}
		if record, _ := lines.parse(text); record != nil {
			pieces = append(pieces, string(record.Key), string(record.Value))
		}
		for _, piece := range pieces {
			if !strings.Contains(text, piece) {
				t.Errorf("read %q", piece)
			}
		}
		if duration, _ := parseISODuration(text); duration < 0 {
			t.Errorf("read the duration %v", duration)
		}
	})
}
