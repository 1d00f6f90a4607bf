package store

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/records"
)

// followBatch bounds the records that are applied at once.
const followBatch = 256

// Follow has apply called, by [Store.Lock] and [Store.Sync], with what other processes change after
// the lock that is held. Records come in the order of their writing, less any that has been replaced.
func (s *Store) Follow(apply func([]records.Record)) {
	if l := s.lock; l != nil {
		l.reading.Lock()
		defer l.reading.Unlock()
		l.writing.Lock()
		defer l.writing.Unlock()
		l.apply, l.own = apply, nil
		l.applied.Store(l.last)
	}
}

// Sync applies what other processes have changed. It fails unless the cluster has a majority.
func (s *Store) Sync() error {
	if err := s.checkNotReplaced(); err != nil {
		return err
	}
	return s.lock.catchUp()
}

func (l *clusterLock) catchUp() error {
	l.reading.Lock()
	defer l.reading.Unlock()
	for l.apply != nil {
		batch, last, err := l.readAfter(l.applied.Load())
		if len(batch) > 0 {
			l.apply(batch)
		}
		l.applied.Store(last)
		if len(batch) < followBatch {
			return err
		}
	}
	return nil
}

// readAfter returns a batch of other processes' records, and the number that it has read up to.
func (l *clusterLock) readAfter(seq uint64) (batch []records.Record, last uint64, _ error) {
	s := l.store
	for len(batch) < followBatch {
		seq = max(seq, l.pastOwn(seq+1))
		m, err := s.fetch(func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
			return s.records.GetMsg(ctx, seq+1, jetstream.WithGetMsgSubject(recordPrefix+">"))
		})
		if m == nil {
			return batch, seq, err
		}
		seq = m.Sequence
		if l.pastOwn(seq) > 0 {
			continue
		}
		if r, ok := s.record(m.Subject, m.Header, seq, m.Data); ok {
			batch = append(batch, r)
		}
	}
	return batch, seq, nil
}

// pastOwn returns the end of the run of this process's confirmed writes that has a number,
// or 0. A write that took effect although it failed is applied like another's.
func (l *clusterLock) pastOwn(seq uint64) uint64 {
	l.writing.Lock()
	defer l.writing.Unlock()
	for len(l.own) > 0 && l.own[0].Last < seq {
		l.own = l.own[1:]
	}
	if len(l.own) > 0 && l.own[0].First <= seq {
		return l.own[0].Last
	}
	return 0
}
