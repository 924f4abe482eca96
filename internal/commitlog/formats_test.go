package commitlog

import (
	"bytes"
	"encoding/hex"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestGoldenFiles(t *testing.T) {
	r := newRig(t, smallSegments())
	r.fill(4)
	check(t, r.BeginEpoch(2))
	r.fill(2)
	check(t, r.Close())

	var names []string
	for _, path := range r.files("") {
		names = append(names, strings.TrimPrefix(filepath.Base(path), "0000000000000000000"))
	}
	equal(t, "the listing", strings.Join(names, " "),
		"0.index 0.log 0.summary 0.timeindex 3.index 3.log 3.snapshot 3.summary 3.timeindex 6.snapshot leader-epoch-checkpoint partition.metadata")
	equal(t, epochsName, string(r.content(r.dir+"/"+epochsName)), "0\n2\n0 0\n2 4\n")
	equal(t, metadataName, string(r.content(r.dir+"/"+metadataName)), "version: 0\ntopic_id: AQIDAAAAAAAAAAAAAAAAAA")

	crc := func(content []byte) string {
		sum := crc32.New(castagnoli())
		sum.Write(content)
		return hex.EncodeToString(sum.Sum(nil))
	}
	offsets, times, summary := r.content(r.path(3, indexSuffix)), r.content(r.path(3, timeIndexSuffix)), r.content(r.path(3, summarySuffix))
	for want, got := range map[string][]byte{
		"00000001 000000aa  00000002 00000154":                 offsets,
		"0000000000000028 00000001  0000000000000032 00000002": times,
		"00000000 0000000000000003 0000000000000006 00000000000001fe 000000000000001e 0000000000000032 0000000000000005 00000002" +
			"00000010" + crc(offsets) + "00000018" + crc(times) + crc(summary[:72]): summary,
	} {
		equal(t, "the file", hex.EncodeToString(got), strings.ReplaceAll(want, " ", ""))
	}
}

func FuzzParseEpochs(f *testing.F) {
	for _, seed := range []string{"0\n0\n", "0\n2\n0 0\n3 17\n", "0\n2\n3 0\n1 17\n", "0\n1\n-1 0\n", "0\n1\n0 0"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		parsed, ok := parseEpochs(content)
		var rebuilt epochs
		for _, entry := range parsed {
			rebuilt = rebuilt.with(entry.epoch, entry.start)
		}
		if again, _ := parseEpochs(rebuilt.encode()); ok && !slices.Equal(again, parsed) {
			t.Fatalf("%v came back as %v", parsed, again)
		}
	})
}

func FuzzParseSummary(f *testing.F) {
	f.Add(summary{base: 3, next: 6, size: 510}.encode())
	f.Fuzz(func(t *testing.T, content []byte) {
		if parsed, ok := parseSummary(content); ok && !bytes.Equal(parsed.encode(), content) {
			t.Fatalf("%x came back as %x", content, parsed.encode())
		}
	})
}

func FuzzParseNames(f *testing.F) {
	f.Add("00000000000000000017.log")
	f.Add("99999999999999999999.log")
	f.Add(metadataPrefix + testTopicID().String() + "\n")
	f.Fuzz(func(t *testing.T, text string) {
		if offset, suffix, ok := parseName(text); ok {
			equal(t, "the name", (&Log{}).path(offset, "")+suffix, text)
		}
		if id := parseTopicID([]byte(text)); !id.IsZero() {
			equal(t, "the id", parseTopicID([]byte(metadataPrefix+id.String())), id)
		}
	})
}
