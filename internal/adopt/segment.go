package adopt

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/tidemark-broker/tidemark/internal/record"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

const (
	windowBytes = 32 << 10
	// maxBatchBytes is twice the largest batch of a metadata log. No other is read whole, but for markers.
	maxBatchBytes = 16 << 20
)

// errUnsound means that no whole batch starts at a position.
var errUnsound = errors.New("no sound batch starts there")

// batchFile is a segment or a snapshot, open for reading.
type batchFile struct {
	vfs.File
	path   string
	size   int64
	window vfs.Window
}

func openBatchFile(disk vfs.FS, path string) (*batchFile, error) {
	file, err := disk.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &batchFile{File: file, path: path, size: size, window: vfs.NewWindow(file, size, make([]byte, min(size, windowBytes)))}, nil
}

// bytesAt returns n bytes, which are valid until the next call.
func (f *batchFile) bytesAt(at int64, n int) ([]byte, error) {
	if int64(n) > f.size-at {
		return nil, errUnsound
	}
	data, err := f.window.BytesAt(at, n)
	if err != nil {
		return nil, fmt.Errorf("read %q at byte %d: %w", f.path, at, err)
	}
	return data[:n], nil
}

// headerAt returns the header of a batch that ends within the file.
func (f *batchFile) headerAt(at int64) (record.Batch, error) {
	data, err := f.bytesAt(at, record.HeaderSize)
	if err != nil {
		return nil, err
	}
	header := record.Batch(data)
	if header.Magic() != 2 || header.CheckHeader() != nil || int64(header.Size()) > f.size-at {
		return nil, errUnsound
	}
	return header, nil
}

// batchAt returns a whole batch that matches its CRC.
func (f *batchFile) batchAt(at int64) (record.Batch, error) {
	header, err := f.headerAt(at)
	if err != nil {
		return nil, err
	}
	if header.Size() > maxBatchBytes {
		return nil, errUnsound
	}
	data, err := f.bytesAt(at, header.Size())
	if err == nil && record.Batch(data).CheckCRC() != nil {
		err = errUnsound
	}
	return data, err
}

// hasBatchAfter reports whether any sound batch starts beyond a position.
func (f *batchFile) hasBatchAfter(at int64) (bool, error) {
	for at++; at < f.size; at++ {
		if _, err := f.batchAt(at); !errors.Is(err, errUnsound) {
			return err == nil, err
		}
	}
	return false, nil
}

func (f *batchFile) isZeroFrom(at int64) (bool, error) {
	for ; at < f.size; at += windowBytes {
		data, err := f.bytesAt(at, int(min(windowBytes, f.size-at)))
		if err != nil || bytes.Count(data, []byte{0}) < len(data) {
			return false, err
		}
	}
	return true, nil
}

// hasOldFormatAt tells a message of format v0 or v1 from damage, by its checksum.
func (f *batchFile) hasOldFormatAt(at int64) (bool, error) {
	data, err := f.bytesAt(at, record.OldHeaderSize)
	if err != nil {
		return false, ignoreUnsound(err)
	}
	size, stated, ok := record.OldHeader(data)
	if !ok || size > f.size-at {
		return false, nil
	}
	sum := crc32.NewIEEE()
	_, err = io.Copy(sum, io.NewSectionReader(f, at+record.OldCRCFrom, size-record.OldCRCFrom))
	return sum.Sum32() == stated, err
}

func ignoreUnsound(err error) error {
	if errors.Is(err, errUnsound) {
		return nil
	}
	return err
}
