package monitor

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// maxLabelBytes is above the length of any topic's name.
const maxLabelBytes = 255

// family is one metric.
type family struct {
	desc    *prometheus.Desc
	counter bool
}

// catalog makes families, and describes those that it made.
type catalog struct{ descs []*prometheus.Desc }

func (c *catalog) gauge(name, help string, labels ...string) family {
	desc := prometheus.NewDesc("tidemark_"+name, help, labels, nil)
	c.descs = append(c.descs, desc)
	return family{desc: desc}
}

func (c *catalog) counter(name, help string, labels ...string) family {
	return family{desc: c.gauge(name, help, labels...).desc, counter: true}
}

// Describe implements prometheus.Collector.
func (c *catalog) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		descs <- desc
	}
}

// sample is one series of a scrape. Unlike a prometheus.NewConstMetric, it
// shares its labels with others, which counts where there are 100,000.
type sample struct {
	family
	labels []*dto.LabelPair
	value  float64
}

func (s *sample) Desc() *prometheus.Desc { return s.desc }

func (s *sample) Write(out *dto.Metric) error {
	// A collector that wraps this one appends labels.
	out.Label = slices.Clip(s.labels)
	if s.counter {
		out.Counter = &dto.Counter{Value: &s.value}
	} else {
		out.Gauge = &dto.Gauge{Value: &s.value}
	}
	return nil
}

// label takes any bytes for a value, and keeps different values apart. One that
// is too long or not UTF-8 is cut, and ends in U+FFFD and a hash of the whole.
func label(name, value string) *dto.LabelPair {
	// ContainsRune finds invalid bytes and U+FFFD itself, so no name can pose as one that was cut.
	if len(value) > maxLabelBytes || strings.ContainsRune(value, utf8.RuneError) {
		const keptBytes, hashBytes = 200, 16
		hash := sha256.Sum256([]byte(value))
		value = strings.ToValidUTF8(value[:min(len(value), keptBytes)], "?") + string(utf8.RuneError) + hex.EncodeToString(hash[:hashBytes])
	}
	return &dto.LabelPair{Name: &name, Value: &value}
}

// allowance is how many more series of one kind a scrape may have.
type allowance struct {
	kind          string
	left, omitted int
}

// take reports whether there is room for all the series of one thing. After one refusal there is none.
func (a *allowance) take(series int) bool {
	if a.omitted > 0 || series > a.left {
		a.omitted += series
		return false
	}
	a.left -= series
	return true
}

// scrape is one call of Collect.
type scrape struct {
	metrics                                     chan<- prometheus.Metric
	topics, partitions, groups, groupPartitions allowance
	numbers                                     map[int32]*dto.LabelPair
}

func newScrape(metrics chan<- prometheus.Metric, maxSeries int) *scrape {
	return &scrape{
		metrics: metrics, numbers: map[int32]*dto.LabelPair{},
		topics: allowance{kind: "topic", left: maxSeries}, partitions: allowance{kind: "partition", left: maxSeries},
		groups: allowance{kind: "group", left: maxSeries}, groupPartitions: allowance{kind: "group_partition", left: maxSeries},
	}
}

// add takes labels in the order of their names.
func (s *scrape) add(f family, value int64, labels ...*dto.LabelPair) {
	s.addFloat(f, float64(value), labels...)
}

func (s *scrape) addFloat(f family, value float64, labels ...*dto.LabelPair) {
	s.metrics <- &sample{family: f, labels: labels, value: value}
}

func (s *scrape) partitionLabel(index int32) *dto.LabelPair {
	if s.numbers[index] == nil {
		s.numbers[index] = label("partition", strconv.Itoa(int(index)))
	}
	return s.numbers[index]
}
