package durable

import (
	"context"
	"iter"
	"time"

	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// A source is one log, here or at another relay. Equal sources are the same log.
type source interface {
	End() *journal.End
	open(forHead bool) scanner
}

// A scanner reads a source in order. One goroutine at a time may use it.
type scanner interface {
	// fetch gets what follows a stamp, with all that some readers want, unless that is at hand.
	// It may wait for seconds, and may come back with nothing.
	fetch(ctx context.Context, after int64, readers iter.Seq[*reader])
	// next returns the first batch that is stamped after a stamp, or nil if none is at hand.
	next(ctx context.Context, t *turn, after int64) (*batch, error)
	// holding reports whether it has fetched batches that have yet to be read.
	holding() bool
}

// A localLog is one of this relay's.
type localLog struct {
	*journal.Log
	service *Service
}

func (l localLog) open(bool) scanner {
	return &localScanner{Reader: journal.Reader{Log: l.Log}, service: l.service}
}

type localScanner struct {
	journal.Reader
	service *Service
	shares  bool // others will read the same batches, even if this relay has no subscribers
}

func (*localScanner) fetch(context.Context, int64, iter.Seq[*reader]) {}

func (*localScanner) holding() bool { return false }

func (l *localScanner) next(ctx context.Context, t *turn, after int64) (*batch, error) {
	s := l.service
	if b := l.cached(after); b != nil {
		return b, nil
	}
	stored, err := l.read(ctx, t, after)
	if stored == nil {
		return nil, err
	}
	if b := l.cached(stored.Previous); b != nil && b.stamp == stored.Stamp {
		return b, nil
	}
	b := s.verify(ctx, t, stored, nil, l.Log.Type == policies.QoSLog)
	if b != nil && b.stamp > b.previous && (l.shares || s.subscriptions.Load() > 1) {
		s.cache.put(l.Log, cachedBatch{b, l.Seq, time.Now()})
	}
	return b, nil
}

// cached returns no batch that has aged out of the log.
func (l *localScanner) cached(previous int64) *batch {
	setup := &l.service.setup
	b := l.service.cache.get(cacheKey{l.Log, previous}, setup.Authority.Trust())
	if b.batch == nil || time.Since(time.Unix(0, b.stamp)) > l.age() {
		return nil
	}
	l.Seq = b.next
	return b.batch
}

func (l *localScanner) age() time.Duration {
	if l.Log.Kind().IsMQTT() {
		return l.Log.Age()
	}
	return l.service.setup.Retention.For(l.Log.Type).Age
}

// read is [journal.Reader.Next] within a turn. Reading an embedded store is work, and an outside one a wait.
func (l *localScanner) read(ctx context.Context, t *turn, after int64) (*journal.Batch, error) {
	if l.service.setup.OnCluster {
		t.pause()
	} else if !t.work(ctx) {
		return nil, nil
	}
	return l.Next(after)
}
