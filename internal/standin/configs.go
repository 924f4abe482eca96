package standin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

func configsTool() *Tool {
	return &Tool{
		name: "kafka-configs", purpose: "Describe and change settings, quotas and SCRAM credentials.", run: runConfigs,
		flags: connectionFlags(
			flag{"describe", "", "describe what is set"},
			flag{"all", "", "describe defaults too"},
			flag{"alter", "", "change settings"},
			flag{"add-config", "K=V,K=[V,V]", "the settings to set"},
			flag{"add-config-file", "FILE", "a file of settings to set"},
			flag{"delete-config", "K,K", "the settings to remove"},
			flag{"entity-type", "TYPE", "topics, brokers, groups, users, clients or ips"},
			flag{"entity-name", "NAME", "the entity of that type"},
			flag{"entity-default", "", "the default entity of that type"},
			flag{"topic", "NAME", "a topic"},
			flag{"broker", "ID", "a broker"},
			flag{"group", "NAME", "a group"},
			flag{"user", "NAME", "a user"},
			flag{"client", "ID", "a client"},
			flag{"ip", "ADDRESS", "an address"},
			flag{"broker-defaults", "", "the default for brokers"},
			flag{"user-defaults", "", "the default for users"},
			flag{"client-defaults", "", "the default for clients"},
			flag{"ip-defaults", "", "the default for addresses"},
		),
	}
}

// entity is what settings belong to. With neither a name nor isDefault, it is every one of its kind.
type entity struct {
	kind      string // singular
	name      string
	isDefault bool
}

func (e entity) isEvery() bool { return e.name == "" && !e.isDefault }

func (e entity) resource() (admin.Resource, bool) {
	kind, found := map[string]kmsg.ConfigResourceType{
		"topic": kmsg.ConfigResourceTypeTopic, "broker": kmsg.ConfigResourceTypeBroker, "group": kmsg.ConfigResourceTypeGroupConfig,
	}[e.kind]
	return admin.Resource{Type: kind, Name: e.name}, found
}

// readEntities gives one entity, or a user and a client.
func readEntities(c *call) ([]entity, error) {
	kinds := []string{"topic", "broker", "group", "user", "client", "ip"}
	var entities, names, shorthands []entity
	for _, o := range c.options {
		switch kind, isDefault := strings.CutSuffix(o.name, "-defaults"); {
		case o.name == "entity-type" && !slices.Contains(kinds, strings.TrimSuffix(o.value, "s")):
			return nil, misusef("Tidemark's kafka-configs has no entity type %s, only %ss", o.value, strings.Join(kinds, "s, "))
		case o.name == "entity-type":
			entities = append(entities, entity{kind: strings.TrimSuffix(o.value, "s")})
		case o.name == "entity-name" || o.name == "entity-default":
			names = append(names, entity{name: o.value, isDefault: o.name == "entity-default"})
		case slices.Contains(kinds, kind):
			shorthands = append(shorthands, entity{kind, o.value, isDefault})
		}
	}
	if len(names) > len(entities) {
		return nil, misuse("Each --entity-name and --entity-default needs an --entity-type")
	}
	for i, named := range names {
		entities[i].name, entities[i].isDefault = named.name, named.isDefault
	}
	entities = append(entities, shorthands...)
	slices.SortStableFunc(entities, func(a, b entity) int { return slices.Index(kinds, a.kind) - slices.Index(kinds, b.kind) })
	switch {
	case len(entities) == 0:
		return nil, misuse("At least one entity type must be specified")
	case len(entities) > 2 || len(entities) == 2 && (entities[0].kind != "user" || entities[1].kind != "client"):
		return nil, misuse("Only 'users' and 'clients' entity types may be specified together")
	case entities[0].isDefault && (entities[0].kind == "topic" || entities[0].kind == "group"):
		return nil, misusef("--entity-default must not be specified with %ss", entities[0].kind)
	case c.has("alter") && slices.ContainsFunc(entities, entity.isEvery):
		return nil, misuse("An entity name or default must be specified with --alter")
	}
	return entities, nil
}

func runConfigs(ctx context.Context, c *call) error {
	action, badAction := c.oneOf("describe", "alter")
	entities, badEntities := readEntities(c)
	set, remove, badChanges := readChanges(c)
	if err := cmp.Or(badAction, c.require("bootstrap-server"), badEntities,
		c.forbid("describe", "add-config", "add-config-file", "delete-config"), badChanges); err != nil {
		return err
	}
	client, err := c.connect(ctx, nil)
	if err != nil {
		return err
	}
	defer client.Close()

	resource, hasSettings := entities[0].resource()
	switch {
	case action == "describe" && hasSettings:
		return describeSettings(ctx, c, client, entities[0])
	case action == "describe":
		return describeQuotasAndCredentials(ctx, c, client, entities)
	case hasSettings:
		err = client.AlterSettings(ctx, resource, set, remove)
	default:
		err = alterQuotasOrCredentials(ctx, client, entities, set, remove)
	}
	last := entities[len(entities)-1]
	if last.isDefault {
		last = entities[0]
	}
	switch {
	case err != nil:
	case last.isDefault:
		c.printf("Completed updating default config for %ss in the cluster.\n", last.kind)
	default:
		c.printf("Completed updating config for %s %s.\n", last.kind, last.name)
	}
	return err
}

func readChanges(c *call) (set map[string]string, remove []string, err error) {
	if set, err = c.properties("add-config-file", ""); err != nil {
		return nil, nil, err
	}
	for _, list := range c.values("add-config") {
		for _, pair := range splitOutsideBrackets(list) {
			key, value, found := strings.Cut(pair, "=")
			if !found {
				return nil, nil, misuse(`Invalid entity config: all configs to be added must be in the format "key=val" or "key=[val1,val2]".`)
			}
			if value = strings.TrimSpace(value); strings.HasPrefix(value, "[") && strings.HasSuffix(value, "]") {
				value = strings.TrimSpace(value[1 : len(value)-1])
			}
			set[strings.TrimSpace(key)] = value
		}
	}
	for _, list := range c.values("delete-config") {
		remove = append(remove, strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })...)
	}
	if c.has("alter") && len(set)+len(remove) == 0 {
		err = misuse("At least one of --add-config, --add-config-file, or --delete-config must be specified with --alter")
	}
	return set, remove, err
}

func splitOutsideBrackets(list string) (items []string) {
	inside, start := false, 0
	for i, r := range list + "]," {
		if inside = r == '[' || inside && r != ']'; r == ',' && !inside {
			if item := list[start:min(i, len(list))]; item != "" {
				items = append(items, item)
			}
			start = i + 1
		}
	}
	return items
}

// existing lists the topics, brokers or groups.
func existing(ctx context.Context, client *admin.Client, kind string) (entities []entity, _ error) {
	switch kind {
	case "topic":
		topics, err := client.Topics(ctx)
		for _, topic := range topics {
			entities = append(entities, entity{kind: kind, name: topic.Name})
		}
		return entities, err
	case "broker":
		cluster, err := client.DescribeCluster(ctx, false)
		for _, broker := range cluster.Brokers {
			entities = append(entities, entity{kind: kind, name: strconv.Itoa(int(broker.ID))})
		}
		return append(entities, entity{kind: kind, isDefault: true}), err
	}
	groups, err := client.Groups(ctx)
	for _, group := range groups {
		entities = append(entities, entity{kind: kind, name: group.Group})
	}
	return entities, err
}

func describeSettings(ctx context.Context, c *call, client *admin.Client, wanted entity) error {
	entities, err := existing(ctx, client, wanted.kind)
	if err != nil {
		return err
	}
	exists := wanted.isEvery() || slices.Contains(entities, wanted)
	if !wanted.isEvery() {
		entities = []entity{wanted}
	}
	for _, e := range entities {
		var settings []admin.Setting
		// A group may have settings before it has members.
		if resource, _ := e.resource(); exists || e.kind == "group" {
			if settings, err = client.Settings(ctx, resource); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
				return err
			}
		}
		own := slices.DeleteFunc(slices.Clone(settings), func(s admin.Setting) bool { return s.Source != e.ownSource() })
		switch {
		case !exists && len(own) == 0:
			c.printf("The %s '%s' doesn't exist and doesn't have dynamic config.\n", e.kind, e.name)
		case e.isDefault:
			c.printf("Default configs for brokers in the cluster are:\n%s", settingLines(own))
		case c.has("all"):
			c.printf("All configs for %s %s are:\n%s", e.kind, e.name, settingLines(settings))
		default:
			c.printf("Dynamic configs for %s %s are:\n%s", e.kind, e.name, settingLines(own))
		}
	}
	return nil
}

// ownSource is the source of the values that are set on the entity itself.
func (e entity) ownSource() kmsg.ConfigSource {
	switch {
	case e.kind == "topic":
		return kmsg.ConfigSourceDynamicTopicConfig
	case e.kind == "group":
		return kmsg.ConfigSourceGroupConfig
	case e.isDefault:
		return kmsg.ConfigSourceDynamicDefaultBrokerConfig
	}
	return kmsg.ConfigSourceDynamicBrokerConfig
}

func settingLines(settings []admin.Setting) string {
	var lines strings.Builder
	for _, setting := range settings {
		var synonyms []string
		for _, synonym := range setting.ConfigSynonyms {
			source := synonym.Source.String()
			if synonym.Source == kmsg.ConfigSourceGroupConfig {
				source = "DYNAMIC_GROUP_CONFIG"
			}
			synonyms = append(synonyms, source+":"+synonym.Name+"="+orNull(synonym.Value))
		}
		fmt.Fprintf(&lines, "  %s=%s sensitive=%t synonyms={%s}\n", setting.Name, orNull(setting.Value), setting.IsSensitive, strings.Join(synonyms, ", "))
	}
	return lines.String()
}
