package rawclient

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOnlyAnExactResponseDecodes(t *testing.T) {
	tests := []struct {
		name  string
		frame []byte
		valid bool
	}{
		{"exact", []byte{0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0, 0}, true},
		{"another correlation id", []byte{0, 0, 0, 8, 0, 0, 0, 0, 0, 0, 0, 0}, false},
		{"a spare byte", []byte{0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0}, false},
		{"a missing byte", []byte{0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0}, false},
		{"a null array", []byte{0, 0, 0, 7, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff}, false},
	}
	for _, test := range tests {
		err := decode(test.frame, 7, kmsg.NewPtrMetadataResponse())
		if (err == nil) != test.valid {
			t.Errorf("%s: error is %v, want valid=%t", test.name, err, test.valid)
		}
	}
}
