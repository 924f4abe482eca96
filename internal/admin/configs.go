package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Resource is something that has settings. A broker without a name is the default for all brokers.
type Resource struct {
	Type kmsg.ConfigResourceType
	Name string
}

// Setting is a value and where it comes from.
type Setting = kmsg.DescribeConfigsResponseResourceConfig

// Settings gives all of a resource's settings, defaults too.
func (c *Client) Settings(ctx context.Context, resource Resource) ([]Setting, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.IncludeSynonyms = true
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: resource.Type, ResourceName: resource.Name}}
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, err
	}
	answer, err := only(response.Resources, nil)
	slices.SortFunc(answer.Configs, func(a, b Setting) int { return cmp.Compare(a.Name, b.Name) })
	return answer.Configs, cmp.Or(err, refused(answer.ErrorCode, answer.ErrorMessage))
}

// AlterSettings sets some of a resource's settings and removes others, all or none.
func (c *Client) AlterSettings(ctx context.Context, resource Resource, set map[string]string, remove []string) error {
	wanted := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: resource.Type, ResourceName: resource.Name}
	for _, key := range remove {
		wanted.Configs = append(wanted.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	for _, key := range slices.Sorted(maps.Keys(set)) {
		wanted.Configs = append(wanted.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: new(set[key])})
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = append(request.Resources, wanted)
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return err
	}
	answer, err := only(response.Resources, nil)
	return cmp.Or(err, refused(answer.ErrorCode, answer.ErrorMessage))
}
