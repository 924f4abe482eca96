package standin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

func groupsTool() *Tool {
	return &Tool{
		name: "kafka-consumer-groups", purpose: "List, describe and delete consumer groups, and reset their offsets.", run: runGroups,
		flags: connectionFlags(
			flag{"list", "", "list groups"},
			flag{"describe", "", "describe groups"},
			flag{"delete", "", "delete groups"},
			flag{"reset-offsets", "", "move the offsets of groups that have no members"},
			flag{"delete-offsets", "", "delete a group's offsets of some topics"},
			flag{"group", "NAME", "a group; may be repeated"},
			flag{"all-groups", "", "every group"},
			flag{"topic", "NAME[:0,1]", "a topic, or some of its partitions; may be repeated"},
			flag{"all-topics", "", "every topic that the group has offsets of"},
			flag{"offsets", "", "describe offsets and lag, which is the default"},
			flag{"members", "", "describe members"},
			flag{"state", "[STATES]", "describe or list the state; list only groups in these states"},
			flag{"type", "[TYPES]", "list the type; list only classic or consumer groups"},
			flag{"verbose", "", "describe epochs and assignments too"},
			flag{"to-earliest", "", "reset to the first record"},
			flag{"to-latest", "", "reset to the end"},
			flag{"to-current", "", "reset to the committed offset"},
			flag{"to-offset", "N", "reset to an offset"},
			flag{"shift-by", "N", "reset by a number of records"},
			flag{"to-datetime", "TIME", "reset to YYYY-MM-DDThh:mm:ss.sss, in UTC unless a zone follows"},
			flag{"by-duration", "PnDTnHnMnS", "reset to that long ago"},
			flag{"from-file", "FILE", "reset to the offsets that --export printed"},
			flag{"dry-run", "", "only show the reset, which is the default"},
			flag{"execute", "", "carry out the reset"},
			flag{"export", "", "print the reset as CSV"},
			flag{"timeout", "MS", "how long to wait for the cluster"},
		),
	}
}

func runGroups(ctx context.Context, c *call) error {
	action, err := c.oneOf("list", "describe", "delete", "reset-offsets", "delete-offsets")
	if err = cmp.Or(err, c.require("bootstrap-server")); err != nil {
		return err
	}
	if err := checkGroupFlags(c, action); err != nil {
		return err
	}
	overrides := map[string]string{}
	if c.has("timeout") {
		overrides["default.api.timeout.ms"] = c.value("timeout")
	}
	client, err := c.connect(ctx, overrides)
	if err != nil {
		return err
	}
	defer client.Close()
	err = map[string]func(context.Context, *call, *admin.Client) error{
		"list": listGroups, "describe": describeGroups, "delete": deleteGroups, "reset-offsets": resetOffsets, "delete-offsets": deleteOffsets,
	}[action](ctx, c, client)
	if _, isMisuse := errors.AsType[misuse](err); err == nil || isMisuse {
		return err
	}
	// Kafka's tool ends with status 0 here, and scripts that run under set -e rely on it.
	c.printf("\nError: Executing consumer group command failed due to %s\n", withException(err))
	return nil
}

func checkGroupFlags(c *call, action string) error {
	var problems []error
	if action != "list" {
		_, err := c.oneOf("group", "all-groups")
		problems = append(problems, err, c.forbid(action, "type"))
	}
	if action != "reset-offsets" {
		problems = append(problems, c.forbid(action, append(resetScenarios(), "all-topics", "export")...))
	}
	switch action {
	case "describe":
		problems = append(problems, c.forbid("members", "offsets", "state"), c.forbid("offsets", "state"), c.forbid(action, "topic"))
		if c.value("state") != "" {
			problems = append(problems, misuse("Option --describe does not take a value for --state"))
		}
	case "delete":
		problems = append(problems, c.forbid(action, "topic", "dry-run"))
	case "delete-offsets":
		problems = append(problems, c.require("group"), c.require("topic"), c.forbid(action, "dry-run"))
	case "reset-offsets":
		_, err := c.oneOf(resetScenarios()...)
		problems = append(problems, err, c.forbid("execute", "dry-run"))
	}
	return cmp.Or(problems...)
}

func chosenGroups(ctx context.Context, c *call, client *admin.Client) ([]string, error) {
	names := c.values("group")
	if c.has("all-groups") {
		groups, err := client.Groups(ctx)
		if err != nil {
			return nil, err
		}
		for _, group := range groups {
			names = append(names, group.Group)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// listFilter reads --state or --type. It lets everything pass if the option has no value.
func listFilter(c *call, name string, valid ...string) (func(string) bool, error) {
	wanted := strings.FieldsFunc(strings.ToLower(c.value(name)), func(r rune) bool { return r == ',' || r == ' ' })
	for _, item := range wanted {
		if !slices.ContainsFunc(valid, func(v string) bool { return strings.EqualFold(v, item) }) {
			return nil, misusef("Invalid %s list '%s'. Valid %ss are: %s", name, c.value(name), name, strings.Join(valid, ", "))
		}
	}
	return func(value string) bool { return len(wanted) == 0 || slices.Contains(wanted, strings.ToLower(value)) }, nil
}

func listGroups(ctx context.Context, c *call, client *admin.Client) error {
	inState, badState := listFilter(c, "state", "Assigning", "PreparingRebalance", "CompletingRebalance", "Reconciling", "Stable", "Dead", "Empty")
	ofType, badType := listFilter(c, "type", "Classic", "Consumer")
	groups, err := client.Groups(ctx)
	if err = cmp.Or(badState, badType, err); err != nil {
		return err
	}
	groups = slices.DeleteFunc(groups, func(g kadm.ListedGroup) bool { return !inState(g.State) || !ofType(g.GroupType) })
	if !c.has("state") && !c.has("type") {
		for _, group := range groups {
			c.printf("%s\n", group.Group)
		}
		return nil
	}
	var list table
	longest := 15
	for _, group := range groups {
		kind := cmp.Or(group.GroupType, "unknown")
		list.add(map[string]string{"GROUP": group.Group, "STATE": group.State, "TYPE": strings.ToUpper(kind[:1]) + kind[1:]})
		longest = max(longest, utf8.RuneCountInString(group.Group))
	}
	list.columns = []column{{"GROUP", longest + 10}}
	for _, name := range []string{"type", "state"} {
		if c.has(name) {
			list.columns = append(list.columns, column{strings.ToUpper(name), 20})
		}
	}
	c.printf("%s", &list)
	return nil
}

func deleteGroups(ctx context.Context, c *call, client *admin.Client) error {
	names, err := chosenGroups(ctx, c, client)
	if err != nil {
		return err
	}
	var deleted, failures []string
	for _, name := range names {
		if err := client.DeleteGroup(ctx, name); err != nil {
			failures = append(failures, fmt.Sprintf("* Group '%s' could not be deleted due to: %s\n", name, withException(err)))
		} else {
			deleted = append(deleted, name)
		}
	}
	list := "'" + strings.Join(deleted, "', '") + "'"
	if len(failures) == 0 {
		c.printf("Deletion of requested consumer groups (%s) was successful.\n", list)
		return nil
	}
	c.printf("\nError: Deletion of some consumer groups failed:\n%s", strings.Join(failures, ""))
	if len(deleted) > 0 {
		c.printf("\nThese consumer groups were deleted successfully: %s\n", list)
	}
	return nil
}

func chosenPartitions(ctx context.Context, c *call, client *admin.Client) ([]admin.TopicPartition, error) {
	partitions, err := client.ChoosePartitions(ctx, c.values("topic"))
	if bad, ok := errors.AsType[*admin.PartitionListError](err); ok {
		return nil, misusef("Invalid partition '%s' specified in topic arg '%s'", bad.Item, bad.Choice)
	}
	return partitions, err
}

func deleteOffsets(ctx context.Context, c *call, client *admin.Client) error {
	partitions, err := chosenPartitions(ctx, c, client)
	if err != nil {
		return err
	}
	failures, err := client.DeleteOffsets(ctx, c.value("group"), partitions)
	switch {
	case err != nil:
		c.printf("\nError: %v\n", err)
	case len(failures) > 0:
		c.printf("\nError: Encountered some partition-level error, see the follow-up details.\n")
	default:
		c.printf("Request succeeded for deleting offsets from group %s.\n", c.value("group"))
	}
	outcomes := table{columns: []column{{"TOPIC", 15}, {"PARTITION", 10}, {"STATUS", -15}}}
	for _, p := range partitions {
		status := "Successful"
		if err := cmp.Or(err, failures[p]); err != nil {
			status = "Error: " + withException(err)
		}
		outcomes.add(map[string]string{"TOPIC": p.Topic, "PARTITION": fmt.Sprint(p.Partition), "STATUS": status})
	}
	c.printf("\n%s", &outcomes)
	return nil
}
