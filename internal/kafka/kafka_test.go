package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestCoordinatorPartitionFollowsJavasHash(t *testing.T) {
	for key, want := range map[string]int32{
		"order-service":      26,
		"grüße":              23,
		"🌊":                  34,
		"polygenelubricants": 0, // hashes to the least int32
		"":                   0,
	} {
		if got := CoordinatorPartition(key, 50); got != want {
			t.Errorf("%q is on partition %d, want %d", key, got, want)
		}
	}
}

func TestTopicNames(t *testing.T) {
	for name, legal := range map[string]bool{
		"a.B_c-9": true, "...": true, strings.Repeat("x", 249): true,
		"": false, ".": false, "..": false, "a b": false, "a/b": false, "é": false, strings.Repeat("x", 250): false,
	} {
		if err := CheckTopicName(name); (err == nil) != legal || !legal && !errors.Is(err, InvalidTopic) {
			t.Errorf("CheckTopicName(%q) = %v", name, err)
		}
	}
}

func TestUUIDTextRoundTripsAndNeverStartsWithADash(t *testing.T) {
	for fill := range 256 {
		id, err := NewUUID(bytes.NewReader(bytes.Repeat([]byte{byte(fill)}, 16)))
		if err != nil || id.IsZero() || id.String()[0] == '-' {
			t.Fatalf("NewUUID = %v, %v", id, err)
		}
		if parsed, err := ParseUUID(id.String()); err != nil || parsed != id {
			t.Fatalf("ParseUUID(%v) = %v, %v", id, parsed, err)
		}
	}
	if _, err := ParseUUID("short"); err == nil {
		t.Error("a short id was accepted")
	}
}

func TestErrorsKeepTheirCodeAndABoundedMessage(t *testing.T) {
	err := fmt.Errorf("append: %w", InvalidRecord.Errorf("x%s", strings.Repeat("é", 40000)))
	if CodeOf(err) != InvalidRecord {
		t.Errorf("code = %v", CodeOf(err))
	}
	if message := *WireMessage(err); len(message) > maxMessageBytes+3 || !utf8.ValidString(message) {
		t.Errorf("message has %d bytes, valid: %v", len(message), utf8.ValidString(message))
	}
	if CodeOf(nil) != None || CodeOf(errors.New("other")) != UnknownServerError || WireMessage(NotController) != nil {
		t.Error("nil, uncoded and bare errors are mapped wrongly")
	}
	if back := ErrorFromWire(WireCode(err), WireMessage(err)); !errors.Is(back, InvalidRecord) {
		t.Errorf("ErrorFromWire = %v", back)
	}
}
