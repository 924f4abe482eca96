package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-broker/tidemark/internal/insight"
)

// Cause is why a group does not move. Scripts may rely on the values.
type Cause string

// The causes.
const (
	NoMembers        Cause = "no-members"
	RebalanceHeldUp  Cause = "rebalance-held-up"
	NoLeader         Cause = "no-leader"
	UnderMinimumISR  Cause = "under-minimum-isr"
	OffsetBelowStart Cause = "offset-below-start"
	OpenTransaction  Cause = "open-transaction"
	Unassigned       Cause = "unassigned"
)

const (
	// findingsPerCause keeps a broker's failure from being told once for each of a thousand partitions.
	findingsPerCause = 5
	// usualTransaction is an age below which an open transaction is just work in progress.
	usualTransaction = time.Second
)

// Finding is one thing that holds a group back. Its sentences quote names that clients chose.
type Finding struct {
	Cause  Cause  `json:"cause"`
	Reason string `json:"reason"`
	Remedy string `json:"remedy"`
}

// Verdict is why a group is not moving, or that nothing holds it back.
type Verdict struct {
	Group string `json:"group"`
	// Summary is one sentence on the whole.
	Summary  string    `json:"summary"`
	Lag      int64     `json:"lag"`
	Findings []Finding `json:"findings"`
	// Unknown is what could not be found out.
	Unknown []string `json:"unknown"`
}

// inquiry is a verdict in the making.
type inquiry struct {
	client *Client
	Verdict
	group Group
	found map[Cause]int
}

// Why looks for what keeps a group from moving.
func (c *Client) Why(ctx context.Context, name string) (Verdict, error) {
	group, err := c.Group(ctx, name)
	if err != nil {
		return Verdict{}, err
	}
	committed, err := c.Committed(ctx, name)
	if err != nil {
		return Verdict{}, err
	}
	q := &inquiry{client: c, group: group, found: map[Cause]int{}, Verdict: Verdict{Group: name, Findings: []Finding{}, Unknown: []string{}}}
	q.examineMembers(ctx)

	owned, topics := map[TopicPartition]bool{}, map[string]bool{}
	for p := range committed {
		topics[p.Topic] = true
	}
	for _, m := range group.Members {
		for _, p := range m.Assigned {
			owned[p], topics[p.Topic] = true, true
		}
	}
	if len(topics) > 0 {
		states, unknown, err := c.PartitionStates(ctx, slices.Collect(maps.Keys(topics))...)
		if err != nil {
			return Verdict{}, err
		}
		q.Unknown = append(q.Unknown, unknown...)
		for i := range states {
			s := &states[i]
			if commit, found := committed[s.TopicPartition]; found {
				q.examinePartition(ctx, s, commit.At, owned[s.TopicPartition])
			} else if owned[s.TopicPartition] {
				q.examinePartition(ctx, s, NoOffset, true)
			}
		}
	}
	q.summarize()
	return q.Verdict, nil
}

func (q *inquiry) add(cause Cause, reason, remedy string) {
	if q.found[cause]++; q.found[cause] <= findingsPerCause {
		q.Findings = append(q.Findings, Finding{cause, reason, remedy})
	}
}

func (q *inquiry) summarize() {
	var total int
	for _, count := range q.found {
		total += count
	}
	switch {
	case total > len(q.Findings):
		q.Summary = fmt.Sprintf("The group is held back in %d places, of which these are the first of each kind.", total)
	case total > 0:
		q.Summary = "The group is held back."
	case q.Lag == 0:
		q.Summary = "The group has read all that there is."
	default:
		q.Summary = fmt.Sprintf("Nothing in the cluster holds the group back. If its lag of %d does not fall, its consumers are slow, paused or not committing.", q.Lag)
	}
}

func (q *inquiry) examineMembers(ctx context.Context) {
	switch {
	case len(q.group.Members) == 0:
		q.add(NoMembers, "The group has no members, so nobody reads for it, unless a consumer assigns itself partitions.",
			"Start a consumer with this group id. If one is running, its log will say why it left or cannot join.")
		return
	case q.group.State == "Stable":
		return
	}
	activities, err := q.client.Activities(ctx, q.group.Name)
	activity, found := activities[q.group.Name]
	if !found && err != nil {
		q.add(RebalanceHeldUp, fmt.Sprintf("The group is in a rebalance (%s).", q.group.State), "If that lasts, look for a member that has stopped polling.")
		if errors.Is(err, ErrNotTidemark) {
			q.Unknown = append(q.Unknown, "Which member the rebalance waits for: only Tidemark tells.")
		} else {
			q.Unknown = append(q.Unknown, "Which member the rebalance waits for: "+err.Error())
		}
	}
	for _, h := range activity.Holdups {
		owed := map[string]string{
			insight.OwesJoin:       "has not joined again",
			insight.OwesAssignment: "leads the group and has not sent the assignment",
			insight.OwesRevocation: "has not given up partitions that others are to have",
		}[h.Owes]
		remedy := "It is probably stuck on a record, between two polls. Restart it"
		if h.DeadlineMs > 0 {
			remedy += fmt.Sprintf(", or wait %v for the group to drop it", max(time.Until(time.UnixMilli(h.DeadlineMs)), 0).Round(time.Second))
		}
		q.add(RebalanceHeldUp, fmt.Sprintf("A rebalance waits for member %q (client %q at %s), which %s.", h.MemberID, h.ClientID, strings.TrimPrefix(h.Host, "/"), owed), remedy+".")
	}
}

// examinePartition takes NoOffset for a partition that has an owner and no commit.
func (q *inquiry) examinePartition(ctx context.Context, s *PartitionState, committed int64, owned bool) {
	switch missing := slices.DeleteFunc(slices.Clone(s.Replicas), func(id int32) bool { return slices.Contains(s.ISR, id) }); {
	case s.Leader < 0:
		q.add(NoLeader, fmt.Sprintf("%s has no leader, so it cannot be read.", s), fmt.Sprintf("Start the brokers that hold it: %v.", s.Replicas))
	case s.UnderMinimum():
		q.add(UnderMinimumISR, fmt.Sprintf("%s has %d in sync of the %d replicas that it needs, so its high watermark stays at %d and no later record can be read.",
			s, len(s.ISR), s.MinISR, s.HighWatermark), fmt.Sprintf("Bring back brokers %v, or lower the topic's min.insync.replicas.", missing))
	}
	if s.HighWatermark == NoOffset {
		return
	}
	lag := max(s.HighWatermark-max(committed, s.Start), 0)
	q.Lag += lag
	if committed != NoOffset && committed < s.Start {
		q.add(OffsetBelowStart, fmt.Sprintf("The group's offset in %s is %d, and the log starts at %d: records were deleted before it read them.", s, committed, s.Start),
			"Reset the group's offsets to the earliest, or set auto.offset.reset on its consumers. A longer retention keeps it from happening again.")
	}
	if s.LastStable != NoOffset && s.LastStable < s.HighWatermark && committed <= s.LastStable {
		q.examineTransaction(ctx, s)
	}
	if !owned && lag > 0 && q.group.State == "Stable" {
		q.add(Unassigned, fmt.Sprintf("No member is assigned %s, where the group has a lag of %d.", s, lag),
			"Subscribe a member to the topic, or delete the group's offsets for it if it is no longer read.")
	}
}

// examineTransaction finds the owner of the transaction at the last stable offset.
func (q *inquiry) examineTransaction(ctx context.Context, s *PartitionState) {
	reason := fmt.Sprintf("An open transaction keeps read_committed consumers from passing offset %d of %s.", s.LastStable, s)
	remedy := "Have its producer commit or abort, or wait for its timeout."
	if q.found[OpenTransaction] >= findingsPerCause {
		q.add(OpenTransaction, reason, remedy)
		return
	}
	producer, owner, err := q.client.ownerOfTransaction(ctx, s)
	switch age := time.Since(time.UnixMilli(owner.StartTimestamp)); {
	case err != nil:
		q.Unknown = append(q.Unknown, fmt.Sprintf("Whose transaction is open in %s: %v", s, err))
	case producer < 0 || owner.TxnID != "" && age < usualTransaction:
		return // it has just ended, or just begun
	case owner.TxnID == "":
		reason += fmt.Sprintf(" It is producer %d's, and no coordinator shows it to you.", producer)
		remedy = fmt.Sprintf("If it stays, it hangs: kafka-transactions abort --topic %s --partition %d --start-offset %d.", s.Topic, s.Partition, s.LastStable)
	default:
		reason += fmt.Sprintf(" Transactional id %q (producer %d) began it %v ago.", owner.TxnID, producer, age.Round(time.Second))
		remedy = fmt.Sprintf("Have that producer commit or abort, or restart it. Otherwise the transaction times out in %v.",
			max(time.Duration(owner.TimeoutMillis)*time.Millisecond-age, 0).Round(time.Second))
	}
	q.add(OpenTransaction, reason, remedy)
}

// ownerOfTransaction gives -1 if no transaction starts at the last stable offset, and no id if no coordinator has one under way.
func (c *Client) ownerOfTransaction(ctx context.Context, s *PartitionState) (producer int64, owner kadm.DescribedTransaction, err error) {
	var partition kadm.TopicsSet
	partition.Add(s.Topic, s.Partition)
	described, err := c.admin.DescribeProducers(ctx, partition)
	if err != nil {
		return -1, owner, explained(err, "")
	}
	producers := described.SortedProducers()
	place := slices.IndexFunc(producers, func(p kadm.DescribedProducer) bool { return p.CurrentTxnStartOffset == s.LastStable })
	if place < 0 {
		return -1, owner, nil
	}
	producer = producers[place].ProducerID
	listed, err := c.admin.ListTransactions(ctx, []int64{producer}, []string{"Ongoing", "PrepareCommit", "PrepareAbort"})
	if err != nil || len(listed) == 0 {
		return producer, owner, explained(err, "")
	}
	transactions, err := c.admin.DescribeTransactions(ctx, listed.TransactionalIDs()...)
	owner, err = only(transactions.Sorted(), err)
	return producer, owner, err
}
