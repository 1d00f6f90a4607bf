package journal

import (
	"cmp"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/relay/internal/cluster"
)

// This file is how the processes of a cluster tell each other where their logs end. One that hears
// of batches reads them only for a subscriber, or before it writes to that log itself.

const (
	// noticeEvery is the least time between the notices of a writer that no other waits for.
	noticeEvery = 10 * time.Millisecond
	// So fewUnread batches are read without a look for a summary among them.
	fewUnread = 8
)

// notices are what a writer has yet to tell the other processes.
type notices struct {
	untold    map[*Log]cluster.WriteNotice
	toldAt    time.Time
	noticeDue <-chan time.Time
}

func (e *End) position() cluster.LogEnd { return cluster.LogEnd{Seq: e.seq, Stamp: e.Stamp} }

// noteWritten takes a batch that this process has put after an end.
func (w *writer) noteWritten(l *Log, after *End, b *Batch) {
	if w.setup.Store.Bus == nil {
		return
	}
	if w.untold == nil {
		w.untold = map[*Log]cluster.WriteNotice{}
	}
	n, known := w.untold[l]
	if !known {
		n = cluster.WriteNotice{Type: l.Type, After: after.position()}
	}
	n.End, n.Stamp = l.End().position(), b.StampOf(len(b.Entries))
	w.untold[l] = n
}

// notify tells the others what has been written, and whether this process waits to write.
func (w *writer) notify(waits bool) {
	for _, n := range w.untold {
		n.Waits, w.toldAt = waits, time.Now()
		w.setup.Cluster.NotifyWrite(n)
	}
	if len(w.untold) == 0 && (waits || w.waits) {
		w.setup.Cluster.NotifyWrite(cluster.WriteNotice{Waits: waits})
	}
	clear(w.untold)
	w.waits, w.noticeDue = waits, nil
}

// notifySoon lets writes that follow each other closely share a notice.
func (w *writer) notifySoon() {
	if len(w.untold) == 0 {
		return
	}
	if wait := noticeEvery - time.Since(w.toldAt); wait <= 0 {
		w.notify(false)
	} else if w.noticeDue == nil {
		w.noticeDue = time.After(wait)
	}
}

// HandleWrite takes another process's notice. It is quick.
func (j *Journal) HandleWrite(n cluster.WriteNotice) {
	j.clock.observe(n.Stamp)
	j.otherWaits.Store(n.Waits)
	if j.Log(n.Type) != nil {
		j.written.Push(n)
		j.wakeWriter()
	}
	if n.Type != "" || !n.Waits {
		async.Wake(j.otherWrote)
	}
}

// takeNotices moves the ends of logs as other processes have said. The store is asked if a notice
// does not follow on, and for the logs of which every process keeps an index.
func (w *writer) takeNotices() {
	for _, n := range w.written.Drain(nil) {
		l := w.Log(n.Type)
		if l == nil {
			continue
		}
		switch end := l.End().position(); {
		case n.End.Seq > 0 && n.End.Seq <= end.Seq && n.End.Stamp <= end.Stamp: // it has come after a look at the store
		case n.After != end || n.End.Seq <= end.Seq || l.stale.Load() || !l.stream.Load().Exists():
			l.stale.Store(true)
		case l.HasValues() || l.seen != nil:
			if w.takeIn(l, n.After.Seq+1, n.End.Seq) != nil { // which the next look reports
				l.stale.Store(true)
			}
		default:
			l.unread = cmp.Or(l.unread, n.After.Seq+1)
			l.advance(n.End.Seq, n.End.Stamp)
			w.changed.Notify()
		}
	}
}

// readUnread finds which events may be sent again, in the batches that this process has yet to read.
func (w *writer) readUnread(now time.Time, l *Log) error {
	end := l.End().seq
	if l.recalled && l.unread+fewUnread < end {
		_, last, err := l.readFirst(end, end)
		if err != nil {
			return err
		}
		// A summary among them stands for all that is before it.
		l.recalled = last != nil && (last.sinceSummary == 0 || last.sinceSummary > end-l.unread)
	}
	if !l.recalled {
		return w.recall(now, l)
	}
	return l.each(l.unread, end, func(seq uint64, b *Batch) { w.note(now, l, seq, b) })
}
