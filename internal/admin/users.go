package admin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Quotas lists the quotas of the entities that have just the parts which the filter names.
func (c *Client) Quotas(ctx context.Context, filter []kadm.DescribeClientQuotaComponent) (kadm.DescribedClientQuotas, error) {
	quotas, err := c.admin.DescribeClientQuotas(ctx, true, filter)
	for _, quota := range quotas {
		slices.SortFunc(quota.Values, func(a, b kadm.ClientQuotaValue) int { return cmp.Compare(a.Key, b.Key) })
	}
	slices.SortFunc(quotas, func(a, b kadm.DescribedClientQuota) int { return cmp.Compare(a.Entity.String(), b.Entity.String()) })
	return quotas, explained(err, "")
}

// AlterQuotas sets some of an entity's quotas and removes others.
func (c *Client) AlterQuotas(ctx context.Context, entity kadm.ClientQuotaEntity, set map[string]float64, remove []string) error {
	entry := kadm.AlterClientQuotaEntry{Entity: entity}
	for _, key := range remove {
		entry.Ops = append(entry.Ops, kadm.AlterClientQuotaOp{Key: key, Remove: true})
	}
	for _, key := range slices.Sorted(maps.Keys(set)) {
		entry.Ops = append(entry.Ops, kadm.AlterClientQuotaOp{Key: key, Value: set[key]})
	}
	answer, err := only(c.admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{entry}))
	return cmp.Or(err, explained(answer.Err, answer.ErrMessage))
}

// Credentials lists the SCRAM credentials of those of the users who have any, or of all users if none is named.
func (c *Client) Credentials(ctx context.Context, users ...string) ([]kadm.DescribedUserSCRAM, error) {
	described, err := c.admin.DescribeUserSCRAMs(ctx, users...)
	found := slices.DeleteFunc(described.Sorted(), func(user kadm.DescribedUserSCRAM) bool { return errors.Is(user.Err, kerr.ResourceNotFound) })
	for _, user := range found {
		err = cmp.Or(err, user.Err)
	}
	return found, explained(err, "")
}

// AlterCredentials sets and removes SCRAM credentials one by one, as a request may name a user only once.
func (c *Client) AlterCredentials(ctx context.Context, set []kadm.UpsertSCRAM, remove []kadm.DeleteSCRAM) error {
	alter := func(set []kadm.UpsertSCRAM, remove []kadm.DeleteSCRAM) error {
		altered, err := c.admin.AlterUserSCRAMs(ctx, remove, set)
		answer, err := only(altered.Sorted(), err)
		return cmp.Or(err, explained(answer.Err, answer.ErrMessage))
	}
	for one := range slices.Chunk(remove, 1) {
		if err := alter(nil, one); err != nil {
			return err
		}
	}
	for one := range slices.Chunk(set, 1) {
		if err := alter(one, nil); err != nil {
			return err
		}
	}
	return nil
}
