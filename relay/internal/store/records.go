package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/records"
)

const (
	maxKey = 255

	// A deletion is a message with this header, so it is as durable as any write.
	deletedHeader = "Weir-Deleted"
)

var keyForm = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// Put sets a key's value. A key is words of a-z, 0-9, _ and -, joined by dots.
func (s *Store) Put(key string, value []byte) error {
	return s.set(key, &nats.Msg{Subject: recordPrefix + key, Data: value})
}

// Delete removes a key, which need not exist.
func (s *Store) Delete(key string) error {
	return s.set(key, &nats.Msg{Subject: recordPrefix + key, Header: nats.Header{deletedHeader: {"1"}}})
}

func (s *Store) set(key string, m *nats.Msg) error {
	if err := cmp.Or(checkKey(key), checkSize(m.Data)); err != nil {
		return err
	}
	if s.lock != nil {
		r := records.Record{Key: key}
		if m.Header == nil {
			r.Value = append([]byte{}, m.Data...)
		}
		return s.lock.write(r, s.sealer)
	}
	seq, err := s.publish(m)
	if err == nil {
		s.highWaterOf(recordStream).set(seq)
	}
	return err
}

func recordAssociatedData(subject string, header nats.Header, seq uint64) []byte {
	if header.Get(deletedHeader) != "" {
		return append(associatedData(subject, seq), " deleted"...)
	}
	return associatedData(subject, seq)
}

// record reports false for a message that is no record of this relay's.
func (s *Store) record(subject string, header nats.Header, seq uint64, data []byte) (r records.Record, ok bool) {
	r.Key = strings.TrimPrefix(subject, recordPrefix)
	if s.lock != nil && (r.Key == clusterKey || r.Key == fillerKey) {
		return r, false
	}
	value, err := s.sealer.open(data, recordAssociatedData(subject, header, seq))
	if err != nil {
		s.forged.Add(1)
	} else if header.Get(deletedHeader) == "" {
		r.Value = append([]byte{}, value...)
	}
	if err == nil && s.lock != nil {
		s.lock.history.add(seq, r)
	}
	return r, err == nil
}

// Get returns a key's value, or nil.
func (s *Store) Get(key string) (value []byte, _ error) {
	m, err := s.lastOf(recordPrefix + key)
	if m == nil {
		return nil, err
	}
	r, _ := s.record(m.Subject, m.Header, m.Sequence, m.Data)
	return r.Value, nil
}

// All returns every record as of one moment, in the order of their keys. Other
// calls wait for it.
func (s *Store) All() ([]records.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	values := map[string][]byte{}
	err := s.read(recordStream, func(uint64) uint64 { return 1 }, func(m jetstream.Msg, at *jetstream.MsgMetadata) bool {
		if r, ok := s.record(m.Subject(), m.Headers(), at.Sequence.Stream, m.Data()); r.Value != nil {
			values[r.Key] = r.Value
		} else if ok {
			delete(values, r.Key)
		}
		return true
	})
	if err != nil {
		return nil, s.explain("read", err)
	}
	all := make([]records.Record, 0, len(values))
	for _, key := range slices.Sorted(maps.Keys(values)) {
		all = append(all, records.Record{Key: key, Value: values[key]})
	}
	return all, nil
}

// Append adds an entry to the audit log, which keeps the last [records.MaxAudit].
func (s *Store) Append(entry []byte) error {
	if err := checkSize(entry); err != nil {
		return err
	}
	_, err := s.publish(&nats.Msg{Subject: auditSubject, Data: s.sealer.seal(entry, associatedData(auditSubject, 0))})
	return err
}

// Last returns up to n of the audit log's latest entries, the oldest first.
func (s *Store) Last(n int) ([][]byte, error) {
	s.recordReads <- struct{}{}
	defer func() { <-s.recordReads }()
	s.mu.RLock()
	defer s.mu.RUnlock()
	var entries [][]byte
	first := func(last uint64) uint64 { return last - min(uint64(max(n, 0)), last) + 1 }
	err := s.read(auditStream, first, func(m jetstream.Msg, _ *jetstream.MsgMetadata) bool {
		if entry, err := s.sealer.open(m.Data(), associatedData(auditSubject, 0)); err == nil {
			entries = append(entries, entry)
		}
		return true
	})
	if err != nil {
		return nil, s.explain("read", err)
	}
	return entries, nil
}

// lastOf returns the latest message of the records under a subject, or nil if there is none.
func (s *Store) lastOf(subject string) (*jetstream.RawStreamMsg, error) {
	return s.fetch(func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.records.GetLastMsgForSubject(ctx, subject)
	})
}

func checkSize(value []byte) error {
	if len(value) > records.MaxValue {
		return fmt.Errorf("%d bytes are too many for the store; keep a record to %d", len(value), records.MaxValue)
	}
	return nil
}

func checkKey(key string) error {
	if len(key) > maxKey || !keyForm.MatchString(key) {
		return fmt.Errorf("%.80q cannot be a key in the store; use up to %d of a-z, 0-9, _ and -, with single dots between words", key, maxKey)
	}
	return nil
}
