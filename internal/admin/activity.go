package admin

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark-broker/tidemark/internal/insight"
)

// Activities tells when groups were last active and whom they wait for; all groups, if none is
// named. With an error, some are missing. Against Kafka it is ErrNotTidemark.
func (c *Client) Activities(ctx context.Context, groups ...string) (map[string]insight.Activity, error) {
	answers, err := askAll(ctx, c, answerTimeout, insight.DescribeActivity{Groups: groups})
	activities := map[string]insight.Activity{}
	for _, answer := range answers {
		if err == nil {
			err = refused(answer.ErrorCode, nil)
		}
		for _, activity := range answer.Groups {
			activities[activity.Group] = activity
		}
	}
	return activities, err
}

// IdleGroups lists the groups that have had neither a member nor a commit for so long, as far as is known.
func (c *Client) IdleGroups(ctx context.Context, idle time.Duration) (names []string, _ error) {
	activities, err := c.Activities(ctx)
	if err != nil {
		return nil, err
	}
	for name, a := range activities {
		if last := max(a.LastCommitMs, a.EmptySinceMs); a.Members == 0 && last > 0 && time.Since(time.UnixMilli(last)) >= idle {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}
