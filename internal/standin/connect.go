package standin

import (
	"context"
	"maps"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

func connectionFlags(more ...flag) []flag {
	return append([]flag{
		brokersFlag("bootstrap-server"),
		clientFileFlag("command-config"),
	}, more...)
}

func brokersFlag(names string) flag {
	return flag{names, "HOST:PORT", "the brokers to connect to, separated by commas"}
}

func clientFileFlag(names string) flag {
	return flag{names, "FILE", "client properties, such as those for TLS and SASL"}
}

// connect lets the overrides, which stand for flags, win over the client's properties.
func (c *call) connect(ctx context.Context, overrides map[string]string) (*admin.Client, error) {
	properties, err := c.properties("command-config", "command-property")
	if err != nil {
		return nil, err
	}
	maps.Copy(properties, overrides)
	options := admin.Options{Properties: properties, Warn: func(message string) { c.warnf("WARN %s", message) }}
	if c.has("bootstrap-server") {
		options.Seeds = strings.Split(c.value("bootstrap-server"), ",")
	}
	return admin.Connect(ctx, options)
}
