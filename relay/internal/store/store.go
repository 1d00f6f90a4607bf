// Package store keeps a relay's lasting state in NATS JetStream, embedded or outside: records
// by key, an audit log, and logs of events. A write that returns nil has been synced to disk,
// or taken by a majority of a cluster; one that fails may or may not have happened.
package store

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/records"
)

const (
	timeout = 5 * time.Second

	recordStream = "weir-records"
	recordPrefix = "weir.record."
	auditStream  = "weir-audit"
	auditSubject = "weir.audit"
	logPrefix    = "weir-log-"
)

var (
	// ErrInUse is wrapped by the refusal of a store that is already open.
	ErrInUse = errors.New("another relay is using this home")
	// ErrClosed is wrapped by the errors of calls after [Store.Close].
	ErrClosed = errors.New("the store is closed")
	// ErrConflict is wrapped by the error of a write whose place another has taken.
	ErrConflict = errors.New("another write came first")
)

// A Store is safe for concurrent use.
type Store struct {
	// Bus reaches the other processes on an outside cluster. It is nil for an embedded store.
	Bus *Bus

	dir      string   // of an embedded store
	damage   []string // what could not be read there at the start, and was cut out
	logs     sync.Map // from a stream's name to its *embeddedLog
	js       jetstream.JetStream
	records  jetstream.Stream
	leases   jetstream.KeyValue
	writable context.Context // ends, with the cause, when the server can write no more
	replicas int
	sealer   sealer
	forged   atomic.Int64
	lock     *clusterLock // nil for an embedded store, which has one writer
	created  time.Time    // when the cluster's record was written, once Join has read it

	mu      sync.RWMutex // shared by calls under way; All and Close hold it alone
	release func() error // nil once closed
}

// attach finds the streams behind conn, making them only if the store is new: to
// replace a lost stream with an empty one would forget every revocation.
func (s *Store) attach(conn *nats.Conn, isNew bool) (err error) {
	if s.js, err = jetstream.New(conn); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	find := func(cfg jetstream.StreamConfig) (jetstream.Stream, error) {
		stream, err := s.js.Stream(ctx, cfg.Name)
		if isNew && errors.Is(err, jetstream.ErrStreamNotFound) {
			cfg.Replicas = s.replicas
			return s.js.CreateStream(ctx, cfg)
		}
		return stream, err
	}
	if s.records, err = find(jetstream.StreamConfig{Name: recordStream, Subjects: []string{recordPrefix + ">"}, MaxMsgsPerSubject: 1}); err != nil {
		return err
	}
	if _, err = find(jetstream.StreamConfig{Name: auditStream, Subjects: []string{auditSubject}, MaxMsgs: records.MaxAudit}); err != nil {
		return err
	}
	return checkEnd(ctx, s.records, s.highWaterOf(recordStream).get())
}

// checkEnd refuses records that end before one which was confirmed.
func checkEnd(ctx context.Context, records jetstream.Stream, confirmed uint64) error {
	if confirmed == 0 {
		return nil
	}
	last, err := records.GetLastMsgForSubject(ctx, recordPrefix+">")
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && last.Sequence < confirmed {
		return errLostRecords
	}
	return err
}

// Forged returns how many times a record was passed over, since this relay had not written it.
func (s *Store) Forged() int64 { return s.forged.Load() }

// Close waits for the calls under way, then lets go of the store. Closing it again
// does nothing.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	release := s.release
	if release == nil {
		return nil
	}
	s.release = nil
	return release()
}

// publish returns the number that a message got.
func (s *Store) publish(m *nats.Msg, options ...jetstream.PublishOpt) (seq uint64, _ error) {
	err := s.do(s.writable, "write to", func(ctx context.Context) error {
		ack, err := s.js.PublishMsg(ctx, m, options...)
		if hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
			return ErrConflict
		} else if err != nil {
			return cmp.Or(context.Cause(s.writable), err)
		}
		seq = ack.Sequence
		return nil
	})
	return seq, err
}

// fetch returns nil if there is no such message.
func (s *Store) fetch(get func(context.Context) (*jetstream.RawStreamMsg, error)) (m *jetstream.RawStreamMsg, _ error) {
	err := s.do(context.Background(), "read", func(ctx context.Context) (err error) {
		m, err = get(ctx)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		return err
	})
	return m, err
}

// span returns the numbers that a stream now has.
func (s *Store) span(name string) (span Span, _ error) {
	err := s.do(context.Background(), "read", func(ctx context.Context) error {
		// Info would change a handle, which other calls share.
		stream, err := s.js.Stream(ctx, name)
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
		return s.explain(verb, ErrClosed)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := f(ctx); err != nil {
		return s.explain(verb, err)
	}
	return nil
}
