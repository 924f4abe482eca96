package standin

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/admin"
	"github.com/tidemark-broker/tidemark/internal/config"
)

func connectionFlags(more ...flag) []flag {
	return append([]flag{
		{"bootstrap-server", "HOST:PORT", "the brokers to connect to, separated by commas"},
		{"command-config", "FILE", "client properties, such as those for TLS and SASL"},
	}, more...)
}

// properties reads the file that one option names, and puts the key=value pairs of another on top.
func (c *call) properties(fileOption, pairOption string) (map[string]string, error) {
	properties := map[string]string{}
	if c.has(fileOption) {
		file, err := readFile(c.value(fileOption))
		if err != nil {
			return nil, err
		}
		if properties, err = config.ParseProperties(file); err != nil {
			return nil, err
		}
	}
	maps.Copy(properties, c.pairs(pairOption))
	return properties, nil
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

// readFile is for the small files that options name. Its limit stops a wrong path from filling memory.
func readFile(path string) ([]byte, error) {
	const limit = 16 << 20
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	if len(content) > limit {
		return nil, fmt.Errorf("%s is over %d MiB; is it the right file?", path, limit>>20)
	}
	return content, err
}
