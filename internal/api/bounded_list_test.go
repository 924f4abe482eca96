package api

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/server"
	"github.com/tidemark-broker/tidemark/internal/wire"
)

// requestsListing gives each guarded request with a list of the given length.
func requestsListing(length int) map[kmsg.Key]kmsg.Request {
	return map[kmsg.Key]kmsg.Request{
		kmsg.Metadata:                &kmsg.MetadataRequest{Topics: make([]kmsg.MetadataRequestTopic, length)},
		kmsg.DescribeTopicPartitions: &kmsg.DescribeTopicPartitionsRequest{Topics: make([]kmsg.DescribeTopicPartitionsRequestTopic, length)},
		kmsg.DescribeConfigs:         &kmsg.DescribeConfigsRequest{Resources: make([]kmsg.DescribeConfigsRequestResource, length)},
		kmsg.CreateTopics:            &kmsg.CreateTopicsRequest{Topics: make([]kmsg.CreateTopicsRequestTopic, length)},
		kmsg.CreatePartitions:        &kmsg.CreatePartitionsRequest{Topics: make([]kmsg.CreatePartitionsRequestTopic, length)},
		kmsg.DeleteTopics:            &kmsg.DeleteTopicsRequest{TopicNames: make([]string, length), Topics: make([]kmsg.DeleteTopicsRequestTopic, length)},
	}
}

func encodedAt(version int16, request kmsg.Request) *server.Request {
	request.SetVersion(version)
	return &server.Request{RequestHeader: wire.RequestHeader{Key: request.Key(), Version: version}, Body: request.AppendTo(nil)}
}

func TestRoutesRefuseOverlongLists(t *testing.T) {
	overlong := requestsListing(maxListed + 1)
	for _, r := range routes() {
		request, guarded := overlong[r.key]
		for version := r.oldest; guarded && version <= r.newest; version++ {
			// With no API behind it, a handler that is reached panics.
			_, err := r.serve(nil, call{}, encodedAt(version, request), nil)
			if err == nil || !strings.Contains(err.Error(), "lists 100001 entries") {
				t.Errorf("%s v%d: got %v", r.key.Name(), version, err)
			}
		}
	}
}

func TestBoundedListPassesOnAllElse(t *testing.T) {
	longest := requestsListing(maxListed)[kmsg.DeleteTopics]
	cutShort := encodedAt(1, &kmsg.MetadataRequest{})
	cutShort.Body = cutShort.Body[:3]
	for name, raw := range map[string]*server.Request{
		"at the limit":           encodedAt(3, longest),
		"at the limit, flexible": encodedAt(4, longest),
		"null":                   encodedAt(1, &kmsg.MetadataRequest{}),
		"null, flexible":         encodedAt(9, &kmsg.MetadataRequest{}),
		"cut short":              cutShort,
	} {
		served := false
		_, err := boundedList(func(*API, call, *server.Request, *wire.Response) (server.Later, error) {
			served = true
			return nil, nil
		})(nil, call{}, raw, nil)
		if err != nil || !served {
			t.Errorf("%s: served %t, error %v", name, served, err)
		}
	}
}
