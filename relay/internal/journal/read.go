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
		if err != nil {
			return nil, err
		}
		if b != nil && b.Previous <= after && after < b.Stamp {
			r.Seq++
			return b, nil
		}
	}
	if end.seq > 0 {
		if b, err := r.search(after, end); b != nil || err != nil {
			return b, err
		}
	}
	// The log's end is gone, and a batch that follows itself says so.
	return &Batch{Stamp: end.Stamp, Previous: end.Stamp}, nil
}

// readAhead returns the batch r.Seq, or nil if it is missing or damaged. It takes one round trip for many small ones.
func (r *Reader) readAhead(last uint64) (_ *Batch, err error) {
	if len(r.ahead) == 0 || r.aheadFrom != r.Seq {
		if r.ahead, err = r.Log.stream.Load().Range(r.Seq, last); errors.Is(err, store.ErrMissing) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	data := r.ahead[0]
	r.ahead[0] = nil
	r.ahead, r.aheadFrom = r.ahead[1:], r.Seq+1
	return r.Log.decode(data)
}

func (r *Reader) search(after int64, end *End) (_ *Batch, err error) {
	r.ahead = nil
	if r.Seq, err = seek(r.Log.stream.Load(), after); err != nil {
		return nil, err
	}
	for r.Seq <= end.seq {
		seq, b, err := r.Log.readFirst(r.Seq, end.seq)
		if b == nil {
			return nil, err
		}
		r.Seq = seq + 1
		if b.Stamp > after {
			return b, nil
		}
	}
	return nil, nil
}

// readFirst returns the first batch from first to last that is neither removed nor damaged, or nil.
func (l *Log) readFirst(first, last uint64) (uint64, *Batch, error) {
	for {
		seq, data, err := l.stream.Load().FirstIn(first, last)
		if data == nil {
			return 0, nil, err
		}
		if b, err := l.decode(data); b != nil || err != nil {
			return seq, b, err
		}
		first = seq + 1
	}
}

// decode returns nil for a batch that is damaged.
func (l *Log) decode(data []byte) (*Batch, error) {
	b, err := parseBatch(data, func(at place) (sender, error) { return l.chains.find(l, at) })
	if errors.Is(err, errDamaged) {
		return nil, nil
	}
	return b, err
}

// each visits the batches that a log has from first to last.
func (l *Log) each(first, last uint64, visit func(seq uint64, b *Batch)) error {
	for r := (Reader{Log: l, Seq: first}); r.Seq <= last; r.Seq++ {
		b, err := r.readAhead(last)
		if b == nil && err == nil {
			r.Seq, b, err = l.readFirst(r.Seq+1, last)
		}
		if b == nil {
			return err
		}
		visit(r.Seq, b)
	}
	return nil
}

// seek returns a number below which nothing in a stream has a later stamp than the given one.
func seek(stream *store.Log, stamp int64) (uint64, error) {
	span, err := stream.Span()
	low, high := span.First, span.Last+1
	for err == nil && low < high {
		var (
			seq    uint64
			data   []byte
			middle = low + (high-low)/2
		)
		seq, data, err = stream.FirstIn(middle, high-1)
		if found := stampOf(data); found != 0 && found <= stamp {
			low = seq + 1
		} else {
			high = middle
		}
	}
	return low, err
}
