package journal

import (
	"encoding/binary"
	"maps"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/store"
)

// To store a resend once, a process must know what the log has lately taken. So a log has a summary
// of that now and then, and a process reads only from the last one on.

const (
	// resendable is how long after it was stored an event can still be sent again and be fresh.
	resendable = 12 * time.Minute
	// A summary is due after so many batches or bytes, once those are summaryShare times its size.
	summaryBatches, summaryBytes, summaryShare = 1024, 4 << 20, 16
	// maxRuns bounds a summary. What is left out may be stored twice, and subscribers drop duplicates.
	maxRuns = 1 << 20
)

var runSize = binary.Size(run{})

// A run is events of one stream, with numbers from First up to End, that a log has with one mark.
type run struct {
	Key runKey
	End uint64
	// HeldAt is that of events that are held. For a release it is the stamp of its batch.
	HeldAt int64
}

// A runKey has neither Mark nor First for events that passed, since one number tells all their duplicates.
type runKey struct {
	Signer [32]byte
	Stream pla.StreamID
	Expiry int64
	Mark   wire.Mark
	First  uint64
}

// matters reports whether a run's events may come again after a stamp. A release can be
// repeated however long the relay was down.
func (r *run) matters(stamp int64) bool {
	if r.Key.Mark.Released() {
		return r.HeldAt >= stamp-int64(resendable)
	}
	return r.Key.Expiry >= stamp-int64(pla.TransitTolerance)
}

// runsOf yields what an entry adds to a log. p has its packet.
func runsOf(e Entry, p *pla.Packet, stamp int64, yield func(run)) {
	r := run{Key: runKey{Signer: p.Signer, Stream: p.Stream, Expiry: p.Expiry.UnixNano()}}
	switch {
	case e.Mark.Released():
		r.Key.Mark, r.HeldAt = e.Mark, stamp
	case e.Mark.Held():
		r.Key.Mark, r.HeldAt = e.Mark, e.HeldAt
	default:
		r.End = seqOf(p, len(p.Leaves)-1) + 1
		yield(r)
		return
	}
	for i := 0; i < len(p.Leaves); {
		r.Key.First = seqOf(p, i)
		for r.End = r.Key.First; i < len(p.Leaves) && seqOf(p, i) == r.End; i++ {
			r.End++
		}
		yield(r)
	}
}

// A summary is what the next one in a log would say, and how far back the last one is.
type summary struct {
	runs    map[runKey]run
	pruneAt int    // the count of runs at which to drop those that no longer matter
	lastAt  uint64 // the number of the last whole one's first part, or 0
	bytes   int    // of the packets since then
	batches int    // since one was last considered
	checked int    // what bytes was at that time
}

func (s *summary) add(r run, stamp int64) {
	if len(s.runs) >= s.pruneAt {
		s.prune(stamp)
	}
	if known, ok := s.runs[r.Key]; r.End >= known.End && (ok || len(s.runs) < maxRuns) {
		s.runs[r.Key] = r
	}
}

func (s *summary) prune(stamp int64) {
	if s.runs == nil {
		s.runs = map[runKey]run{}
	}
	maps.DeleteFunc(s.runs, func(_ runKey, r run) bool { return !r.matters(stamp) })
	s.pruneAt = 2*len(s.runs) + 64
}

func (s *summary) startsAt(seq uint64) { s.lastAt, s.bytes, s.batches, s.checked = seq, 0, 0, 0 }

func (s *summary) isDue(stamp int64) bool {
	if s.batches < summaryBatches && s.bytes < s.checked+summaryBytes {
		return false
	}
	s.prune(stamp)
	s.batches, s.checked = 0, s.bytes
	return s.bytes >= summaryShare*runSize*len(s.runs)
}

// parts returns at least one.
func (s *summary) parts() [][]byte {
	parts := [][]byte{nil}
	for _, r := range s.runs {
		if len(parts[len(parts)-1])+runSize > store.MaxBatch {
			parts = append(parts, nil)
		}
		last := &parts[len(parts)-1]
		*last, _ = binary.Append(*last, binary.BigEndian, &r) // fails only on a type without a fixed size
	}
	return parts
}

// note takes in a batch that a log has.
func (w *writer) note(now time.Time, l *Log, seq uint64, b *Batch) {
	s := &l.summary
	if b.sinceSummary > 0 && b.sinceSummary < seq && seq-b.sinceSummary > s.lastAt {
		s.startsAt(seq - b.sinceSummary)
	}
	take := func(r run) {
		s.add(r, min(b.Stamp, now.UnixNano()))
		w.storedIn(l).add(now, r)
	}
	s.batches++
	noted := 0
	for _, e := range b.Entries {
		s.bytes += len(e.Packet)
		if e.Copied == 0 && w.packet.Parse(e.Packet) == nil {
			runsOf(e, &w.packet, b.Stamp, take)
			l.seen.note(b, w.packet.Type)
			noted++
		}
	}
	l.seen.pass(b, noted == len(b.Entries))
	for part := b.summary; len(part) >= runSize && !l.recalled; part = part[runSize:] {
		var r run
		_, _ = binary.Decode(part, binary.BigEndian, &r) // fails only if part is too short
		take(r)
	}
}

// summarise adds a summary to a log if one is due. It comes before a batch of events, so that it is
// not the end of a log which a reader has finished.
func (w *writer) summarise(l *Log) error {
	s, first := &l.summary, l.End().seq+1
	if !s.isDue(min(l.End().Stamp, time.Now().UnixNano())) {
		return nil
	}
	for _, part := range s.parts() {
		if err := w.put(l, &Batch{summary: part}); err != nil {
			s.batches = summaryBatches
			return err
		}
	}
	s.startsAt(first)
	return nil
}

// recall finds which of a log's events may yet be sent again.
func (w *writer) recall(now time.Time, l *Log) error {
	end := l.End()
	if end.seq == 0 {
		return nil
	}
	_, last, err := l.readFirst(end.seq, end.seq)
	if err != nil {
		return err
	}
	unread, read := end.seq, uint64(0)
	note := func(seq uint64, b *Batch) {
		w.note(now, l, seq, b)
		read++
	}
	if last != nil && last.sinceSummary > 0 && last.sinceSummary < end.seq {
		unread = end.seq - last.sinceSummary - 1
		if err := l.each(unread+1, end.seq, note); err != nil || read == end.seq-unread {
			return err
		}
	}
	// The log has no summary, or one may be among the batches that it has lost.
	first, err := seek(l.stream.Load(), min(now.UnixNano(), l.loadedStamp)-int64(resendable))
	if err != nil {
		return err
	}
	return l.each(first, unread, note)
}
