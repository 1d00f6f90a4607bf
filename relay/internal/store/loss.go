package store

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/records"
)

// This file is for when NATS loses what it has confirmed, as servers that do not sync do in a power cut.

const (
	// maxRemembered bounds the bytes of the latest records that a process can write again.
	maxRemembered  = 8 << 20
	recordOverhead = 128
)

// A history is the latest records that this process has written or read, by their numbers.
type history struct {
	mu        sync.Mutex
	records   map[uint64]records.Record
	order     []uint64
	size      int
	last      uint64    // the highest number that is known to have been confirmed
	forgotten uint64    // the highest such number whose record is not here
	mark      highWater // keeps last for the next start
}

// resume takes in what an earlier process of this home has seen.
func (h *history) resume(mark highWater) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.mark, h.forgotten = mark, mark.get()
	h.last = max(h.last, h.forgotten)
}

func (h *history) add(seq uint64, r records.Record) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, known := h.records[seq]; known {
		return
	}
	h.records[seq], h.order = r, append(h.order, seq)
	h.size += recordOverhead + len(r.Value)
	for ; h.size > maxRemembered; h.order = h.order[1:] {
		h.size -= recordOverhead + len(h.records[h.order[0]].Value)
		h.forgotten = max(h.forgotten, h.order[0])
		delete(h.records, h.order[0])
	}
	h.last = max(h.last, seq)
}

// end returns the highest number that is known to have been confirmed.
func (h *history) end() uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.last
}

// save syncs the mark, since the power cut that the servers suffer may be this machine's too.
func (h *history) save() {
	h.mu.Lock()
	mark, last := h.mark, h.last
	h.mu.Unlock()
	if mark.get() < last {
		mark.set(last)
		mark.sync()
	}
}

// lost returns the records after a number, and whether they are all that were there.
func (h *history) lost(after uint64) (found map[uint64]records.Record, whole bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	found = map[uint64]records.Record{}
	for seq, r := range h.records {
		if seq > after {
			found[seq] = r
		}
	}
	return found, h.forgotten <= after
}

// noticeLoss takes the lock, and so repairs the records, if they end before one that was confirmed.
func (l *clusterLock) noticeLoss() error {
	end := l.history.end()
	span, err := l.store.span(recordStream)
	if err == nil && span.Last < end {
		_, err = l.enter()
		l.leave()
	}
	return err
}

// writeBack writes the lost records again, for the holder of the lease. Each gets the number that it had,
// and every other number gets a filler, so that no process's place in the records changes its meaning.
func (l *clusterLock) writeBack(end uint64) error {
	s := l.store
	lost, whole := l.history.lost(l.last)
	if !whole { // the records by which a log can tell its own loss may be among the missing
		end++
		lost[end] = records.Record{Key: restoredKey, Value: strconv.AppendInt(nil, time.Now().UnixNano(), 10)}
	}
	for l.last < end {
		r, known := lost[l.last+1]
		if !known {
			r = records.Record{Key: fillerKey}
		}
		if err := l.append(r, s.sealer); err != nil {
			return err
		}
	}
	l.found = l.last
	when := time.Now().UTC().Format(time.RFC3339)
	if whole {
		s.warn("rewritten", "at "+when+" NATS had lost records that it had confirmed, and this process wrote them again; set sync_interval: always on its servers")
	} else {
		s.warn("lost", "at "+when+" NATS had lost records that it had confirmed; repeat the revocations, bans and other changes of the minutes before it stopped, cancel any invite that was spent then, and set sync_interval: always on its servers")
	}
	return nil
}

// append writes the next record. It needs l.writing, or no other user of the lock.
func (l *clusterLock) append(r records.Record, with sealer) error {
	m := &nats.Msg{Subject: recordPrefix + r.Key}
	if r.Value == nil {
		m.Header = nats.Header{deletedHeader: {"1"}}
	}
	m.Data = with.seal(r.Value, recordAssociatedData(m.Subject, m.Header, l.last+1))
	if _, err := l.store.publish(m, jetstream.WithExpectLastSequence(l.last)); err != nil {
		return err
	}
	l.last++
	if r.Key != clusterKey { // which is not sealed, and without which there is no store to repair
		l.history.add(l.last, r)
	}
	return nil
}

// Recheck is [Log.Span] for the log's one writer. It also reports whether the last entry may be another
// than at the previous call, whatever its number. It makes the log anew if the servers have lost it.
func (l *Log) Recheck() (span Span, changed bool, _ error) {
	s := l.store
	info, err := s.describe(l.name)
	if s.Bus != nil && errors.Is(err, jetstream.ErrStreamNotFound) {
		return Span{First: 1}, true, l.remake()
	} else if err != nil {
		return Span{}, false, err
	}
	changed = !info.State.LastTime.Equal(l.lastTime)
	l.lastTime = info.State.LastTime
	return spanOf(info), changed, nil
}

// remake takes the cluster lock, and so refuses if the whole store is gone.
func (l *Log) remake() error {
	l.store.lock.fitting.Lock()
	limits := l.limits
	l.store.lock.fitting.Unlock()
	again := &Log{store: l.store, name: l.name, subject: l.subject} // l is not the writer's to change
	if err := l.store.Reserve(map[*Log]Limits{again: limits}, func() error { return nil }); err != nil {
		return fmt.Errorf("NATS has lost %s: %w", l, err)
	}
	return nil
}
