package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/async"
)

// retryEvery is how often a durable name's worker looks for the jobs that --retry has put back.
const retryEvery = 500 * time.Millisecond

var errCounted = errors.New("--count is reached")

// A worker does the jobs of a subscription or a pattern, one at a time and in order.
type worker struct {
	*subRun
	stop     context.Context // ends at a signal; --idle and --timeout let a job take its time
	watchdog *watchdog
	setAside *setAside // nil unless it has a durable name

	mu     sync.Mutex // is held for a job
	shell  shell
	failed int64 // jobs that nothing keeps
}

// begin does the jobs that --retry has put back. With --exec it goes on looking for more, until end.
func (w *worker) begin(ctx context.Context, cancel context.CancelCauseFunc) (end func(), _ error) {
	var retrying sync.WaitGroup
	end = func() {
		cancel(nil)
		retrying.Wait()
		w.shell.group.kill()
	}
	if w.durable == "" {
		return end, nil
	}
	var err error
	if w.setAside, err = openSetAside(w.globals, w.durable); err != nil {
		return end, err
	}
	if err := w.retry(); err != nil || w.exec.command == "" {
		return end, err
	}
	retrying.Go(func() {
		for async.Sleep(ctx, retryEvery) {
			if err := w.retry(); err != nil {
				cancel(workerStopped{err})
			}
		}
	})
	return end, nil
}

// A workerStopped is the cause with which a worker ends its own subscription.
type workerStopped struct{ error }

// follow acknowledges each event before it takes the next, and none that is unfinished.
func (w *worker) follow(ctx context.Context, sub *client.Subscription) error {
	for !w.counted() {
		w.watchdog.setWaiting(true)
		m, err := sub.Next(ctx)
		switch {
		case errors.Is(err, io.EOF):
			return sub.Ack()
		case errors.Is(err, client.ErrGap):
			w.noteGap(err)
		case err != nil:
			return cmp.Or(sub.Ack(), whyEnded(ctx, err))
		case m.Deleted():
			noteDeletion(&m)
		default:
			if err := w.do(eventJob(m)); err != nil {
				return err
			}
		}
		if err := sub.Ack(); err != nil {
			return err
		}
	}
	return nil
}

// do returns nil if the job may be acknowledged, since it is done or set aside.
func (w *worker) do(j job) error {
	failure, err := w.try(j)
	if failure == nil || w.setAside == nil {
		return err
	}
	return w.setAside.add(j, w.exec.attempts, failure)
}

// try makes all the attempts at a job, and returns the last one's failure if none succeeds.
func (w *worker) try(j job) (failure, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.counted() {
		return nil, errCounted
	}
	defer w.watchdog.work()()
	pauses := retryPauses()
	for attempt := 1; w.stop.Err() == nil; attempt++ {
		err := w.attempt(w.stop, &w.shell, j, attempt)
		if _, failed := errors.AsType[jobFailure](err); !failed && err != nil {
			return nil, err
		}
		if err == nil || attempt == w.exec.attempts {
			w.finish(j, attempt, err)
			return err, nil
		}
		pause := pauses.Next()
		noteFailure(j, attempt, err, fmt.Sprint("trying again in ", pause))
		async.Sleep(w.stop, pause)
	}
	return nil, errInterrupted
}

func (w *worker) finish(j job, attempt int, failure error) {
	w.printed.Add(1)
	switch {
	case failure == nil:
	case w.setAside != nil:
		noteFailure(j, attempt, failure, setAsideNote)
	default:
		w.failed++
		noteFailure(j, attempt, failure, "only --durable or --group would keep it")
	}
}

// retry does the jobs that --retry has put back.
func (w *worker) retry() error {
	dead, retry := w.setAside.dead, w.setAside.retry
	keys, err := retry.Keys()
	if err != nil {
		return err
	}
	for _, key := range keys {
		j, _, failure := w.setAside.read(retry, key)
		if failure != nil {
			note("%s is set aside again: %s", key, printable(failure.Error()))
			err = retry.Move(dead, key)
		} else {
			err = w.redo(key, j)
		}
		if err != nil {
			return err
		}
	}
	if w.counted() {
		return errCounted
	}
	return nil
}

func (w *worker) redo(key string, j job) error {
	failure, err := w.try(j)
	switch {
	case err != nil:
		return err
	case failure == nil:
		return w.setAside.retry.Remove(key)
	}
	return w.setAside.putBack(key, j, w.exec.attempts, failure)
}

// conclude fails a run that has lost jobs.
func (w *worker) conclude(err error) error {
	if errors.Is(err, errCounted) {
		err = nil
	}
	if err == nil && w.failed > 0 {
		return fmt.Errorf("the command failed on %s", events(w.failed))
	}
	return err
}
