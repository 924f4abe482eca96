package standin

import (
	"maps"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/admin"
	"github.com/tidemark-broker/tidemark/internal/config"
)

// properties reads the file that one option names, and puts the key=value pairs of another on top.
func (c *call) properties(fileOption, pairOption string) (map[string]string, error) {
	properties := map[string]string{}
	if c.has(fileOption) {
		var err error
		if properties, err = admin.ReadProperties(c.value(fileOption)); err != nil {
			return nil, err
		}
	}
	maps.Copy(properties, c.pairs(pairOption))
	return properties, nil
}

// knobs hands out the properties of a reader or a formatter, and knows which nobody asked for.
type knobs map[string]string

func (k knobs) text(key, fallback string) string {
	value, given := k[key]
	if delete(k, key); given {
		return value
	}
	return fallback
}

func (k knobs) isOn(key string) bool {
	return strings.EqualFold(strings.TrimSpace(k.text(key, "")), "true")
}

func (k knobs) warnOfUnused(c *call) {
	if len(k) > 0 {
		c.warnf("WARN these properties have no effect: %s", config.ListKeys(k))
	}
}
