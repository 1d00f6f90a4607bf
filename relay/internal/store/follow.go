package store

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/records"
)

// followBatch bounds the records that are applied at once.
const followBatch = 256

// Sync is described at [records.Store].
func (s *Store) Sync(apply func([]records.Record)) error {
	if s.lock == nil {
		return nil
	}
	if err := s.checkNotReplaced(); err != nil {
		return err
	}
	if err := s.lock.noticeLoss(); err != nil {
		return err
	}
	defer s.lock.history.save()
	return s.lock.catchUp(apply)
}

func (l *clusterLock) catchUp(apply func([]records.Record)) error {
	l.reading.Lock()
	defer l.reading.Unlock()
	for {
		batch, last, err := l.readAfter(l.applied.Load())
		if len(batch) > 0 {
			apply(batch)
		}
		l.applied.Store(last)
		if len(batch) < followBatch {
			return err
		}
	}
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
