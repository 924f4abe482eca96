package devcluster

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// populate gives each list of a request one item, and each name and partition a value.
func populate(v reflect.Value, name string) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct && name != "UnknownTags":
		for info, field := range v.Fields() {
			populate(field, info.Name)
		}
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		populate(v.Index(0), name)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populate(v.Elem(), name)
	case kind == reflect.String:
		v.SetString("named")
	case kind == reflect.Int32 && strings.HasPrefix(name, "Partition"):
		v.SetInt(7)
	}
}

func TestARefusalCarriesItsErrorInEveryVersion(t *testing.T) {
	for _, key := range failable() {
		for version := range key.Request().MaxVersion() + 1 {
			if key == kmsg.Metadata {
				continue // it starts from the true answer
			}
			full, request := key.Request(), key.Request()
			populate(reflect.ValueOf(full).Elem(), "")
			full.SetVersion(version)
			request.SetVersion(version)
			must(t, request.ReadFrom(full.AppendTo(nil)))
			received := request.ResponseKind()
			must(t, received.ReadFrom(refuse(request, kafka.RequestTimedOut).AppendTo(nil)))

			encoded, err := json.Marshal(received)
			must(t, err)
			text := string(encoded)
			if !strings.Contains(text, `"ErrorCode":7`) || strings.Contains(text, `"Partition":0`) ||
				strings.Contains(text, `"Topic":""`) && !strings.Contains(text, `"TopicID"`) {
				t.Errorf("%s v%d is answered with %s", key.Name(), version, text)
			}
		}
	}
}
