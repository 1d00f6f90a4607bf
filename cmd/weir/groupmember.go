package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// answerGrace is how long a member that is stopping waits for the group to save a job's outcome.
	answerGrace = 2 * time.Second
	// printAhead is how many acks a member without --exec may wait for at once, so that they share a sync.
	printAhead = 64
)

// A groupMember does the jobs of a group.
type groupMember struct {
	*subRun
	stop     context.Context // as a worker's
	watchdog *watchdog
	client   *client.Client
	jobs     *client.Group

	running  *errgroup.Group
	begun    atomic.Int64 // jobs that count for --count, or are going to
	attempts atomic.Int64 // the group's, once a failure has made them matter
	waiting  atomic.Int64 // jobs that it has failed, and that are not yet due again
}

// settled keeps --idle from ending the run between two attempts at a job.
func (m *groupMember) settled() bool { return m.jobs.CaughtUp() && m.waiting.Load() == 0 }

// work takes jobs until ctx ends, and then leaves the group, which gives others what is unfinished.
func (m *groupMember) work(ctx context.Context, _ *bufio.Writer) error {
	m.watchdog.setWaiting(true)
	var taking context.Context
	m.running, taking = errgroup.WithContext(ctx)
	m.running.SetLimit(m.group.parallel + printAhead)
	for range m.group.parallel {
		m.running.Go(func() error { return m.takeJobs(taking) })
	}
	err := whyEnded(ctx, m.running.Wait())
	return cmp.Or(m.jobs.Close(), err)
}

// takeJobs never asks for a job that --count would leave undone.
func (m *groupMember) takeJobs(ctx context.Context) error {
	sh := &shell{command: m.exec.command}
	defer sh.group.kill()
	for m.count == 0 || m.begun.Add(1) <= m.count {
		for finished := false; !finished; {
			j, err := m.jobs.Next(ctx)
			switch {
			case errors.Is(err, client.ErrGap):
				m.noteGap(err)
				continue
			case errors.Is(err, context.Canceled):
				return nil // so that a job which is still running can be the cause of an error
			case err != nil:
				return err
			}
			if finished, err = m.do(ctx, sh, j); err != nil {
				return err
			}
		}
		m.printed.Add(1)
	}
	return nil
}

// do makes one attempt, and reports whether the job is now done or set aside.
func (m *groupMember) do(ctx context.Context, sh *shell, j *client.Job) (finished bool, _ error) {
	defer m.watchdog.work()()
	stopExtending := m.extend(j)
	err := m.attempt(m.stop, sh, eventJob(j.Message), j.Attempt)
	stopExtending()
	if _, failed := errors.AsType[jobFailure](err); failed {
		return m.fail(ctx, j, err)
	}
	if err != nil {
		return false, err
	}
	if m.exec.command != "" {
		return true, m.ack(ctx, j)
	}
	m.running.Go(func() error { return m.ack(ctx, j) })
	return true, nil
}

// extend keeps a job's lease. If that is lost the command goes on, since its ack still counts.
func (m *groupMember) extend(j *client.Job) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var extending sync.WaitGroup
	extending.Go(func() {
		var err error
		for err == nil && async.Sleep(ctx, m.jobs.Lease()/3) {
			err = j.Extend(ctx)
		}
		if errors.Is(err, client.ErrLeaseLost) {
			note("the lease of %s has run out, so another worker may do that job too; give a longer --lease", j.ID())
		}
	})
	return func() {
		cancel()
		extending.Wait()
	}
}

func (m *groupMember) ack(ctx context.Context, j *client.Job) error {
	ctx, cancel := withGrace(ctx, answerGrace)
	defer cancel()
	if err := j.Ack(ctx); err != nil {
		return unconfirmed(ctx, j, err)
	}
	return nil
}

func (m *groupMember) fail(ctx context.Context, j *client.Job, failure error) (setAside bool, _ error) {
	ctx, cancel := withGrace(ctx, answerGrace)
	defer cancel()
	if err := j.Fail(ctx, failure.Error()); err != nil {
		return false, unconfirmed(ctx, j, err)
	}
	if m.attempts.Load() == 0 {
		info, _ := m.client.DescribeGroup(ctx, m.group.name) // the next failure asks again
		m.attempts.Store(int64(info.Attempts))
	}
	if attempts := m.attempts.Load(); attempts == 0 || int64(j.Attempt) < attempts {
		noteFailure(eventJob(j.Message), j.Attempt, failure, "it goes back to the group")
		m.waiting.Add(1)
		time.AfterFunc(wire.RetryWait(j.Attempt), func() { m.waiting.Add(-1) })
		return false, nil
	}
	if info, err := m.client.DescribeGroup(ctx, m.group.name); err == nil && info.NoRoom > 0 {
		noteFailure(eventJob(j.Message), j.Attempt, failure, "it goes back to the group, which has no room to set it aside; see --dead, and make room with --retry or --discard")
		return false, nil
	}
	noteFailure(eventJob(j.Message), j.Attempt, failure, setAsideNote)
	return true, nil
}

func unconfirmed(ctx context.Context, j *client.Job, err error) error {
	if ctx.Err() != nil {
		err = &client.Refusal{Reason: "unavailable", Message: "the relay does not answer", Temporary: true}
	}
	return fmt.Errorf("the group has not confirmed the outcome of %s, which may be done again: %w", j.ID(), err)
}

// withGrace returns a context that ends a while after ctx, or after this call if that is later.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return later, func() {
		unwatch()
		cancel()
	}
}
