package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// MaxEntry is the size in bytes of a log's largest entry, within what NATS takes by default.
	MaxEntry = 1000 << 10
	// MaxBatch is the size to keep a new entry to, so that it is also within that in base64.
	MaxBatch = 720 << 10
	// ChainsSuffix after a log's name gives that of the log with the credentials of its senders.
	ChainsSuffix = "-chains"
)

// ErrMissing says that a log has no such entry: it has been removed, or is damaged.
var ErrMissing = errors.New("no such entry")

// A Log is numbered entries, of which the oldest go once they are too old or too many.
type Log struct {
	// Type names the log in errors and warnings, if it is set.
	Type string

	store     *Store
	name      string           // of the stream
	stream    jetstream.Stream // nil until the log is made
	limits    Limits           // as this process last read or set them
	tuned     bool             // it has all the settings of this version
	subject   string
	highWater highWater
	lastTime  time.Time // of the last entry at [Log.Recheck]
}

func (l *Log) String() string {
	if l.Type == "" {
		return "the log " + l.name
	}
	return "the log of " + l.Type
}

func isLog(stream string) bool { return strings.HasPrefix(stream, logPrefix) }

// A Span is the numbers of a log's entries. It has none if First is above Last.
type Span struct{ First, Last uint64 }

// FindLog returns a log, which cannot be used unless it exists. The name is one word of a key.
func (s *Store) FindLog(name string) (*Log, error) {
	l := s.newLog(name)
	return l, l.readLimits()
}

func (s *Store) newLog(name string) *Log {
	return &Log{store: s, name: logPrefix + name, subject: logSubjects + name, highWater: s.highWaterOf(logPrefix + name)}
}

// Exists reports whether the log was found, or [Store.Reserve] has made it since.
func (l *Log) Exists() bool { return l.stream != nil }

// Limits returns those that the log had when it was found, or that were set through l since.
func (l *Log) Limits() Limits { return l.limits }

// DeleteLog removes a log, which need not exist.
func (s *Store) DeleteLog(name string) error {
	err := s.do(context.Background(), "change", func(ctx context.Context) error { return s.js.DeleteStream(ctx, logPrefix+name) })
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	if s.embedded != nil {
		s.embedded.logs.Delete(logPrefix + name)
	}
	_ = os.Remove(string(s.highWaterOf(logPrefix + name))) // one that stays can only cause a gap
	return nil
}

// Append returns once an entry is stored as number seq. If that is not the next, the error
// wraps [ErrConflict]. A call that fails in another way may yet take effect.
func (l *Log) Append(seq uint64, entry []byte) error {
	m := &nats.Msg{Subject: l.subject, Data: l.store.sealer.seal(entry, associatedData(l.subject, seq))}
	if e := l.store.embedded; e != nil {
		return e.append(l, seq, m)
	}
	_, err := l.store.publish(m, jetstream.WithExpectLastSequence(seq-1))
	return err
}

// SetHighWater keeps a number in the home, apart from the log's entries, without waiting for the disk.
func (l *Log) SetHighWater(n int64) { l.highWater.set(uint64(n)) }

// HighWater returns the number of the last [Log.SetHighWater], or of an earlier one, or 0.
func (l *Log) HighWater() int64 { return int64(l.highWater.get()) }

// Get returns an entry, or [ErrMissing].
func (l *Log) Get(seq uint64) ([]byte, error) {
	if l.store.Bus != nil {
		entries, err := l.Range(seq, seq)
		if err != nil {
			return nil, err
		}
		return entries[0], nil
	}
	m, err := l.store.fetchIn(l.store.logReads, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return l.store.embedded.get(ctx, l.name, seq)
	})
	if err != nil {
		return nil, err
	}
	if m == nil {
		return nil, ErrMissing
	}
	return m.Data, nil
}

// FirstIn returns the first sound entry from first to last, with its number, or nil if there is none.
func (l *Log) FirstIn(first, last uint64) (uint64, []byte, error) {
	for seq := first; seq <= last; seq++ {
		if entry, err := l.Get(seq); !errors.Is(err, ErrMissing) {
			return seq, entry, err
		}
		if (seq-first)%64 == 0 { // retention may have overtaken the caller by far
			span, err := l.Span()
			if err != nil {
				return 0, nil, err
			}
			first, last = max(seq+1, span.First)-1, min(last, span.Last)
			seq = first
		}
	}
	return 0, nil, nil
}

// Span returns the numbers that the log now has.
func (l *Log) Span() (Span, error) { return l.store.span(l.name) }

// Contents is [Log.Span] with the bytes that count against the log's size, and that size.
func (l *Log) Contents() (_ Span, bytes, size int64, _ error) {
	info, err := l.store.describe(l.name)
	if err != nil {
		return Span{}, 0, 0, err
	}
	return spanOf(info), int64(info.State.Bytes), info.Config.MaxBytes, nil
}

// RemoveBefore removes the entries with lower numbers than seq.
func (l *Log) RemoveBefore(seq uint64) error {
	if e := l.store.embedded; e != nil {
		if err := e.beforeTrim(l.name); err != nil {
			return err
		}
	}
	return l.store.do(context.Background(), "change", func(ctx context.Context) error {
		return l.stream.Purge(ctx, jetstream.WithPurgeSequence(seq))
	})
}
