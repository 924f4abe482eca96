package console

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tidemark-broker/tidemark/internal/admin"
)

// maxTopicsNamed bounds a row's list of topics.
const maxTopicsNamed = 3

type groupsView struct {
	Groups  page[groupRow] `json:"groups"`
	Unknown []string       `json:"unknown"`
}

type groupRow struct {
	Name       string   `json:"name"`
	State      string   `json:"state"`
	Topics     []string `json:"topics"`
	MoreTopics int      `json:"moreTopics"`
	// Lag is -1 while any partition's is unknown.
	Lag int64 `json:"lag"`
}

type groupView struct {
	Name        string        `json:"name"`
	State       string        `json:"state"`
	Classic     bool          `json:"classic"`
	Assignor    string        `json:"assignor"`
	Coordinator int32         `json:"coordinator"`
	Verdict     admin.Verdict `json:"verdict"`
	// Members has a page of them at most.
	Members     []memberRow  `json:"members"`
	MemberCount int          `json:"memberCount"`
	Partitions  page[lagRow] `json:"partitions"`
}

type memberRow struct {
	ID         string `json:"id"`
	ClientID   string `json:"clientId"`
	Host       string `json:"host"`
	Partitions int    `json:"partitions"`
}

type lagRow struct {
	Topic         string `json:"topic"`
	Partition     int32  `json:"partition"`
	Committed     int64  `json:"committed"`
	HighWatermark int64  `json:"highWatermark"`
	Lag           int64  `json:"lag"`
	// Owner is a client id, or nil if no member has the partition.
	Owner *string `json:"owner"`
}

func (v visit) groups(ctx context.Context) (any, error) {
	var view groupsView
	listed, err := v.client.Groups(ctx)
	if failed, ok := errors.AsType[*kadm.ShardErrors](err); ok && !failed.AllFailed {
		view.Unknown = append(view.Unknown, "Some groups: "+err.Error())
	} else if err != nil {
		return nil, err
	}
	wanted := pageOf(v, matching(v, listed, func(g kadm.ListedGroup) string { return g.Group }), rowsPerPage)
	commits, gaps := v.commitsOf(ctx, namesOf(wanted.Items))
	var topics []string
	for _, group := range commits {
		topics = slices.AppendSeq(topics, maps.Keys(group.Fetched))
	}
	all, unknown, err := v.statesOf(ctx, topics...)
	view.Unknown = slices.Concat(view.Unknown, gaps, unknown)
	view.Groups = shown(wanted, func(g kadm.ListedGroup) groupRow {
		topics := slices.Sorted(maps.Keys(commits[g.Group].Fetched))
		named := min(len(topics), maxTopicsNamed)
		return groupRow{g.Group, g.State, append([]string{}, topics[:named]...), len(topics) - named, all.totalLag(commits[g.Group])}
	})
	return view, err
}

// totalLag is -1 if any part of it is unknown.
func (all states) totalLag(commits kadm.FetchOffsetsResponse) (total int64) {
	known := commits.Err == nil
	commits.Fetched.Each(func(commit kadm.OffsetResponse) {
		if commit.At >= 0 {
			lag := lagOf(all.find(commit.Topic, commit.Partition), commit.At)
			total, known = total+lag, known && lag >= 0
		}
	})
	if !known {
		return -1
	}
	return total
}

func (v visit) group(ctx context.Context) (any, error) {
	name := v.parameter("name")
	if name == "" {
		return nil, failf(http.StatusBadRequest, "give a group's name")
	}
	group, err := v.client.Group(ctx, name)
	if err != nil {
		return nil, err
	}
	view := groupView{
		Name: name, State: group.State, Classic: group.Classic, Assignor: group.Assignor, Coordinator: group.Coordinator.ID,
		Members: []memberRow{}, MemberCount: len(group.Members),
	}
	slices.SortFunc(group.Members, func(a, b admin.Member) int { return cmp.Compare(a.ID, b.ID) })
	for _, m := range group.Members[:min(len(group.Members), rowsPerPage)] {
		view.Members = append(view.Members, memberRow{m.ID, m.ClientID, m.Host, len(m.Assigned)})
	}
	if view.Partitions, err = v.lagRows(ctx, group); err != nil {
		return nil, err
	}
	view.Verdict, err = v.client.Why(ctx, name)
	return view, err
}

// lagRows covers each partition that the group has a commit or an owner for.
func (v visit) lagRows(ctx context.Context, group admin.Group) (page[lagRow], error) {
	committed, err := v.client.Committed(ctx, group.Name)
	if err != nil {
		return page[lagRow]{}, err
	}
	owners := map[admin.TopicPartition]*string{}
	for p := range committed {
		owners[p] = nil
	}
	for _, m := range group.Members {
		for _, p := range m.Assigned {
			owners[p] = &m.ClientID
		}
	}
	wanted := pageOf(v, slices.SortedFunc(maps.Keys(owners), admin.TopicPartition.Compare), rowsPerPage)
	all, _, err := v.statesOf(ctx, shown(wanted, func(p admin.TopicPartition) string { return p.Topic }).Items...) // the verdict has the gaps
	return shown(wanted, func(p admin.TopicPartition) lagRow {
		row := lagRow{Topic: p.Topic, Partition: p.Partition, Committed: admin.NoOffset, HighWatermark: admin.NoOffset, Owner: owners[p]}
		if commit, found := committed[p]; found {
			row.Committed = commit.At
		}
		s := all.find(p.Topic, p.Partition)
		if row.Lag = lagOf(s, row.Committed); s != nil {
			row.HighWatermark = s.HighWatermark
		}
		return row
	}), err
}
