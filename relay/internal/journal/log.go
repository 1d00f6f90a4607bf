package journal

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/store"
)

// A Log holds the events of one retained type, and of those below it that are not
// retained on terms of their own.
type Log struct {
	Type string
	ID   wire.LogID

	name    string // in the store
	chains  *chainCache
	stream  atomic.Pointer[store.Log] // which exists if the end has a number
	limits  atomic.Pointer[store.Limits]
	inForce atomic.Bool // a rule sends events to it
	tail    atomic.Pointer[End]
	seen    *lastSeen // nil unless it is the QoS log

	// These are of its last batch when it was loaded.
	loadedTo    uint64
	loadedStamp int64

	stale           atomic.Bool // it may have batches past its end
	needsCheckpoint atomic.Bool // its record is behind
	newChains       atomic.Bool // some were stored since it was last tidied

	bytes, queued atomic.Int64 // about how much it holds, and how much waits to be written
	size          atomic.Int64 // as it was last measured, or 0

	// These are the writer's.
	recalled     bool   // it knows which of the log's events may be sent again
	unread       uint64 // the first batch that it has only heard of, or 0
	summary      summary
	chainsFailed time.Time // zero if the last ones were stored

	// These need the Journal's mutex.
	tidyAt   time.Time // zero if nothing is due
	finished bool      // it has no rule and no events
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
	Stamp int64      `json:"stamp,string"`  // of its last batch, or of one a little before
	Next  uint64     `json:"next,omitzero"` // the number after that batch's; 0 in a store of format 1
}

// logName is a hash, since a type's name need not fit a key.
func logName(eventType string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(eventType))) }

// findStream returns a handle of its own, whose limits the caller may set.
func (j *Journal) findStream(eventType string) (*store.Log, error) {
	stream, err := j.setup.Store.FindLog(logName(eventType))
	stream.Type = policies.DescribeLog(eventType)
	return stream, err
}

// load finds where a log ends, and adds it to j.byName. It reads only the last batch.
func (j *Journal) load(now time.Time, r logRecord) error {
	stream, err := j.findStream(r.Type)
	if err != nil {
		return err
	}
	l := &Log{Type: r.Type, ID: r.ID, name: logName(r.Type), chains: j.chains}
	l.tidyAt = now.Add(tidyPause) // another process may have made it for a rule that has yet to come here
	l.stream.Store(stream)
	l.limits.Store(new(stream.Limits()))
	span, found, err := l.findLast()
	if err != nil {
		return err
	}
	written := max(r.Stamp, stream.HighWater())
	stamp := max(written, found, j.restored)
	j.clock.observe(stamp)
	if j.endInDoubt(r, stream, span, found) {
		stamp = j.clock.next(now) // so no reader passes here unwarned
		written = stamp
	}
	if found < written && written > j.restored && now.Sub(time.Unix(0, written)) < stream.Limits().Age {
		j.setup.Log.Warn("a log may have lost its latest events; subscribers who have not read past them are told of a gap", "type", policies.DescribeLog(l.Type))
	}
	l.loadedTo, l.loadedStamp = span.Last, cmp.Or(found, r.Stamp)
	l.tail.Store(&End{span.Last, stamp, make(chan struct{})})
	if l.Type == policies.QoSLog {
		l.seen = &lastSeen{from: stamp, to: stamp}
	}
	if stamp != r.Stamp || span.Last+1 != r.Next {
		l.needsCheckpoint.Store(true)
		stream.SetHighWater(stamp)
	}
	j.byName[l.name], j.unpublished = l, true
	return nil
}

// findLast returns the numbers that a log has, and the stamp of the last of them, or 0 if that is gone.
func (l *Log) findLast() (span store.Span, found int64, err error) {
	stream := l.stream.Load()
	if !stream.Exists() {
		return store.Span{First: 1}, 0, nil
	}
	if span, err = stream.Span(); err != nil || span.First > span.Last {
		return span, 0, err
	}
	data, err := stream.Get(span.Last)
	if errors.Is(err, store.ErrMissing) {
		return span, 0, nil
	}
	return span, stampOf(data), err
}

// endInDoubt reports whether a log may have had batches that are later than all that is known of it.
func (j *Journal) endInDoubt(r logRecord, stream *store.Log, span store.Span, found int64) bool {
	switch next := span.Last + 1; {
	case r.Next == 0:
		return found == 0 && span.First <= span.Last
	case next >= r.Next:
		return found == 0 && next > r.Next
	case stream.HighWater() > 0 && j.setup.Store.Bus == nil: // no other process has written since
		return false
	default:
		// The numbers also go back when a log is copied to a cluster, with its last batch or empty.
		return found < r.Stamp && (span.Last > 0 || !stream.Exists())
	}
}

// advance comes before any ack, so that a log which loses its end can tell.
func (l *Log) advance(seq uint64, stamp int64) {
	l.stream.Load().SetHighWater(stamp)
	close(l.tail.Swap(&End{seq, stamp, make(chan struct{})}).Advanced)
}
