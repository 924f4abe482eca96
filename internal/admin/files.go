package admin

import (
	"fmt"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// ReadFile is for the small files that options name.
func ReadFile(path string) ([]byte, error) { return vfs.ReadLimited(path, 16<<20) }

// ReadProperties reads the file of --command-config.
func ReadProperties(path string) (map[string]string, error) {
	content, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	properties, err := config.ParseProperties(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return properties, nil
}
