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
	// maxReads of the largest answer are well within the 64 MiB that NATS queues for a connection.
	maxReads = 12

	recordStream = "weir-records"
	recordPrefix = "weir.record."
	auditStream  = "weir-audit"
	auditSubject = "weir.audit"
	logPrefix    = "weir-log-"
	logSubjects  = "weir.log."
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

	dir      string    // of an embedded store
	embedded *embedded // nil on a cluster
	js       jetstream.JetStream
	records  jetstream.Stream
	leases   jetstream.KeyValue
	replicas int    // as --nats-replicas says, or 0
	marks    string // how the paths of an outside store's marks begin
	sealer   sealer
	forged   atomic.Int64
	lock     *clusterLock // nil for an embedded store, which has one writer
	created  time.Time    // when the cluster's record was written, once Join has read it

	// These bound the answers under way, which would overflow a connection. They are taken before mu.
	logReads, recordReads chan struct{}

	mu      sync.RWMutex // shared by calls under way; All and Close hold it alone
	release func() error // nil once closed
}

// attach finds the streams behind conn, making them only if the store is new: to
// replace a lost stream with an empty one would forget every revocation.
func (s *Store) attach(conn *nats.Conn, isNew bool) (err error) {
	s.logReads, s.recordReads = make(chan struct{}, maxReads), make(chan struct{}, maxReads)
	if s.js, err = jetstream.New(conn); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	find := func(cfg jetstream.StreamConfig) (jetstream.Stream, error) {
		stream, err := s.js.Stream(ctx, cfg.Name)
		if isNew && errors.Is(err, jetstream.ErrStreamNotFound) {
			return s.create(ctx, cfg)
		}
		return stream, err
	}
	if s.records, err = find(jetstream.StreamConfig{Name: recordStream, Subjects: []string{recordPrefix + ">"}, MaxMsgsPerSubject: 1}); err != nil {
		return err
	}
	_, err = find(jetstream.StreamConfig{Name: auditStream, Subjects: []string{auditSubject}, MaxMsgs: records.MaxAudit})
	return err
}

// Forged returns how many times a record was passed over, since this relay had not written it.
func (s *Store) Forged() int64 { return s.forged.Load() }

// Close waits for the calls under way, then lets go of the store. Closing it again
// does nothing.
func (s *Store) Close() error {
	if s.embedded != nil {
		s.embedded.beforeClose(s)
	}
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
	writable := s.writable()
	err := s.do(writable, "write to", func(ctx context.Context) error {
		ack, err := s.js.PublishMsg(ctx, m, options...)
		if hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence) {
			return ErrConflict
		} else if err != nil {
			if s.embedded != nil {
				s.embedded.noteFailedWrite(len(m.Data))
			}
			return cmp.Or(context.Cause(writable), err)
		}
		seq = ack.Sequence
		return nil
	})
	return seq, err
}

// fetch returns nil if there is no such message.
func (s *Store) fetch(get getter) (*jetstream.RawStreamMsg, error) {
	return s.fetchIn(s.recordReads, get)
}

type getter func(context.Context) (*jetstream.RawStreamMsg, error)

func (s *Store) fetchIn(slots chan struct{}, get getter) (m *jetstream.RawStreamMsg, _ error) {
	slots <- struct{}{}
	defer func() { <-slots }()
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
func (s *Store) span(name string) (Span, error) {
	info, err := s.describe(name)
	if err != nil {
		return Span{}, err
	}
	return spanOf(info), nil
}

func spanOf(info *jetstream.StreamInfo) Span {
	return Span{max(1, info.State.FirstSeq), info.State.LastSeq}
}

func (s *Store) describe(name string) (info *jetstream.StreamInfo, _ error) {
	err := s.do(context.Background(), "read", func(ctx context.Context) error {
		// Info would change a handle, which other calls share.
		stream, err := s.js.Stream(ctx, name)
		if err == nil {
			info = stream.CachedInfo()
		}
		return err
	})
	return info, err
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
