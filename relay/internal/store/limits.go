package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Limits say how long and how many bytes a log keeps. A log that does not exist has the zero Limits.
type Limits struct {
	Age  time.Duration
	Size int64
	// Flexible lets a log have less than Size, if that is all that an outside cluster has room for.
	Flexible bool
}

// Forever is the Age of a log whose owner removes its entries. Its size is never lowered so far that the store would.
const Forever = 101 * 365 * 24 * time.Hour

// leastSize returns how far the size of a log that holds some bytes may be lowered to make room for others.
func (l Limits) leastSize(held int64) int64 {
	if l.Age == Forever {
		held *= 2
	}
	return min(l.Size, held+minLogSize)
}

// storedSubject replaces the subject that each message of a log would carry on disk.
const storedSubject = "w"

// flexibleNote is the description of a stream whose limits are flexible.
const flexibleNote = "weir fits this log's size to the room that there is"

func limitsOf(config jetstream.StreamConfig) Limits {
	return Limits{config.MaxAge, config.MaxBytes, config.Description == flexibleNote}
}

// OpenLog makes a log, or sets its limits at once.
func (s *Store) OpenLog(name string, limits Limits) (*Log, error) {
	l, err := s.FindLog(name)
	if err != nil {
		return nil, err
	}
	if err := s.Reserve(map[*Log]Limits{l: limits}, func() error { return nil }); err != nil {
		return nil, err
	}
	return l, l.Trim(limits)
}

// Reserve makes the logs, raises their limits to at least those wanted, and calls finish. If any of that
// fails, all is undone. It removes no entry, since that cannot be put back; [Log.Trim] does so
// afterwards. finish must be quick, since it runs under the cluster lock.
func (s *Store) Reserve(wanted map[*Log]Limits, finish func() error) (err error) {
	if s.Bus != nil {
		return s.reserveOutside(wanted, finish)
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
		if err := l.setLimits(Limits{max(before.Age, limits.Age), max(before.Size, limits.Size), limits.Flexible}); err != nil {
			return err
		}
	}
	return finish()
}

// reserveOutside is [Store.Reserve] on an outside cluster.
func (s *Store) reserveOutside(wanted map[*Log]Limits, finish func() error) error {
	_, err := s.lock.enter() // no other process is to count on what may be undone
	defer s.lock.leave()
	if err != nil {
		return err
	}
	s.lock.fitting.Lock()
	defer s.lock.fitting.Unlock()
	copies, err := s.copies()
	if err != nil {
		return err
	}
	p, err := s.newPlan(wanted, copies)
	if err != nil {
		return err
	}
	if err = s.fit(p); err == nil {
		s.lock.fitting.Unlock()
		err = finish()
		s.lock.fitting.Lock()
	}
	if err != nil {
		p.undo()
		return err
	}
	s.noteSizes(wanted)
	return nil
}

// Resize makes a log that has no age, or sets its size. It does not wait for the cluster lock, and so
// takes only room that no other stream has, and leaves some of that.
func (l *Log) Resize(size int64) error {
	if s := l.store; s.Bus != nil && size > l.limits.Size {
		copies, err := s.copies()
		if err != nil {
			return err
		}
		p, err := s.newPlan(nil, copies)
		if err != nil {
			return err
		}
		free := p.room.all - p.taken - max(p.room.spare()/2, 2*MaxEntry)
		for _, c := range p.claims {
			free -= max(c.before.Size, 0)
		}
		if size-l.limits.Size > free {
			return fmt.Errorf("the NATS account has no room left for %s; give it more storage", l)
		}
	}
	return l.setLimits(Limits{Size: size})
}

// Trim lowers the limits of a log to those that were reserved for it.
func (l *Log) Trim(limits Limits) error {
	if lock := l.store.lock; lock != nil {
		lock.fitting.Lock()
		defer lock.fitting.Unlock()
	}
	if limits.Flexible {
		limits.Size = min(limits.Size, l.limits.Size)
	}
	if limits.Age == Forever && limits.Size < l.limits.Size {
		_, held, _, err := l.Contents()
		if err != nil {
			return err
		}
		limits.Size = max(limits.Size, l.limits.leastSize(held))
	}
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

func (l *Log) setLimits(limits Limits) (err error) {
	s, isNew := l.store, l.limits == Limits{}
	if limits == l.limits && l.tuned {
		return nil // so a start writes nothing
	}
	config := jetstream.StreamConfig{Name: l.name, Subjects: []string{l.subject}, MaxAge: limits.Age, MaxBytes: limits.Size, AllowDirect: true}
	config.SubjectTransform = &jetstream.SubjectTransformConfig{Source: l.subject, Destination: storedSubject}
	if limits.Flexible {
		config.Description = flexibleNote
	}
	if s.Bus != nil {
		config.Replicas, err = s.copies()
	} else {
		config.Duplicates = duplicateWindow
		if limits.Age < l.limits.Age || limits.Size < l.limits.Size {
			err = s.embedded.beforeTrim(l.name)
		}
	}
	if err != nil {
		return err
	}
	err = s.do(context.Background(), "open a log in", func(ctx context.Context) error {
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
	l.limits = limitsOf(config)
	l.tuned = config.SubjectTransform != nil
	if l.stream == nil {
		l.stream = stream
	}
	return nil
}
