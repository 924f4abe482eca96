package inspect

import "iter"

// Entry is one thing that a file holds, such as a batch or an index entry.
type Entry struct {
	Type   string
	File   string
	Fields Fields
}

// Fields are named values, in the order in which to show them. A value is an
// integer, a bool, a Word, Bytes, Millis, Fields or a List.
type Fields []Field

// Field is a value with its name.
type Field struct {
	Name  string
	Value any
}

// Word is text from this package's own vocabulary.
type Word string

// Bytes is whatever a user wrote. It need not be text, and nil is null.
type Bytes []byte

// Millis is a time, in milliseconds since 1970. A negative one stands for none.
type Millis int64

// List yields its values one at a time, as there may be millions.
type List iter.Seq[any]

func (f Fields) with(name string, value any) Fields { return append(f, Field{name, value}) }

func listOf[T any](items []T, describe func(T) any) List {
	return func(yield func(any) bool) {
		for _, item := range items {
			if !yield(describe(item)) {
				return
			}
		}
	}
}

// text keeps an empty string apart from null.
func text(s string) Bytes { return append(Bytes{}, s...) }

func nullableText(s *string) Bytes {
	if s == nil {
		return nil
	}
	return text(*s)
}
