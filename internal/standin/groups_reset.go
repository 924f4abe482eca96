package standin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

func resetScenarios() []string {
	return []string{"to-earliest", "to-latest", "to-current", "to-offset", "shift-by", "to-datetime", "by-duration", "from-file"}
}

func resetOffsets(ctx context.Context, c *call, client *admin.Client) error {
	if !c.has("execute") && !c.has("dry-run") {
		c.warnf("WARN: No action will be performed as the --execute option is missing.")
	}
	groups, err := chosenGroups(ctx, c, client)
	if err != nil {
		return err
	}
	results := table{columns: []column{{"GROUP", 15}, {"TOPIC", 15}, {"PARTITION", 10}, {"NEW-OFFSET", 0}}}
	for _, group := range groups {
		moves, err := resetGroup(ctx, c, client, group)
		if active, ok := errors.AsType[*admin.ActiveGroupError](err); ok {
			c.printf("\nError: Assignments can only be reset if the group '%s' is inactive, but the current state is %s.\n", group, active.State)
		} else if err != nil {
			return err
		}
		for _, move := range moves {
			results.add(map[string]string{"GROUP": group, "TOPIC": move.Topic, "PARTITION": fmt.Sprint(move.Partition), "NEW-OFFSET": fmt.Sprint(move.To)})
		}
	}
	if !c.has("export") {
		c.printf("\n%s", &results)
		return nil
	}
	var lines [][]string
	for _, row := range results.rows {
		line := []string{row["GROUP"], row["TOPIC"], row["PARTITION"], row["NEW-OFFSET"]}
		if len(c.values("group")) == 1 {
			line = line[1:]
		}
		lines = append(lines, line)
	}
	defer c.printf("\n")
	return csv.NewWriter(c.Stdout).WriteAll(lines)
}

func resetGroup(ctx context.Context, c *call, client *admin.Client, group string) ([]admin.Move, error) {
	reset := admin.Reset{Group: group}
	var err error
	switch {
	case c.has("from-file"):
		reset.Offsets, err = readResetPlan(c.value("from-file"), group)
		reset.Partitions = slices.SortedFunc(maps.Keys(reset.Offsets), admin.TopicPartition.Compare)
	case c.has("all-topics"):
		reset.Partitions, err = client.CommittedPartitions(ctx, group)
	case c.has("topic"):
		reset.Partitions, err = chosenPartitions(ctx, c, client)
	default:
		err = misuse("One of the reset scopes should be defined: --all-topics, --topic.")
	}
	if err = cmp.Or(err, readScenario(c, &reset)); err != nil {
		return nil, err
	}
	moves, err := client.PlanReset(ctx, reset)
	for _, move := range moves {
		if move.Wanted == admin.NoOffset && reset.Kind == admin.ToTime {
			c.printf("\nWarn: Partition %d from topic %s is empty. Falling back to latest known offset.\n", move.Partition, move.Topic)
		} else if move.Wanted != move.To {
			c.warnf("WARN New offset (%d) is outside the log of %s. Value will be set to %d.", move.Wanted, move.TopicPartition, move.To)
		}
	}
	if err == nil && c.has("execute") {
		err = client.ApplyReset(ctx, group, moves)
	}
	return moves, err
}

func readScenario(c *call, reset *admin.Reset) (err error) {
	switch scenario, _ := c.oneOf(resetScenarios()...); scenario {
	case "to-earliest":
		reset.Kind = admin.ToEarliest
	case "to-latest":
		reset.Kind = admin.ToLatest
	case "to-current":
		reset.Kind = admin.ToCurrent
	case "from-file":
		reset.Kind = admin.ToOffsets
	case "shift-by":
		reset.Kind = admin.ByShift
		reset.Shift, err = c.number(scenario, 64)
	case "to-offset":
		reset.Kind = admin.ToOffset
		reset.Offset, err = c.number(scenario, 64)
	case "to-datetime":
		reset.Kind = admin.ToTime
		reset.Time, err = parseDateTime(c.value(scenario))
	case "by-duration":
		var ago time.Duration
		ago, err = parseISODuration(c.value(scenario))
		reset.Kind, reset.Time = admin.ToTime, time.Now().Add(-ago)
	}
	return err
}

func parseDateTime(text string) (time.Time, error) {
	for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
		if parsed, err := time.Parse("2006-01-02T15:04:05"+zone, text); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, misusef("Cannot parse the time %q: write it as 2026-01-31T23:59:00.000, in UTC or with a zone such as +01:00", text)
}

func parseISODuration(text string) (time.Duration, error) {
	parts := regexp.MustCompile(`^P(?:(\d{1,5})D)?(?:T((?:\d+H)?(?:\d+M)?(?:[\d.]+S)?))?$`).FindStringSubmatch(strings.ToUpper(text))
	if parts != nil && parts[1]+parts[2] != "" {
		days, _ := strconv.Atoi(parts[1])
		if duration, err := time.ParseDuration(fmt.Sprintf("%dh%s", 24*days, strings.ToLower(parts[2]))); err == nil {
			return duration, nil
		}
	}
	return 0, misusef("Cannot parse the duration %q: write it as PnDTnHnMnS, such as PT15M", text)
}

// readResetPlan takes lines of topic, partition and offset, with or without a group before them.
func readResetPlan(path, group string) (map[admin.TopicPartition]int64, error) {
	file, err := admin.ReadFile(path)
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(file, []byte("\uFEFF"))))
	reader.FieldsPerRecord = -1
	offsets := map[admin.TopicPartition]int64{}
	for {
		cells, err := reader.Read()
		switch {
		case errors.Is(err, io.EOF) && len(offsets) == 0:
			return nil, misusef("No reset plan for group %s found in %s", group, path)
		case errors.Is(err, io.EOF):
			return offsets, nil
		case err != nil:
			return nil, misusef("%s: %v", path, err)
		case strings.TrimSpace(strings.Join(cells, "")) == "", len(cells) == 4 && cells[0] != group:
			continue
		case len(cells) == 4:
			cells = cells[1:]
		}
		if len(cells) == 3 {
			partition, badPartition := strconv.ParseUint(strings.TrimSpace(cells[1]), 10, 31)
			offset, badOffset := strconv.ParseInt(strings.TrimSpace(cells[2]), 10, 64)
			if badPartition == nil && badOffset == nil {
				offsets[admin.TopicPartition{Topic: strings.TrimSpace(cells[0]), Partition: int32(partition)}] = offset
				continue
			}
		}
		line, _ := reader.FieldPos(0)
		return nil, misusef("%s, line %d: write TOPIC,PARTITION,OFFSET or GROUP,TOPIC,PARTITION,OFFSET", path, line)
	}
}
