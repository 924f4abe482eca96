package admin

import (
	"fmt"
	"io"
	"os"

	"github.com/tidemark-broker/tidemark/internal/config"
)

// ReadFile is for the small files that options name. Its limit stops a wrong path from filling memory.
func ReadFile(path string) ([]byte, error) {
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
