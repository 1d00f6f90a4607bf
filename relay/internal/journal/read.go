package journal

import (
	"errors"

	"github.com/weir-relay/weir/relay/internal/store"
)

// A Reader reads one log in order. One goroutine at a time may use it.
type Reader struct {
	Log *Log
	// Seq is the number of the batch to read, or 0 to have it looked up. A wrong one only costs time.
	Seq uint64

	ahead     [][]byte // batches that came with an earlier one
	aheadFrom uint64   // the number of the first of those
}

// End returns where a log ends.
func (l *Log) End() *End { return l.tail.Load() }

// Next returns the first batch that is stamped after a stamp, or nil if there is none yet. If
// batches are missing before it, its Previous is after that stamp too.
func (r *Reader) Next(after int64) (*Batch, error) {
	end := r.Log.End()
	if end.Stamp <= after {
		return nil, nil
	}
	if r.Seq > 0 && r.Seq <= end.seq {
		b, err := r.readAhead(end.seq)
		if err != nil || b != nil && b.Previous <= after && after < b.Stamp {
			r.Seq++
			return b, err
		}
	}
	return r.search(after, end)
}

// readAhead is [Log.read] of r.Seq, with one round trip for many small batches.
func (r *Reader) readAhead(last uint64) (_ *Batch, err error) {
	if len(r.ahead) == 0 || r.aheadFrom != r.Seq {
		if r.ahead, err = r.Log.stream.Range(r.Seq, last); errors.Is(err, store.ErrMissing) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	b, _ := ParseBatch(r.ahead[0])
	r.ahead[0] = nil
	r.ahead, r.aheadFrom = r.ahead[1:], r.Seq+1
	return b, nil
}

func (r *Reader) search(after int64, end *End) (_ *Batch, err error) {
	r.ahead = nil
	if r.Seq, err = r.Log.seek(after); err != nil {
		return nil, err
	}
	for r.Seq <= end.seq {
		b, err := r.Log.read(r.Seq)
		if err != nil {
			return nil, err
		}
		r.Seq++
		if b != nil && b.Stamp > after {
			return b, nil
		} else if b != nil {
			continue
		}
		// Retention may have overtaken the reader by far.
		span, err := r.Log.stream.Span()
		if err != nil {
			return nil, err
		}
		r.Seq = max(r.Seq, span.First)
	}
	// The log's end is gone, and a batch that follows itself says so.
	return &Batch{Stamp: end.Stamp, Previous: end.Stamp}, nil
}
