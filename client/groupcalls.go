package client

import (
	"context"
	"iter"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// In this file a group's name is as in [GroupOptions]. Its owner, its members and the relay's
// admins may make each call, except that members may not discard or delete.

// GroupInfo describes a worker group and its backlog.
type GroupInfo struct {
	Owner    string   `json:"owner"`
	Name     string   `json:"name"`
	Type     string   `json:"type"`
	Filter   string   `json:"filter,omitempty"`
	Attempts int      `json:"attempts,omitzero"`
	Members  []string `json:"members,omitempty"`
	Home     string   `json:"home"` // the name of the relay that keeps it
	// OutOfReach says that the home has not answered, so that only the names and the type are known.
	OutOfReach bool `json:"out_of_reach,omitzero"`

	Workers  int `json:"workers"` // memberships in force
	Waiting  int `json:"waiting"`
	InFlight int `json:"in_flight"`
	SetAside int `json:"set_aside"`
	// NoRoom is how many jobs have had their attempts, but are still tried, for want of room to set them aside.
	NoRoom int `json:"no_room,omitzero"`
	// Counting says that more may be waiting than have been counted so far.
	Counting bool `json:"counting,omitzero"`
}

// A DeadJob is a verified event that a group has set aside after its last attempt.
type DeadJob struct {
	Message
	Attempts int
	Why      string // the last one failed, in a member's or the relay's words
	SetAside time.Time
}

// Groups describes the groups that the client's identity owns.
func (c *Client) Groups(ctx context.Context) ([]GroupInfo, error) { return c.describeGroups(ctx, "") }

// DescribeGroup describes one group.
func (c *Client) DescribeGroup(ctx context.Context, name string) (GroupInfo, error) {
	if err := checkGroupName(name); err != nil {
		return GroupInfo{}, err
	}
	return only(c.describeGroups(ctx, name))
}

func (c *Client) describeGroups(ctx context.Context, name string) (all []GroupInfo, _ error) {
	groups, err := call(ctx, c, admin.Groups, admin.GroupQuery{Name: name})
	for _, g := range groups {
		all = append(all, GroupInfo(g))
	}
	return all, err
}

// DeadJobs yields the events that a group has set aside, the oldest first. One that does not
// verify is a [*Gap]; any other error is the last.
func (c *Client) DeadJobs(ctx context.Context, name string) iter.Seq2[DeadJob, error] {
	return func(yield func(DeadJob, error) bool) {
		for query := (admin.GroupQuery{Name: name}); ; {
			page, err := call(ctx, c, admin.GroupDead, query)
			if err != nil {
				yield(DeadJob{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			v := NewVerifier(c.self.Roots())
			v.revoked = c.self.Revoked()
			for _, dead := range page {
				if !yield(v.openDead(&dead)) {
					return
				}
				query.After = dead.Number
			}
		}
	}
}

func (v *Verifier) openDead(dead *admin.DeadJob) (DeadJob, error) {
	m, refusal := v.open(dead.Proof)
	if refusal != nil {
		return DeadJob{}, &Gap{Events: 1, Cause: refusal}
	}
	m.mark = dead.Mark
	return DeadJob{m, dead.Attempts, printable(dead.Why, wire.MaxWhy), dead.Time}, nil
}

// RetryJobs makes jobs again of the events with some ids that a group has set aside, or of all of them
// if no id is given. Each has all its attempts anew. It returns how many there were.
func (c *Client) RetryJobs(ctx context.Context, name string, ids ...string) (int, error) {
	count, err := only(call(ctx, c, admin.GroupRetry, admin.GroupQuery{Name: name, IDs: ids}))
	return count.Events, err
}

// DiscardJobs is [Client.RetryJobs], but drops the events for good.
func (c *Client) DiscardJobs(ctx context.Context, name string, ids ...string) (int, error) {
	count, err := only(call(ctx, c, admin.GroupDiscard, admin.GroupQuery{Name: name, IDs: ids}))
	return count.Events, err
}

// DeleteGroup ends a group's memberships, and drops its place and the events that it has set aside.
func (c *Client) DeleteGroup(ctx context.Context, name string) error {
	_, err := call(ctx, c, admin.GroupDelete, admin.GroupQuery{Name: name})
	return err
}

func checkGroupName(name string) error {
	if _, _, r := wire.SplitGroupName(name); r != nil {
		return refusalOf(r)
	}
	return nil
}

// only returns the one item of an answer.
func only[Item any](items []Item, err error) (item Item, _ error) {
	switch {
	case err != nil:
		return item, err
	case len(items) != 1:
		return item, refusalOf(wire.Unexpected(wire.KindReply))
	default:
		return items[0], nil
	}
}
