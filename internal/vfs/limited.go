package vfs

import (
	"fmt"
	"io"
	"os"
)

// ReadLimited reads a real file that a user names. The limit, in whole MiB, stops a wrong path from filling memory.
func ReadLimited(path string, limitBytes int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, int64(limitBytes)+1))
	if len(content) > limitBytes {
		return nil, fmt.Errorf("%s is over %d MiB", path, limitBytes>>20)
	}
	return content, err
}
