package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// idsInCall keeps a call that names set-aside events well within a frame.
const idsInCall = 1000

// manageGroup is for the flags with which sub takes no job.
func (s *subRun) manageGroup(eventType, filterText string, f *filter.Filter) error {
	c, err := s.dial(context.Background(), s.timeout, new(retryNotes).notify)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := s.timeout.bound(context.Background())
	defer cancel()
	if s.group.create {
		s.noteIgnoredSince(ctx, c)
		group, err := c.Join(ctx, eventType, filterText, s.groupOptions())
		if err != nil {
			return s.timeout.explain(err)
		}
		if err := group.Close(); err != nil {
			return err
		}
	}
	info, err := c.DescribeGroup(ctx, s.group.name)
	switch {
	case err != nil:
	case !event.Includes(eventType, info.Type) && !event.Includes(info.Type, eventType):
		err = badInputf("the group %q has the type %s; give that type, or check the group's name", s.group.name, printable(info.Type))
	case s.group.remove:
		err = s.deleteGroup(ctx, c, &info)
	case s.dead.given():
		all := filterText == "" && event.Includes(eventType, info.Type)
		err = s.manageDead(c, all, func(j job) bool { return j.matches(eventType, f) })
	default:
		err = s.printGroup(&info)
	}
	return s.timeout.explain(err)
}

func (s *subRun) deleteGroup(ctx context.Context, c *client.Client, info *client.GroupInfo) error {
	if err := c.DeleteGroup(ctx, s.group.name); err != nil {
		return err
	}
	return report(s.globals, info, "deleted the group %s, with %d waiting, %d in flight and %d set aside", s.group.name, info.Waiting, info.InFlight, info.SetAside)
}

func (s *subRun) printGroup(info *client.GroupInfo) error {
	if info.OutOfReach {
		return &client.Refusal{Reason: "unavailable", Temporary: true, Message: fmt.Sprintf("the relay %q keeps this group, and is out of reach; try again once it is back", info.Home)}
	}
	return printTable(s.globals, []*client.GroupInfo{info}, "GROUP WORKERS WAITING IN-FLIGHT SET-ASIDE ATTEMPTS RELAY MEMBERS FILTER", func(g *client.GroupInfo) []string {
		waiting := strconv.Itoa(g.Waiting)
		if g.Counting {
			waiting += "+"
		}
		return []string{
			g.Owner + "/" + g.Name, strconv.Itoa(g.Workers), waiting, strconv.Itoa(g.InFlight), strconv.Itoa(g.SetAside),
			strconv.Itoa(g.Attempts), g.Home, strings.Join(g.Members, ","), g.Filter,
		}
	})
}

// manageDead lists, retries or discards what a group has set aside. --timeout does not bound the
// listing, which takes as long as its reader does.
func (s *subRun) manageDead(c *client.Client, all bool, selects func(job) bool) error {
	change := c.RetryJobs
	if s.dead.discard {
		change = c.DiscardJobs
	}
	calls := [][]string{nil} // which is all, also those that no longer verify
	if !all || s.dead.list || s.count > 0 {
		ids, err := s.chooseDead(c, selects)
		if err != nil || !s.dead.retry && !s.dead.discard {
			return err
		}
		calls = slices.Collect(slices.Chunk(ids, idsInCall))
	}
	changed := 0
	for _, ids := range calls {
		ctx, cancel := s.timeout.bound(context.Background())
		n, err := change(ctx, s.group.name, ids...)
		cancel()
		if err != nil {
			return err
		}
		changed += n
	}
	s.dead.noteDone(changed)
	return nil
}

func (s *subRun) chooseDead(c *client.Client, selects func(job) bool) (ids []string, _ error) {
	for dead, err := range c.DeadJobs(context.Background(), s.group.name) {
		if errors.Is(err, client.ErrGap) {
			note("%v", err)
			continue
		}
		if err != nil {
			return nil, err
		}
		if j := eventJob(dead.Message); selects(j) {
			if err := s.listDead(j, dead.Attempts, dead.Why, dead.SetAside); err != nil {
				return nil, err
			}
			ids = append(ids, j.id())
		}
		if s.count > 0 && int64(len(ids)) == s.count {
			break
		}
	}
	return ids, nil
}
