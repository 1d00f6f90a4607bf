package journal

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	checkpointEvery = time.Second
	// resendable is how long after it was stored an event can still be sent again and be fresh.
	resendable = 12 * time.Minute
	// fewBatches are quicker to ask for one by one.
	fewBatches = 64
)

// A Log holds the events of one retained type, and of those below it that are not
// retained on terms of their own.
type Log struct {
	Type   string
	ID     wire.LogID
	stream *store.Log
	loaded bool // is for [Journal.Configure]
	tail   atomic.Pointer[End]

	stale           atomic.Bool // it may have batches past its end
	needsCheckpoint atomic.Bool // this process has written since its record

	loadedTo atomic.Uint64 // its last batch when it was loaded
}

// An End is a log's last batch.
type End struct {
	seq      uint64
	Stamp    int64
	Advanced chan struct{} // closed once there is a later one
}

// A logRecord outlives a log's batches. With it, a log that has lost its end can tell.
type logRecord struct {
	Type  string     `json:"type"`
	ID    wire.LogID `json:"id"`
	Stamp int64      `json:"stamp,string"` // of its last batch, or of one a little before
}

// logName is a hash, since a type's name need not fit a key.
func logName(eventType string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(eventType))) }

// findLog returns a type's log. A log that is not among those known ends where its record says until [Journal.loadLog].
func (j *Journal) findLog(known *logSet, name string) (*Log, error) {
	if l := known.byName[name]; l != nil {
		return l, nil
	}
	if j.setup.Store == nil {
		return nil, errors.New("a relay without a home has no disk to retain " + name + " on; give it a home, or take retain out of the policy")
	}
	r, err := j.recordOf(name)
	if err != nil {
		return nil, err
	}
	l := &Log{Type: name, ID: r.ID}
	l.tail.Store(&End{Stamp: r.Stamp, Advanced: make(chan struct{})})
	l.stream, err = j.setup.Store.FindLog(logName(name))
	l.stream.Type = name
	return l, err
}

// loadLog finds where a log ends, and which events it has that may yet be sent again.
func (j *Journal) loadLog(now time.Time, l *Log, age time.Duration) error {
	recorded := l.tail.Load().Stamp
	l.advance(0, max(recorded, l.stream.HighWater()))
	span, err := l.stream.Span()
	if err != nil {
		return err
	}
	// A release can be repeated however long the relay was down, so the log's own end counts too.
	seq, err := l.seek(min(now.UnixNano(), recorded) - int64(resendable))
	if err != nil {
		return err
	}
	// The last batch is read however old it is.
	found, err := j.readRange(now, l, max(span.First, min(seq, span.Last)), span.Last, now.Add(-resendable).UnixNano())
	if err != nil {
		return err
	}
	last := l.tail.Load().Stamp
	if found < last && now.Sub(time.Unix(0, last)) < age {
		j.setup.Log.Warn("a log may have lost its latest events; subscribers who have not read past them are told of a gap", "type", l.Type)
	}
	l.needsCheckpoint.Store(last > recorded)
	return nil
}

// recordOf makes a log's record if it has none, under the cluster lock, so that all processes agree on its id.
func (j *Journal) recordOf(name string) (*logRecord, error) {
	unlock, err := j.setup.Records.Lock()
	defer unlock()
	if err != nil {
		return nil, err
	}
	r, err := j.records.Get(logName(name))
	if err != nil {
		return nil, err
	}
	if r == nil {
		r = &logRecord{Type: name}
		rand.Read(r.ID[:])
		return r, j.records.Put(logName(name), *r)
	}
	restored, err := j.setup.Store.Restored()
	r.Stamp = max(r.Stamp, restored)
	return r, err
}

// readRange takes in the batches from first to last, and moves the log's end past them. It returns
// the stamp of the last one that is there. The events of those stamped before recent cannot be sent again.
func (j *Journal) readRange(now time.Time, l *Log, first, last uint64, recent int64) (found int64, _ error) {
	stamp := l.tail.Load().Stamp
	take := func(b *Batch) {
		found, stamp = b.Stamp, max(stamp, b.Stamp)
		j.stored.add(now, b, b.Stamp < recent)
	}
	if first+fewBatches < last {
		var err error
		if first, err = l.stream.Scan(first, last, func(data []byte) {
			if b, _ := ParseBatch(data); b != nil {
				take(b)
			}
		}); err != nil {
			return 0, err
		}
	}
	for seq := first; seq <= last; seq++ {
		switch b, err := l.read(seq); {
		case err != nil:
			return 0, err
		case b != nil:
			take(b)
		case seq == last: // it is lost, so no later reader may pass here unwarned
			stamp = max(stamp+1, now.UnixNano())
		}
	}
	j.clock.observe(stamp)
	l.advance(last, stamp)
	j.changed.Notify()
	return found, nil
}

// advance comes before any ack, so that a log which loses its end can tell.
func (l *Log) advance(seq uint64, stamp int64) {
	l.stream.SetHighWater(stamp)
	close(l.tail.Swap(&End{seq, stamp, make(chan struct{})}).Advanced)
}

// keepCheckpoints brings the logs' records up to date after writes. It is apart from the writer,
// since a record waits for the cluster lock, and no ack is to wait for that.
func (j *Journal) keepCheckpoints(ctx context.Context, wrote <-chan struct{}) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-wrote:
		}
		if async.Sleep(ctx, checkpointEvery) {
			j.checkpointAll()
		}
	}
}

func (j *Journal) checkpointAll() {
	for _, l := range j.logs.Load().byName {
		if j.broken.Load() || !l.needsCheckpoint.Swap(false) {
			continue
		}
		if err := j.records.Put(logName(l.Type), logRecord{l.Type, l.ID, l.tail.Load().Stamp}); err != nil {
			l.needsCheckpoint.Store(true)
			j.setup.Log.Warn("cannot note where a log ends", "type", l.Type, "error", err)
		}
	}
}

// read returns nil for a batch that has been removed or is damaged.
func (l *Log) read(seq uint64) (*Batch, error) {
	data, err := l.stream.Get(seq)
	if errors.Is(err, store.ErrMissing) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	b, _ := ParseBatch(data)
	return b, nil
}

// seek returns a number below which no batch has a later stamp than the given one.
func (l *Log) seek(stamp int64) (uint64, error) {
	span, err := l.stream.Span()
	low, high := span.First, span.Last+1
	for err == nil && low < high {
		middle := low + (high-low)/2
		var b *Batch
		b, err = l.read(middle)
		if b != nil && b.Stamp <= stamp {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, err
}
