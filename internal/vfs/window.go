package vfs

import "io"

// Window reads a file a buffer at a time, for a caller that looks at many small
// pieces that lie close together.
type Window struct {
	file   io.ReaderAt
	size   int64
	buffer []byte // its length is the size of a read, unless more is needed

	held   []byte // the file's bytes from heldAt on
	heldAt int64
}

// NewWindow returns a window on the first size bytes of a file.
func NewWindow(file io.ReaderAt, size int64, buffer []byte) Window {
	return Window{file: file, size: size, buffer: buffer}
}

// BytesAt returns at least need bytes, which must lie below the size. They are
// valid until the next call. It allocates only if need outgrows the buffer.
func (w *Window) BytesAt(at int64, need int) ([]byte, error) {
	if at < w.heldAt || at+int64(need) > w.heldAt+int64(len(w.held)) {
		if need > cap(w.buffer) {
			w.buffer = make([]byte, len(w.buffer), need)
		}
		w.held, w.heldAt = w.buffer[:min(int64(max(need, len(w.buffer))), w.size-at)], at
		if err := ReadFull(w.file, w.held, at); err != nil {
			w.held = nil
			return nil, err
		}
	}
	return w.held[at-w.heldAt:], nil
}
