package raftlog

import (
	"bytes"
	"errors"
	"fmt"
)

// DamageError tells where the log is unreadable in a way that no crash explains.
type DamageError struct {
	Path     string
	Position int64
	Cause    error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("cannot read the metadata log %s at byte %d: %v", e.Path, e.Position, e.Cause)
}

// Unwrap returns the cause.
func (e *DamageError) Unwrap() error { return e.Cause }

const damageRemedy = "if other controllers have the metadata, remove this file, and otherwise restore it from a backup"

var (
	errMagic    = errors.New("it does not start as a Tidemark metadata log does; " + damageRemedy)
	errChecksum = errors.New("data that was once synced fails its checksum; " + damageRemedy)
)

// load reads a file's content into l, whose size stops short of a torn tail.
func (l *Log) load(content []byte) error {
	if !bytes.HasPrefix(content, []byte(magic)) {
		return &DamageError{l.path, 0, errMagic}
	}
	position := len(magic)
	for {
		payload := frameAt(content, position)
		if payload == nil {
			break
		}
		if err := l.loadFrame(payload); err != nil {
			return &DamageError{l.path, int64(position), err}
		}
		position += frameHeaderSize + len(payload)
		if l.baseSize == 0 {
			l.baseSize = int64(position)
		}
	}
	// The base is synced before the file gets its name, and every other frame
	// before the next is begun. So a crash can tear only a last, appended frame.
	if l.baseSize == 0 || hasFrameAfter(content, position) {
		return &DamageError{l.path, int64(position), errChecksum}
	}
	l.size = int64(position)
	return nil
}

func (l *Log) loadFrame(payload []byte) error {
	r := reader{rest: payload}
	if l.baseSize > 0 {
		c, err := r.change()
		if err != nil {
			return err
		}
		return c.applyTo(l.memory)
	}
	b, err := r.base()
	if err != nil {
		return err
	}
	l.identity = b.identity
	l.memory, err = b.memory()
	return err
}

func hasFrameAfter(content []byte, position int) bool {
	for position++; position < len(content); position++ {
		if frameAt(content, position) != nil {
			return true
		}
	}
	return false
}
