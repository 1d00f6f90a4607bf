package journal

import (
	"context"
	"time"

	"github.com/weir-relay/weir/pla"
)

// A localSource is a reader's place in one of this relay's logs.
type localSource struct {
	log *typeLog
	seq uint64 // the number to read; 0 until it has been looked up
}

func (*localSource) holds(*pla.Header) bool { return true }

func (l *localSource) behind(after int64) bool { return l.log.tail.Load().stamp > after }

// await returns the log's end once that is after a stamp, or nil. patience is as in [source].
func (l *typeLog) await(ctx context.Context, after int64, patience time.Duration) *tail {
	last := l.tail.Load()
	for last.stamp <= after {
		var timeout <-chan time.Time
		if patience > 0 {
			timeout = time.After(patience)
		}
		select {
		case <-last.advanced:
			last = l.tail.Load()
		case <-timeout:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	return last
}

func (l *localSource) next(ctx context.Context, after int64, patience time.Duration) (_ *batch, err error) {
	last := l.log.await(ctx, after, patience)
	if last == nil {
		return nil, nil
	}
	if l.seq == 0 {
		if l.seq, err = l.log.seek(after); err != nil {
			return nil, err
		}
	}
	for l.seq <= last.seq {
		b, err := l.log.read(l.seq)
		if err != nil {
			return nil, err
		}
		l.seq++
		if b != nil && b.stamp > after {
			return b, nil
		} else if b != nil {
			continue
		}
		// Retention may have overtaken the reader by far.
		span, err := l.log.stream.Span()
		if err != nil {
			return nil, err
		}
		l.seq = max(l.seq, span.First)
	}
	// The log's end is gone, and a batch that follows itself says so.
	return &batch{stamp: last.stamp, previous: last.stamp}, nil
}
