package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/wire"
)

const groupHelp = `--group shares a retained type's events among the workers with that NAME, at any relay.
Each event goes to one worker, and is handed out again if that worker fails. Without
--exec, an event is acknowledged once it is written out. A new group starts now, or at
--since, and keeps its filter. It belongs to the identity that made it; those that
it names with --members join as OWNER/NAME.
`

// groupFlags say which group to join, or what to do to it.
type groupFlags struct {
	name     string
	lease    duration
	parallel int
	members  []string

	create, backlog, remove bool
}

func (f *groupFlags) register(cmd *cobra.Command) {
	f.lease = duration(wire.DefaultLease)
	cmd.Flags().StringVar(&f.name, "group", "", "share the events with the other workers of the group `NAME`, or OWNER/NAME")
	cmd.Flags().Var(&f.lease, "lease", "for --group, how long a worker may be silent before its job goes to another")
	cmd.Flags().IntVar(&f.parallel, "parallel", 1, "for --group, run up to `N` commands at once")
	cmd.Flags().StringSliceVar(&f.members, "members", nil, "for --group, the `NAMES` or ids of the other identities that may join, with commas; '' for none")
	cmd.Flags().BoolVar(&f.create, "create", false, "make the group, or change its --members or --attempts, and exit")
	cmd.Flags().BoolVar(&f.backlog, "backlog", false, "print how many of the group's jobs are waiting, in flight and set aside, and exit")
	cmd.Flags().BoolVar(&f.remove, "delete", false, "delete the group, with its backlog and what it has set aside, and exit")
}

func (f *groupFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	if !given("group") {
		return needs(cmd, "group", "lease", "parallel", "members", "create", "backlog", "delete")
	}
	if _, _, r := wire.SplitGroupName(f.name); r != nil {
		return r
	}
	switch {
	case given("durable"):
		return badInputf("a group keeps its own place, at the relay; choose --group or --durable")
	case given("current"):
		return badInputf("a group shares a log, which has more than the current values; choose --group or --current")
	case given("pattern"):
		return badInputf("a pattern needs every event, and a group gives each to one worker; use --pattern with --durable")
	case given("until"), given("pace"):
		return badInputf("a group's jobs come in no fixed order, so it has no --until or --pace; end a worker with --idle or --count")
	case f.parallel < 1 || f.parallel > wire.MaxInFlight:
		return badInputf("--parallel must be from 1 to %d", wire.MaxInFlight)
	case time.Duration(f.lease) < wire.MinLease || time.Duration(f.lease) > wire.MaxLease:
		return badInputf("--lease must be from 100ms to 24h")
	case !given("exec") && given("parallel"):
		return needs(cmd, "exec", "parallel")
	case f.create:
		return alone(cmd, "create", "exec", "dead", "retry", "discard", "backlog", "delete")
	case f.backlog:
		return alone(cmd, "backlog", "exec", "dead", "retry", "discard", "delete", "since", "members", "attempts")
	case f.remove:
		return alone(cmd, "delete", "exec", "dead", "retry", "discard", "since", "members", "attempts")
	}
	return nil
}

// alone refuses the flags that would do nothing beside one with which sub exits at once.
func alone(cmd *cobra.Command, action string, others ...string) error {
	for _, name := range others {
		if cmd.Flags().Changed(name) {
			return badInputf("--%s does nothing with --%s, which exits at once; give each a command of its own", name, action)
		}
	}
	return nil
}

func (s *subRun) groupOptions() client.GroupOptions {
	from, _ := s.times.from("")
	options := client.GroupOptions{
		Name: s.group.name, Since: from.Since, Start: from.Start, Members: s.group.members,
		Lease: time.Duration(s.group.lease), InFlight: s.group.parallel, Spam: s.spam,
	}
	if s.exec.attemptsGiven {
		options.Attempts = s.exec.attempts
	}
	return options
}

// noteIgnoredSince says nothing if it cannot tell soon, and leaves any refusal to the join.
func (s *subRun) noteIgnoredSince(ctx context.Context, c *client.Client) {
	if options := s.groupOptions(); options.Since == 0 && options.Start.IsZero() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, answerGrace)
	defer cancel()
	if _, err := c.DescribeGroup(ctx, s.group.name); err == nil {
		note("the group %s exists and keeps its place, so --since is ignored; to read from then, make a group of another name", s.group.name)
	}
}

// join is to --group what subscribe is to a filter.
func (s *subRun) join(ctx context.Context, c *client.Client, eventType, filterText string, w *watchdog) (_ printer, caughtUp func() bool, _ error) {
	s.noteIgnoredSince(ctx, c)
	group, err := c.Join(ctx, eventType, filterText, s.groupOptions())
	m := &groupMember{subRun: s, stop: s.worker.stop, watchdog: w, client: c, jobs: group}
	return m.work, m.settled, err
}
