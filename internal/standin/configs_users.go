package standin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/admin"
	"github.com/tidemark-broker/tidemark/internal/config"
)

const defaultScramIterations = 4096

func (e entity) quotaType() string {
	if e.kind == "client" {
		return "client-id"
	}
	return e.kind
}

func quotaFilter(entities []entity) (filter []kadm.DescribeClientQuotaComponent) {
	for _, e := range entities {
		component := kadm.DescribeClientQuotaComponent{Type: e.quotaType(), MatchType: kmsg.QuotasMatchTypeAny}
		if e.isDefault {
			component.MatchType = kmsg.QuotasMatchTypeDefault
		} else if e.name != "" {
			component.MatchType, component.MatchName = kmsg.QuotasMatchTypeExact, &e.name
		}
		filter = append(filter, component)
	}
	return filter
}

func describeQuotasAndCredentials(ctx context.Context, c *call, client *admin.Client, entities []entity) error {
	quotas, err := client.Quotas(ctx, quotaFilter(entities))
	if err != nil {
		return err
	}
	for _, quota := range quotas {
		var values []string
		for _, value := range quota.Values {
			values = append(values, value.Key+"="+config.FormatFloat(value.Value, 64))
		}
		c.printf("Quota configs for %s are %s\n", quotaOwner(quota.Entity), strings.Join(values, ", "))
	}
	if len(entities) > 1 || entities[0].kind != "user" || entities[0].isDefault {
		return nil
	}
	var names []string
	if !entities[0].isEvery() {
		names = []string{entities[0].name}
	}
	users, err := client.Credentials(ctx, names...)
	for _, user := range users {
		var mechanisms []string
		for _, credential := range user.CredInfos {
			mechanisms = append(mechanisms, fmt.Sprintf("%s=iterations=%d", credential.Mechanism, credential.Iterations))
		}
		c.printf("SCRAM credential configs for user-principal '%s' are %s\n", user.User, strings.Join(mechanisms, ", "))
	}
	return err
}

func quotaOwner(owner kadm.ClientQuotaEntity) string {
	var parts []string
	for _, kind := range [][2]string{{"user", "user-principal"}, {"client-id", "client-id"}, {"ip", "ip"}} {
		for _, part := range owner {
			if part.Type == kind[0] && part.Name == nil {
				parts = append(parts, "the default "+kind[1])
			} else if part.Type == kind[0] {
				parts = append(parts, kind[1]+" '"+*part.Name+"'")
			}
		}
	}
	return strings.Join(parts, ", ")
}

func scramMechanisms() map[string]kadm.ScramMechanism {
	return map[string]kadm.ScramMechanism{"SCRAM-SHA-256": kadm.ScramSha256, "SCRAM-SHA-512": kadm.ScramSha512}
}

func alterQuotasOrCredentials(ctx context.Context, client *admin.Client, entities []entity, set map[string]string, remove []string) error {
	keys := slices.AppendSeq(slices.Clone(remove), maps.Keys(set))
	quotaKeys := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return scramMechanisms()[key] != 0 })
	switch {
	case len(quotaKeys) == len(keys):
		return alterQuotas(ctx, client, entities, set, remove)
	case len(quotaKeys) > 0:
		return misuse("Cannot alter both quota and SCRAM credential configs simultaneously")
	case len(entities) > 1 || entities[0].kind != "user" || entities[0].isDefault:
		return misuse("SCRAM credentials belong to one named user")
	}
	var additions []kadm.UpsertSCRAM
	for _, mechanism := range slices.Sorted(maps.Keys(set)) {
		addition := kadm.UpsertSCRAM{User: entities[0].name, Mechanism: scramMechanisms()[mechanism], Iterations: defaultScramIterations}
		rest := set[mechanism]
		if after, found := strings.CutPrefix(rest, "iterations="); found {
			var digits string
			digits, rest, _ = strings.Cut(after, ",")
			if iterations, err := strconv.ParseUint(digits, 10, 31); err == nil {
				addition.Iterations = int32(iterations)
			} else if digits != "-1" {
				rest = ""
			}
		}
		var found bool
		if addition.Password, found = strings.CutPrefix(rest, "password="); !found || addition.Password == "" {
			return misusef("Invalid credential property %s: write it as [iterations=N,password=SECRET] or [password=SECRET]", mechanism)
		}
		additions = append(additions, addition)
	}
	var removals []kadm.DeleteSCRAM
	for _, mechanism := range remove {
		removals = append(removals, kadm.DeleteSCRAM{User: entities[0].name, Mechanism: scramMechanisms()[mechanism]})
	}
	return client.AlterCredentials(ctx, additions, removals)
}

func alterQuotas(ctx context.Context, client *admin.Client, entities []entity, set map[string]string, remove []string) error {
	values := map[string]float64{}
	for key, text := range set {
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return misusef("Cannot parse the quota %s: give a number", key)
		}
		values[key] = value
	}
	current, err := client.Quotas(ctx, quotaFilter(entities))
	if err != nil {
		return err
	}
	for _, key := range remove {
		if len(current) == 0 || !slices.ContainsFunc(current[0].Values, func(v kadm.ClientQuotaValue) bool { return v.Key == key }) {
			return misusef("Invalid config(s): %s", key)
		}
	}
	var owner kadm.ClientQuotaEntity
	for _, component := range quotaFilter(entities) {
		owner = append(owner, kadm.ClientQuotaEntityComponent{Type: component.Type, Name: component.MatchName})
	}
	return client.AlterQuotas(ctx, owner, values, remove)
}
