// Package store keeps a relay's lasting state in NATS JetStream: records by key,
// an audit log, and logs of events. A write that returns nil has been synced to disk; one that
// fails may or may not have happened.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// MaxValue is the size in bytes of the largest value or audit entry.
const MaxValue = 256 << 10

const (
	maxKey   = 255
	maxAudit = 100_000
	timeout  = 5 * time.Second

	recordStream = "weir-records"
	recordPrefix = "weir.record."
	auditStream  = "weir-audit"
	auditSubject = "weir.audit"
	logPrefix    = "weir-log-"

	// A deletion is a message with this header, so it is as durable as any write.
	deletedHeader = "Weir-Deleted"
)

var (
	// ErrInUse is wrapped by the refusal of a store that is already open.
	ErrInUse = errors.New("another relay is using this home")
	// ErrClosed is wrapped by the errors of calls after [Store.Close].
	ErrClosed = errors.New("the store is closed")
)

var keyForm = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// A Record is a key with its latest value.
type Record struct {
	Key   string
	Value []byte
}

// A Store is safe for concurrent use.
type Store struct {
	// Damage describes what could not be read at the start, and was cut out.
	Damage []string

	place    string // for messages
	js       jetstream.JetStream
	writable context.Context // ends, with the cause, when the server can write no more

	mu      sync.RWMutex // shared by calls under way; All and Close hold it alone
	release func() error // nil once closed
}

// attach finds the streams behind conn, making them only if the store is new: to
// replace a lost stream with an empty one would forget every revocation.
func attach(writable context.Context, conn *nats.Conn, place string, isNew bool) (*Store, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	s := &Store{place: place, js: js, writable: writable}
	for _, cfg := range []jetstream.StreamConfig{
		{Name: recordStream, Subjects: []string{recordPrefix + ">"}, MaxMsgsPerSubject: 1},
		{Name: auditStream, Subjects: []string{auditSubject}, MaxMsgs: maxAudit},
	} {
		var stream jetstream.Stream
		if isNew {
			stream, err = js.CreateStream(ctx, cfg)
		} else {
			stream, err = js.Stream(ctx, cfg.Name)
		}
		if err == nil && cfg.Name == recordStream {
			err = checkEnd(ctx, stream, s.markOf(recordStream).get())
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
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

// Put sets a key's value. A key is words of a-z, 0-9, _ and -, joined by dots.
func (s *Store) Put(key string, value []byte) error {
	if err := checkKey(key); err != nil {
		return err
	}
	return s.write(&nats.Msg{Subject: recordPrefix + key, Data: value})
}

// Delete removes a key, which need not exist.
func (s *Store) Delete(key string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	return s.write(&nats.Msg{Subject: recordPrefix + key, Header: nats.Header{deletedHeader: {"1"}}})
}

// Append adds an entry to the audit log, which keeps the last 100,000.
func (s *Store) Append(entry []byte) error {
	return s.write(&nats.Msg{Subject: auditSubject, Data: entry})
}

// All returns every record as of one moment, in the order of their keys. Other
// calls wait for it.
func (s *Store) All() ([]Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	values := map[string][]byte{}
	err := s.read(recordStream, everything, func(m jetstream.Msg) {
		if key := strings.TrimPrefix(m.Subject(), recordPrefix); m.Headers().Get(deletedHeader) == "" {
			values[key] = m.Data()
		} else {
			delete(values, key)
		}
	})
	if err != nil {
		return nil, explain("read", s.place, err)
	}
	records := make([]Record, 0, len(values))
	for _, key := range slices.Sorted(maps.Keys(values)) {
		records = append(records, Record{key, values[key]})
	}
	return records, nil
}

// Last returns up to n of the audit log's latest entries, the oldest first.
func (s *Store) Last(n int) ([][]byte, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var entries [][]byte
	err := s.read(auditStream, uint64(max(n, 0)), func(m jetstream.Msg) { entries = append(entries, m.Data()) })
	if err != nil {
		return nil, explain("read", s.place, err)
	}
	return entries, nil
}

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

func (s *Store) write(m *nats.Msg) error {
	if len(m.Data) > MaxValue {
		return fmt.Errorf("%d bytes are too many for the store; keep a record to %d", len(m.Data), MaxValue)
	}
	return s.do(s.writable, "write to", func(ctx context.Context) error {
		ack, err := s.js.PublishMsg(ctx, m)
		if err != nil {
			return cmp.Or(context.Cause(s.writable), err)
		}
		if ack.Stream == recordStream {
			s.markOf(recordStream).set(ack.Sequence)
		}
		return nil
	})
}

func checkKey(key string) error {
	if len(key) > maxKey || !keyForm.MatchString(key) {
		return fmt.Errorf("%.80q cannot be a key in the store; use up to %d of a-z, 0-9, _ and -, with single dots between words", key, maxKey)
	}
	return nil
}
