package vfs

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

// measuredReader notes the size of each read.
type measuredReader struct {
	io.ReaderAt
	reads []int
}

func (r *measuredReader) ReadAt(into []byte, at int64) (int, error) {
	r.reads = append(r.reads, len(into))
	return r.ReaderAt.ReadAt(into, at)
}

func TestAWindowReadsOnlyWhenItLacksTheBytes(t *testing.T) {
	file := &measuredReader{ReaderAt: strings.NewReader("0123456789 and beyond")}
	window := NewWindow(file, 10, make([]byte, 4))
	for _, step := range []struct {
		why   string
		at    int64
		need  int
		want  string
		reads []int
	}{
		{"the first read", 0, 1, "0123", []int{4}},
		{"held", 2, 2, "23", nil},
		{"partly held", 3, 2, "3456", []int{4}},
		{"backwards", 2, 1, "2345", []int{4}},
		{"more than the buffer", 1, 7, "1234567", []int{7}},
		{"the usual size again", 0, 1, "0123", []int{4}},
		{"up to the size", 8, 1, "89", []int{2}},
	} {
		file.reads = nil
		if got, err := window.BytesAt(step.at, step.need); err != nil || string(got) != step.want || !slices.Equal(file.reads, step.reads) {
			t.Errorf("%s: got %q and %v by reads of %v, want %q by %v", step.why, got, err, file.reads, step.want, step.reads)
		}
	}
}

func TestAWindowKeepsNothingOfAFailedRead(t *testing.T) {
	window := NewWindow(strings.NewReader("01"), 10, make([]byte, 4))
	for range 2 {
		if got, err := window.BytesAt(0, 3); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("a file that has shrunk gave %q and %v", got, err)
		}
	}
}
