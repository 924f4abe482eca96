package api

import (
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// countedCodes is above every error code of Kafka's.
const countedCodes = 192

// errorCounts counts the error codes in one API's answers.
type errorCounts struct {
	// byCode has UNKNOWN_SERVER_ERROR in the place of success.
	byCode [countedCodes]atomic.Int64

	survey sync.Once
	places *codePlaces
}

// add counts a code, unless it means success.
func (e *errorCounts) add(code int16) {
	switch {
	case code == 0:
	case code > 0 && code < countedCodes:
		e.byCode[code].Add(1)
	default:
		e.byCode[0].Add(1)
	}
}

// addAll counts every code in a response, without allocating. The answers
// that consumers get all the time are spared reflection.
func (e *errorCounts) addAll(response kmsg.Response) {
	switch response := response.(type) {
	case *kmsg.HeartbeatResponse:
		e.add(response.ErrorCode)
	case *kmsg.ConsumerGroupHeartbeatResponse:
		e.add(response.ErrorCode)
	case *kmsg.OffsetCommitResponse:
		for i := range response.Topics {
			for j := range response.Topics[i].Partitions {
				e.add(response.Topics[i].Partitions[j].ErrorCode)
			}
		}
	default:
		e.addByReflection(response)
	}
}

func (e *errorCounts) addByReflection(response kmsg.Response) {
	message := reflect.ValueOf(response).Elem()
	e.survey.Do(func() { e.places = findCodes(message.Type()) })
	if e.places != nil {
		e.places.count(message, e)
	}
}

// codePlaces says where a struct of kmsg has error codes, for which kmsg has no method.
type codePlaces struct {
	// field is the index of the list of such structs in their parent.
	field int
	// code is the index of the struct's own code, or -1.
	code  int
	lists []*codePlaces
}

// findCodes gives nil for a struct without codes.
func findCodes(message reflect.Type) *codePlaces {
	places := &codePlaces{code: -1}
	for i := range message.NumField() {
		switch field := message.Field(i); {
		case field.Name == "ErrorCode" && field.Type.Kind() == reflect.Int16:
			places.code = i
		case field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct:
			if list := findCodes(field.Type.Elem()); list != nil {
				list.field = i
				places.lists = append(places.lists, list)
			}
		}
	}
	if places.code < 0 && places.lists == nil {
		return nil
	}
	return places
}

// count stops at an error of the whole, which its items would only repeat.
func (p *codePlaces) count(message reflect.Value, counts *errorCounts) {
	if p.code >= 0 {
		if code := message.Field(p.code).Int(); code != 0 {
			counts.add(int16(code))
			return
		}
	}
	for _, list := range p.lists {
		items := message.Field(list.field)
		for i := range items.Len() {
			list.count(items.Index(i), counts)
		}
	}
}

// errorsOf gives the counts of the API that a call is for.
func (a *API) errorsOf(c call) *errorCounts { return &a.endpointFor(int16(c.route.key)).errors }

// errorCollector exports the codes that have occurred.
type errorCollector struct {
	endpoints []*endpoint
	desc      *prometheus.Desc
}

func newErrorCollector(endpoints []*endpoint) errorCollector {
	return errorCollector{endpoints: endpoints, desc: prometheus.NewDesc(
		"tidemark_request_errors_total", "Error codes in answers: one for a whole request, or one for each of its partitions or other items.",
		[]string{"api", "error"}, nil)}
}

func (c errorCollector) Describe(descs chan<- *prometheus.Desc) { descs <- c.desc }

func (c errorCollector) Collect(metrics chan<- prometheus.Metric) {
	for _, e := range c.endpoints {
		if e == nil {
			continue
		}
		for i := range e.errors.byCode {
			code := kafka.ErrorCode(i)
			if i == 0 {
				code = kafka.UnknownServerError
			}
			if count := e.errors.byCode[i].Load(); count > 0 {
				metrics <- prometheus.MustNewConstMetric(c.desc, prometheus.CounterValue, float64(count), nameOf(e.key), code.Error())
			}
		}
	}
}
