package store

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Limits say how long and how many bytes a log keeps. A log that does not exist has the zero Limits.
type Limits struct {
	Age  time.Duration
	Size int64
}

// OpenLog makes a log, or sets its limits at once.
func (s *Store) OpenLog(name string, limits Limits) (*Log, error) {
	l, err := s.FindLog(name)
	if err != nil {
		return nil, err
	}
	return l, s.Reserve(map[*Log]Limits{l: limits}, func() error { return l.Trim(limits) })
}

// Reserve makes the logs, raises their limits to at least those wanted, and calls finish. If any of that
// fails, all is undone. It lowers no limit, since what that removes cannot be put back; [Log.Trim] does so
// afterwards. finish must be quick, since it runs under the cluster lock.
func (s *Store) Reserve(wanted map[*Log]Limits, finish func() error) (err error) {
	if s.lock != nil { // no other process is to count on what may be undone
		_, err = s.lock.enter()
		defer s.lock.leave()
		if err != nil {
			return err
		}
	}
	for l, limits := range wanted {
		if err := l.readLimits(); err != nil {
			return err
		}
		before := l.limits
		defer func() {
			if err != nil {
				l.undo(before)
			}
		}()
		if err := l.setLimits(Limits{max(before.Age, limits.Age), max(before.Size, limits.Size)}); err != nil {
			return err
		}
	}
	return finish()
}

// Trim lowers the limits of a log to those that were reserved for it.
func (l *Log) Trim(limits Limits) error {
	if l.limits == limits {
		return nil
	}
	return l.setLimits(limits)
}

// undo does its best, since a log with limits that are too high loses nothing. A log that
// seemed new can have entries, which NATS finds again if only its settings were damaged.
func (l *Log) undo(before Limits) {
	if before != (Limits{}) {
		_ = l.setLimits(before)
	} else if span, err := l.store.span(l.name); err == nil && span.Last == 0 {
		_ = l.store.do(context.Background(), "change", func(ctx context.Context) error { return l.store.js.DeleteStream(ctx, l.name) })
	}
}

func (l *Log) readLimits() error {
	return l.store.do(context.Background(), "open a log in", func(ctx context.Context) error {
		stream, err := l.store.js.Stream(ctx, l.name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			l.limits = Limits{}
			return nil
		}
		return l.note(stream, err)
	})
}

func (l *Log) setLimits(limits Limits) error {
	s, isNew := l.store, l.limits == Limits{}
	config := jetstream.StreamConfig{Name: l.name, Subjects: []string{l.subject}, MaxAge: limits.Age, MaxBytes: limits.Size, Replicas: s.replicas}
	if s.dir != "" {
		if limits == l.limits && l.tuned {
			return nil // so a start writes nothing
		}
		if limits.Age < l.limits.Age || limits.Size < l.limits.Size {
			if err := s.embedded.beforeTrim(l.name); err != nil {
				return err
			}
		}
		tuneLog(&config)
	}
	err := s.do(context.Background(), "open a log in", func(ctx context.Context) error {
		return l.note(s.js.CreateOrUpdateStream(ctx, config))
	})
	if err == nil && isNew && s.dir != "" {
		syncStream(s.dir, l.name)
	}
	return err
}

// note keeps the first handle of the stream, which readers may be using.
func (l *Log) note(stream jetstream.Stream, err error) error {
	if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	l.limits = Limits{config.MaxAge, config.MaxBytes}
	l.tuned = config.SubjectTransform != nil
	if l.stream == nil {
		l.stream = stream
	}
	return nil
}
