package journal

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	recordKind = "log."
	// resendable is how long after it was stored an event can still be sent again and be fresh.
	resendable = 12 * time.Minute
	// maxStreams is more than the gate lets live at once.
	maxStreams = 1 << 22
)

// A typeLog holds the events of one retained type, and of those below it that are not
// retained on terms of their own.
type typeLog struct {
	name string
	id   wire.LogID
	kept atomic.Pointer[store.Log]
	end  atomic.Pointer[end]

	noted int64 // the stamp in its record; it belongs to the writer
}

// An end is a log's last batch.
type end struct {
	seq   uint64
	stamp int64
	grown chan struct{} // closed once there is a later one
}

// A record outlives a log's batches. With it, a log that has lost its end can tell.
type record struct {
	Type  string     `json:"type"`
	ID    wire.LogID `json:"id"`
	Stamp int64      `json:"stamp,string"` // of its last batch, or of one a little before
}

// wordOf is a hash, since a type's name need not fit a key.
func wordOf(eventType string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(eventType))) }

// start finds where a log ends, and which events it has that may yet be sent again.
func (j *Journal) start(now time.Time, name string, kept *store.Log) (*typeLog, error) {
	r := record{Type: name}
	rand.Read(r.ID[:])
	if text := j.records[recordKind+wordOf(name)]; text != nil {
		if err := json.Unmarshal(text, &r); err != nil {
			return nil, fmt.Errorf("the record of the log of %s is damaged: %w; restore the home from a backup", name, err)
		}
	}
	l := &typeLog{name: name, id: r.ID}
	l.kept.Store(kept)
	span, err := kept.Span()
	if err != nil {
		return nil, err
	}
	last := &end{seq: span.Last, stamp: max(r.Stamp, kept.Marked()), grown: make(chan struct{})}
	var found int64 // the stamp of the last batch that is there
	seq, err := l.seek(now.Add(-resendable).UnixNano())
	// The last batch is read however old it is.
	for seq = max(span.First, min(seq, span.Last)); err == nil && seq <= span.Last; seq++ {
		var b *batch
		switch b, err = l.read(seq); {
		case b != nil:
			found, last.stamp = b.stamp, max(last.stamp, b.stamp)
			j.recall(now, b)
		case seq == span.Last: // it is lost, so no later reader may pass here unwarned
			last.stamp = now.UnixNano()
		}
	}
	if err != nil {
		return nil, err
	}
	if found < last.stamp && now.Sub(time.Unix(0, last.stamp)) < kept.Age() {
		j.setup.Log.Warn("a log has lost its latest events; subscribers who have not read them are told of a gap", "type", name)
	}
	l.end.Store(last)
	return l, j.note(l)
}

func (j *Journal) recall(now time.Time, b *batch) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var p pla.Packet
	for _, e := range b.entries {
		if p.Parse(e.packet) != nil {
			continue
		}
		if s, err := j.stored.Open(&p.Header, now); err == nil {
			s.Take(p.First + uint64(p.Leaves[len(p.Leaves)-1].Index))
		}
	}
}

// note brings a log's record up to date.
func (j *Journal) note(l *typeLog) error {
	stamp := l.end.Load().stamp
	text, err := json.Marshal(record{l.name, l.id, stamp})
	if err == nil {
		err = j.setup.Store.Put(recordKind+wordOf(l.name), text)
	}
	if err == nil {
		l.noted = stamp
	}
	return err
}

// read returns nil for a batch that has been removed or is damaged.
func (l *typeLog) read(seq uint64) (*batch, error) {
	data, err := l.kept.Load().Get(seq)
	if errors.Is(err, store.ErrMissing) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	b, _ := parseBatch(data)
	return b, nil
}

// seek returns a number below which no batch has a later stamp than the given one.
func (l *typeLog) seek(stamp int64) (uint64, error) {
	span, err := l.kept.Load().Span()
	low, high := span.First, span.Last+1
	for err == nil && low < high {
		middle := low + (high-low)/2
		var b *batch
		if b, err = l.read(middle); b != nil && b.stamp <= stamp {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, err
}
