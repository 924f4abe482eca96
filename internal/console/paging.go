package console

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	rowsPerPage     = 50
	picturesPerPage = 12
)

// page is the part of a list that a request asks for.
type page[T any] struct {
	Items []T `json:"items"`
	Total int `json:"total"`
	// Number counts from 1.
	Number int `json:"number"`
	Size   int `json:"size"`
}

// pageOf gives the nearest page that there is, since a list may shrink under its reader.
func pageOf[T any](v visit, all []T, size int) page[T] {
	wanted, _ := strconv.Atoi(v.parameter("page"))
	number := max(min(wanted, (len(all)+size-1)/size), 1)
	return page[T]{all[(number-1)*size : min(number*size, len(all))], len(all), number, size}
}

// shown turns a page's items into what the browser gets.
func shown[T, View any](p page[T], show func(T) View) page[View] {
	views := make([]View, len(p.Items))
	for i, item := range p.Items {
		views[i] = show(item)
	}
	return page[View]{views, p.Total, p.Number, p.Size}
}

// matching keeps the items whose name holds the words searched for, in any case.
func matching[T any](v visit, all []T, name func(T) string) []T {
	wanted := strings.ToLower(v.parameter("search"))
	return slices.DeleteFunc(all, func(item T) bool { return !strings.Contains(strings.ToLower(name(item)), wanted) })
}

func (v visit) parameter(name string) string { return v.request.URL.Query().Get(name) }

// number reads a parameter, and gives -1 if it is left out.
func (v visit) number(name string) (int64, error) {
	text := v.parameter(name)
	if text == "" {
		return -1, nil
	}
	number, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return -1, failf(http.StatusBadRequest, "the %s must be a whole number, 0 or more", name)
	}
	return int64(number), nil
}
