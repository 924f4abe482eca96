package standin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

// missing is the cell for a value that there is not.
const missing = "-"

func describeGroups(ctx context.Context, c *call, client *admin.Client) error {
	names, err := chosenGroups(ctx, c, client)
	if err != nil {
		return err
	}
	for _, name := range names {
		group, err := client.Group(ctx, name)
		if err != nil {
			return err
		}
		switch group.State {
		case "Empty":
			c.warnf("\nConsumer group '%s' has no active members.", name)
		case "PreparingRebalance", "CompletingRebalance", "Assigning", "Reconciling":
			c.warnf("\nWarning: Consumer group '%s' is rebalancing.", name)
		}
		switch {
		case c.has("state"):
			c.printf("\n%s", stateTable(group, c.has("verbose")))
		case c.has("members"):
			c.printf("\n%s", membersTable(group, c.has("verbose")))
		default:
			lags, err := client.Lag(ctx, group)
			if err != nil {
				return err
			}
			if offsets := offsetsTable(group, lags, c.has("verbose")); len(offsets.rows) > 0 {
				c.printf("\n%s", offsets)
			}
		}
	}
	return nil
}

func numberIf[N int32 | int64](known bool, number N) string {
	if !known {
		return missing
	}
	return strconv.FormatInt(int64(number), 10)
}

func stateTable(group admin.Group, verbose bool) *table {
	t := &table{columns: []column{{"GROUP", 15}, {"COORDINATOR (ID)", 25}, {"ASSIGNMENT-STRATEGY", 20}, {"STATE", 20}}}
	if verbose {
		t.columns = append(t.columns, column{"GROUP-EPOCH", 15}, column{"TARGET-ASSIGNMENT-EPOCH", 25})
	}
	t.columns = append(t.columns, column{"#MEMBERS", 0})
	t.add(map[string]string{
		"GROUP": group.Name, "COORDINATOR (ID)": fmt.Sprintf("%s:%d  (%d)", group.Coordinator.Host, group.Coordinator.Port, group.Coordinator.ID),
		"ASSIGNMENT-STRATEGY": cmp.Or(group.Assignor, missing), "STATE": group.State, "#MEMBERS": strconv.Itoa(len(group.Members)),
		"GROUP-EPOCH": numberIf(!group.Classic, group.Epoch), "TARGET-ASSIGNMENT-EPOCH": numberIf(!group.Classic, group.TargetEpoch),
	})
	return t
}

// memberRow starts a row with the cells that say who a member is. There may be none.
func memberRow(group admin.Group, m *admin.Member) map[string]string {
	if m == nil {
		return map[string]string{"GROUP": group.Name, "CONSUMER-ID": missing, "HOST": missing, "CLIENT-ID": missing}
	}
	return map[string]string{"GROUP": group.Name, "CONSUMER-ID": m.ID, "GROUP-INSTANCE-ID": m.InstanceID, "HOST": m.Host, "CLIENT-ID": m.ClientID}
}

func membersTable(group admin.Group, verbose bool) *table {
	t := &table{columns: []column{{"GROUP", 15}, {"CONSUMER-ID", 15}}}
	if slices.ContainsFunc(group.Members, func(m admin.Member) bool { return m.InstanceID != "" }) {
		t.columns = append(t.columns, column{"GROUP-INSTANCE-ID", 17})
	}
	t.columns = append(t.columns, column{"HOST", 15}, column{"CLIENT-ID", 15}, column{"#PARTITIONS", 15})
	if verbose {
		t.columns = append(t.columns, column{"CURRENT-EPOCH", 15}, column{"CURRENT-ASSIGNMENT", 20}, column{"TARGET-EPOCH", 15}, column{"TARGET-ASSIGNMENT", 20})
	} else {
		t.columns = append(t.columns, column{}) // Kafka's lines end in a space
	}
	for _, m := range group.Members {
		row := memberRow(group, &m)
		row["#PARTITIONS"] = strconv.Itoa(len(m.Assigned))
		row["CURRENT-EPOCH"], row["TARGET-EPOCH"] = numberIf(!group.Classic, m.Epoch), numberIf(!group.Classic, group.TargetEpoch)
		row["CURRENT-ASSIGNMENT"], row["TARGET-ASSIGNMENT"] = assignmentCell(m.Assigned), assignmentCell(m.Target)
		t.add(row)
	}
	return t
}

// assignmentCell spells sorted partitions as orders:0,1;refunds:2.
func assignmentCell(partitions []admin.TopicPartition) string {
	var cell strings.Builder
	for i, p := range partitions {
		if i > 0 && p.Topic == partitions[i-1].Topic {
			fmt.Fprintf(&cell, ",%d", p.Partition)
		} else {
			fmt.Fprintf(&cell, ";%s:%d", p.Topic, p.Partition)
		}
	}
	return cmp.Or(strings.TrimPrefix(cell.String(), ";"), missing)
}

func offsetsTable(group admin.Group, lags []admin.Lag, verbose bool) *table {
	t := &table{columns: []column{{"GROUP", 15}, {"TOPIC", 15}, {"PARTITION", 10}}}
	if verbose {
		t.columns = append(t.columns, column{"LEADER-EPOCH", 15})
	}
	t.columns = append(t.columns, column{"CURRENT-OFFSET", 15}, column{"LOG-END-OFFSET", 15}, column{"LAG", 15},
		column{"CONSUMER-ID", 15}, column{"HOST", 15}, column{"CLIENT-ID", 0})
	for _, lag := range lags {
		records, known := lag.Records()
		row := memberRow(group, lag.Owner)
		row["TOPIC"], row["PARTITION"], row["LAG"] = lag.Topic, numberIf(true, lag.Partition), numberIf(known, records)
		row["LEADER-EPOCH"] = numberIf(lag.LeaderEpoch >= 0, lag.LeaderEpoch)
		row["CURRENT-OFFSET"], row["LOG-END-OFFSET"] = numberIf(lag.Committed >= 0, lag.Committed), numberIf(lag.End >= 0, lag.End)
		t.add(row)
	}
	return t
}
