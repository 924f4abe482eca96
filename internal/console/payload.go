package console

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tidemark-broker/tidemark/internal/inspect"
	"github.com/tidemark-broker/tidemark/internal/record"
)

// What is shown of one record, at most.
const (
	maxTextBytes   = 16 << 10
	maxBinaryBytes = 1 << 10
	maxHeaderBytes = 256
	maxHeaders     = 32
)

type recordView struct {
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Timestamp int64    `json:"timestamp"`
	Key       payload  `json:"key"`
	Value     payload  `json:"value"`
	Headers   []header `json:"headers"`
	// MoreHeaders counts those left out.
	MoreHeaders int `json:"moreHeaders,omitempty"`
	// Marker is the kind of a control record.
	Marker string `json:"marker,omitempty"`
	// Transaction is committed, aborted or undecided, for a record that is part of one.
	Transaction string `json:"transaction,omitempty"`
}

type header struct {
	Key   payload `json:"key"`
	Value payload `json:"value"`
}

// payload is bytes as a person can read them.
type payload struct {
	// Kind is null, text, json, binary (Text is hex) or decoded (Text is JSON, and stands for the key too).
	Kind  string `json:"kind"`
	Text  string `json:"text"`
	Bytes int    `json:"bytes"`
	Cut   bool   `json:"cut,omitempty"`
}

func (r *recordView) shownBytes() int {
	size := len(r.Key.Text) + len(r.Value.Text)
	for _, h := range r.Headers {
		size += len(h.Key.Text) + len(h.Value.Text)
	}
	return size
}

func showRecord(topic string, control bool, r record.Record, headers record.Headers) recordView {
	view := recordView{Offset: r.Offset, Timestamp: r.Timestamp, Key: show(r.Key, maxTextBytes), Value: show(r.Value, maxTextBytes), Headers: []header{}}
	if control {
		view.Marker = string(inspect.ControlType(r.Key))
	} else if fields, understood := inspect.DecodeInternal(topic, r); understood {
		text := appendDecoded(nil, fields)
		view.Value = payload{Kind: "decoded", Text: string(text[:min(len(text), maxTextBytes)]), Bytes: len(r.Value), Cut: len(text) > maxTextBytes}
	}
	for key, value := range headers.All() {
		if len(view.Headers) < maxHeaders {
			view.Headers = append(view.Headers, header{show(key, maxHeaderBytes), show(value, maxHeaderBytes)})
		} else {
			view.MoreHeaders++
		}
	}
	return view
}

func show(data []byte, limit int) payload {
	if data == nil {
		return payload{Kind: "null"}
	}
	end := min(len(data), limit)
	for back := 1; back < utf8.UTFMax && end < len(data) && !utf8.RuneStart(data[end]); back++ {
		end--
	}
	kind, head := "text", data[:end]
	if !utf8.Valid(head) || bytes.ContainsFunc(head, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }) {
		head = head[:min(end, maxBinaryBytes)]
		return payload{Kind: "binary", Text: hex.EncodeToString(head), Bytes: len(data), Cut: len(head) < len(data)}
	}
	if start := bytes.TrimSpace(head); len(start) > 0 && (start[0] == '{' || start[0] == '[') && json.Valid(data) {
		kind = "json"
	}
	return payload{Kind: kind, Text: string(head), Bytes: len(data), Cut: end < len(data)}
}

// appendDecoded writes one of inspect's values as JSON, until there is more than can be shown.
func appendDecoded(out []byte, value any) []byte {
	switch value := value.(type) {
	case inspect.Fields:
		out = append(out, '{')
		for _, field := range value {
			out = append(appendDecoded(fmt.Appendf(out, "%q:", field.Name), field.Value), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	case inspect.List:
		out = append(out, '[')
		for item := range value {
			if out = append(appendDecoded(out, item), ','); len(out) > maxTextBytes {
				break
			}
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case inspect.Bytes:
		if value != nil {
			return appendDecoded(out, show(value, maxTextBytes).Text)
		}
		return append(out, "null"...)
	case inspect.Millis:
		if value >= 0 {
			return appendDecoded(out, time.UnixMilli(int64(value)).UTC().Format(time.RFC3339Nano))
		}
		return append(out, "null"...)
	}
	buffer := bytes.NewBuffer(out)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false) // the page shows this as text
	_ = encoder.Encode(value)    // strings, numbers and booleans always encode
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}
