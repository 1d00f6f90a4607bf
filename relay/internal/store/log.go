package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// MaxEntry is the size in bytes of a log's largest entry, within what NATS takes by default.
const MaxEntry = 1000 << 10

// ErrMissing says that a log has no such entry: it has been removed, or is damaged.
var ErrMissing = errors.New("no such entry")

// A Log is numbered entries, of which the oldest go once they are too old or too many.
type Log struct {
	store   *Store
	stream  jetstream.Stream
	subject string
	mark    mark
}

// A Span is the numbers of a log's entries. It has none if First is above Last.
type Span struct{ First, Last uint64 }

// OpenLog makes a log or sets its limits. The name is one word of a key.
func (s *Store) OpenLog(name string, age time.Duration, size int64) (*Log, error) {
	l := &Log{store: s, subject: "weir.log." + name, mark: s.markOf(logPrefix + name)}
	return l, s.do(context.Background(), "open a log in", func(ctx context.Context) (err error) {
		l.stream, err = s.js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
			Name: logPrefix + name, Subjects: []string{l.subject}, MaxAge: age, MaxBytes: size, AllowDirect: true,
		})
		if err == nil {
			syncFolders(s.place)
		}
		return err
	})
}

// Append returns once an entry is on disk as number seq, which must be the next. A call that
// fails may yet take effect; if it is repeated, the entry is stored once.
func (l *Log) Append(seq uint64, entry []byte) error {
	err := l.store.do(l.store.writable, "write to", func(ctx context.Context) error {
		_, err := l.store.js.PublishMsg(ctx, &nats.Msg{Subject: l.subject, Data: entry}, jetstream.WithExpectLastSequence(seq-1))
		if err != nil {
			return cmp.Or(context.Cause(l.store.writable), err)
		}
		return nil
	})
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence {
		if there, failure := l.Get(seq); failure == nil && bytes.Equal(there, entry) {
			return nil
		}
	}
	return err
}

// Age returns how long an entry is kept, unless the log is full sooner.
func (l *Log) Age() time.Duration { return l.stream.CachedInfo().Config.MaxAge }

// Mark keeps a number apart from the entries, without waiting for the disk.
func (l *Log) Mark(n int64) { l.mark.set(uint64(n)) }

// Marked returns the number of the last [Log.Mark], or of an earlier one, or 0.
func (l *Log) Marked() int64 { return int64(l.mark.get()) }

// Get returns an entry, or an error that wraps [ErrMissing].
func (l *Log) Get(seq uint64) (entry []byte, _ error) {
	err := l.store.do(context.Background(), "read", func(ctx context.Context) error {
		m, err := l.stream.GetMsg(ctx, seq)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return ErrMissing
		} else if err == nil {
			entry = m.Data
		}
		return err
	})
	return entry, err
}

// Span returns the numbers that the log now has.
func (l *Log) Span() (span Span, _ error) {
	err := l.store.do(context.Background(), "read", func(ctx context.Context) error {
		// Info would change the handle, which Get shares.
		stream, err := l.store.js.Stream(ctx, l.stream.CachedInfo().Config.Name)
		if err == nil {
			state := stream.CachedInfo().State
			span = Span{max(1, state.FirstSeq), state.LastSeq}
		}
		return err
	})
	return span, err
}

func (s *Store) do(ctx context.Context, verb string, f func(context.Context) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.release == nil {
		return explain(verb, s.place, ErrClosed)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := f(ctx); err != nil {
		return explain(verb, s.place, err)
	}
	return nil
}
