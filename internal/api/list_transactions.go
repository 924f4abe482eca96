package api

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/txn"
)

// maxIDPatternBytes bounds the cost of compiling a pattern and of running it over every id.
const maxIDPatternBytes = 1024

func (a *API) listTransactions(c call, request *kmsg.ListTransactionsRequest) kmsg.Response {
	response := kmsg.NewPtrListTransactionsResponse()
	phases := map[txn.Phase]bool{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(request.StateFilters))) {
		if phase, known := txn.PhaseNamed(name); known {
			phases[phase] = true
		} else {
			response.UnknownStateFilters = append(response.UnknownStateFilters, name)
		}
	}
	matches, err := wholeMatcher(request.TransactionalIDPattern)
	if err != nil {
		a.logRefusal(c, "refused ListTransactions", err)
		response.ErrorCode = kafka.WireCode(err)
		return response
	}
	slices.Sort(request.ProducerIDFilters)
	nowMs := time.Now().UnixMilli()
	listed, err := a.Transactions.List(c.ctx, func(t txn.Transaction) bool {
		_, named := slices.BinarySearch(request.ProducerIDFilters, t.Producer.ID)
		return (named || len(request.ProducerIDFilters) == 0) && (phases[t.Phase] || len(request.StateFilters) == 0) &&
			(request.DurationFilterMillis < 0 || nowMs-t.StartedMs > request.DurationFilterMillis)
	})
	response.ErrorCode = kafka.WireCode(err)
	for _, t := range listed {
		if matches(t.ID) {
			response.TransactionStates = append(response.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: t.ID, ProducerID: t.ProducerID, TransactionState: t.Phase.String(),
			})
		}
	}
	slices.SortFunc(response.TransactionStates, func(a, b kmsg.ListTransactionsResponseTransactionState) int {
		return strings.Compare(a.TransactionalID, b.TransactionalID)
	})
	return response
}

// wholeMatcher matches whole ids against a pattern. Without one, it matches all.
func wholeMatcher(pattern *string) (func(id string) bool, error) {
	switch {
	case pattern == nil || *pattern == "":
		return func(string) bool { return true }, nil
	case len(*pattern) > maxIDPatternBytes:
		return nil, kafka.InvalidRegularExpression.Errorf("A pattern has at most %d bytes, and this one has %d.", maxIDPatternBytes, len(*pattern))
	}
	compiled, err := regexp.Compile(*pattern)
	if err != nil {
		return nil, kafka.InvalidRegularExpression.Errorf("%v", err)
	}
	compiled.Longest()
	return func(id string) bool { return slices.Equal(compiled.FindStringIndex(id), []int{0, len(id)}) }, nil
}
