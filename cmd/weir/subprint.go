package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/weir-relay/weir/client"
)

const ackEvery = 100 * time.Millisecond

// A printer writes out a subscription until it ends, and closes it.
type printer func(context.Context, *bufio.Writer) error

func (s *subRun) subscribe(ctx context.Context, c *client.Client, eventType, filterText string, w *watchdog) (_ printer, caughtUp func() bool, err error) {
	var sub *client.Subscription
	if from, stored := s.times.from(s.durable); stored {
		from.Spam = s.spam
		sub, err = c.Follow(ctx, eventType, filterText, from)
	} else {
		sub, err = c.SubscribeWith(ctx, eventType, filterText, client.SubscribeOptions{Until: from.Until, Spam: s.spam})
	}
	return func(ctx context.Context, out *bufio.Writer) error {
		defer sub.Close()
		if s.exec.command != "" {
			return s.worker.follow(ctx, sub)
		}
		err := whyEnded(ctx, s.print(ctx, sub, out, w))
		// A writer that has failed once keeps failing, so the cursor passes only what is written.
		if flushErr := out.Flush(); flushErr != nil {
			return flushErr
		}
		return cmp.Or(sub.Ack(), err, s.decrypt.conclude())
	}, sub.CaughtUp, err
}

// whyEnded puts the watchdog's reason in place of a cancellation. Idleness is no error.
func whyEnded(ctx context.Context, err error) error {
	if !errors.Is(err, context.Canceled) {
		return err
	}
	cause := context.Cause(ctx)
	if _, timedOut := errors.AsType[*client.Refusal](cause); timedOut {
		return cause
	}
	if stopped, ok := errors.AsType[workerStopped](cause); ok {
		return stopped.error
	}
	if errors.Is(cause, errIdle) {
		return nil
	}
	return errInterrupted
}

// next is sub.Next, where all that came before has been written out. It saves a durable
// subscription's place within ackEvery, and no more often.
func (s *subRun) next(ctx context.Context, sub *client.Subscription) (client.Message, error) {
	if s.durable == "" {
		return sub.Next(ctx)
	}
	if !s.ackDue.IsZero() {
		soon, cancel := context.WithDeadline(ctx, s.ackDue)
		defer cancel()
		if m, err := sub.Next(soon); !errors.Is(err, context.DeadlineExceeded) {
			return m, err
		}
		if err := sub.Ack(); err != nil {
			return client.Message{}, err
		}
	}
	m, err := sub.Next(ctx)
	s.ackDue = time.Now().Add(ackEvery)
	return m, err
}

func (s *subRun) print(ctx context.Context, sub *client.Subscription, out *bufio.Writer, w *watchdog) error {
	for !s.counted() {
		var (
			m   client.Message
			err error
		)
		if sub.Buffered() > 0 {
			m, err = sub.Next(ctx)
		} else {
			if err := out.Flush(); err != nil {
				return err
			}
			w.setWaiting(true)
			m, err = s.next(ctx, sub)
			w.setWaiting(false)
		}
		if errors.Is(err, client.ErrGap) {
			s.noteGap(err)
			continue
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && m.Deleted() && !s.meta {
			noteDeletion(&m)
			continue
		}
		if err == nil && !m.Deleted() && !s.decrypt.open(&m) {
			continue
		}
		if err == nil {
			err = s.write(out, &m)
		}
		if err != nil {
			return err
		}
		s.printed.Add(1)
	}
	return nil
}

// emit prints a match or runs --exec for it. The match may be acknowledged if the error is nil.
func (s *subRun) emit(out *bufio.Writer, match []client.Message) error {
	if s.exec.command != "" {
		return s.worker.do(job{messages: match, match: true, opened: true})
	}
	s.printed.Add(1)
	return cmp.Or(writeArray(out, match, s.appendMessage), out.Flush())
}

// counted reports whether --count is reached.
func (s *subRun) counted() bool { return s.count > 0 && s.printed.Load() >= s.count }
