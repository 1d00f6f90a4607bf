package review

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/monitor"
)

const (
	retryEvery = time.Second
	// writesPerRound keeps spam from holding up an admin's changes, which wait for the same locks.
	writesPerRound = 32
	// maxAlternations is how many of a case's chunks may wait for the store before their order gives way.
	maxAlternations = 16
)

var errBroken = wire.Defer(wire.Unavailable, retryEvery, "the relay cannot store the events that it holds; its log says why")

// Keep is as in [broker.Holds]. It takes no lock for a burst without suspect events.
func (q *Queue) Keep(b *admission.Burst) (held bool) {
	for part := range b.Parts {
		if part.Mark.Suspicion() != 0 {
			q.keepPart(time.Now().UTC(), part)
			held = held || part.Mark.Held() && !forReports(part.Mark)
		}
	}
	return held
}

func (q *Queue) keepPart(now time.Time, b *admission.Burst) {
	s, events := subjectOf(b), len(b.Admitted)
	g := grounds{now, admin.ClipReason(b.Why), sampleOf(b.Admitted[events-1])}
	packets, outcome := split(b), monitor.Held
	q.mu.Lock()
	isNew := q.cases[s.caseKey] == nil
	k := q.caseOf(s)
	k.update(g)
	for _, p := range packets {
		q.hold(k, b, p)
	}
	if !b.Mark.Held() {
		outcome = monitor.Marked
		q.addMarks(now, k, events)
	}
	q.tidy(k)
	q.mu.Unlock()
	q.setup.Monitor.CountSuspect(outcome, int64(events))
	if isNew {
		q.setup.Monitor.Log.Warn("suspect events; see weir spam list", "reason", b.Mark.Suspect(), "outcome", outcome,
			"name", s.Name, "id", s.Publisher, "type", s.Type, "why", g.Why)
	}
}

// A piece is some held events as a packet that verifies alone.
type piece struct {
	packet []byte
	events int
}

// split returns the events of a part, if they are held, in pieces that each fit a chunk. An atomic
// batch is one piece, which the gate has kept to what fits a record.
func split(b *admission.Burst) (pieces []piece) {
	for rest := b.Positions; len(rest) > 0 && b.Mark.Held(); {
		n, size := 0, 0
		for ; n < len(rest); n++ {
			size += len(b.Leaves[rest[n]].Data) + leafOverhead
			if n > 0 && size > chunkSize && !b.Atomic {
				break
			}
		}
		pieces = append(pieces, piece{b.AppendSubset(nil, rest[:n]), n})
		rest = rest[n:]
	}
	return pieces
}

// hold adds a piece to a chunk that has yet to be stored, so that all that queues during one
// write shares the next. It needs q.mu.
func (q *Queue) hold(k *spamCase, b *admission.Burst, p piece) {
	held := heldPacket{b.Mark, p.packet, b.HeldAt}
	c := k.chunkFor(b, held)
	if c == nil {
		r := &chunkRecord{subject: subjectOf(b), Chain: b.Publisher.String(), Time: k.Latest, Reported: forReports(b.Mark)}
		c = &chunk{of: k, sponsor: r.Sponsor, record: r, time: r.Time, due: b.Due, reported: r.Reported, size: r.overhead()}
		k.unstored, q.unstored = append(k.unstored, c), append(q.unstored, c)
		q.charge(c, c.size)
		async.Wake(q.chunksDue)
	}
	c.record.Packets = append(c.record.Packets, held)
	c.record.Why, c.record.Due = k.Why, later(c.record.Due, b.Due.UTC())
	c.events += int64(p.events)
	c.size += held.size()
	q.charge(c, held.size())
}

// chunkFor returns the unstored chunk that a packet can join, or nil. That is the last one, so that
// events keep their order, until holds of different kinds have alternated so often that each
// event would cost a write and a copy of its credential.
func (k *spamCase) chunkFor(b *admission.Burst, p heldPacket) *chunk {
	for i, c := range slices.Backward(k.unstored) {
		if c.takes(b, p) {
			return c
		}
		if len(k.unstored) < maxAlternations || len(k.unstored)-i == maxAlternations || c.alike(b) {
			break
		}
	}
	return nil
}

func (c *chunk) takes(b *admission.Burst, p heldPacket) bool {
	return !c.closed && c.alike(b) && c.size-c.record.overhead()+p.size() <= chunkSize
}

// alike lets slow start's events share a chunk if that makes none wait more than a sixteenth longer.
func (c *chunk) alike(b *admission.Burst) bool {
	together := c.due.IsZero() == b.Due.IsZero() && b.Due.Sub(c.due).Abs() <= max(0, c.due.Sub(c.time)/16)
	return together && c.reported == forReports(b.Mark) && c.record.Chain == b.Publisher.String()
}

// Await is as in [broker.Holds].
func (q *Queue) Await(b *admission.Burst, done func(*wire.Refusal)) {
	q.mu.Lock()
	c, broken := q.cases[caseKey{b.Publisher.ID(), b.Type}].lastToldOf(), q.broken
	if c != nil && !broken {
		c.waiters = append(c.waiters, done)
	}
	q.mu.Unlock()
	if c == nil {
		done(nil)
	} else if broken {
		done(errBroken)
	}
}

// lastToldOf returns the last unstored chunk that the publisher knows to be held, or nil. k may be nil.
func (k *spamCase) lastToldOf() *chunk {
	if k != nil {
		for _, c := range slices.Backward(k.unstored) {
			if !c.reported {
				return c
			}
		}
	}
	return nil
}

// keepChunks stores what is held, until ctx ends and then once more.
func (q *Queue) keepChunks(ctx context.Context) {
	for running := true; running; {
		running = await(ctx, q.chunksDue, time.Time{})
		for q.flush() != nil && running {
			running = async.Sleep(ctx, retryEvery)
		}
	}
}

// flush stores the chunks that were waiting when it was called.
func (q *Queue) flush() (err error) {
	q.mu.Lock()
	left := len(q.unstored)
	q.mu.Unlock()
	for ; left > 0 && err == nil; left -= writesPerRound {
		err = q.change(func() (err error) {
			for i := 0; i < min(left, writesPerRound) && err == nil; i++ {
				err = q.storeFirst(time.Now())
			}
			return err
		})
	}
	q.noteOutcome(err)
	return err
}

// storeFirst is for [Queue.change].
func (q *Queue) storeFirst(now time.Time) error {
	q.mu.Lock()
	if len(q.unstored) == 0 {
		q.mu.Unlock()
		return nil
	}
	c := q.unstored[0]
	c.closed, c.record.Order = true, max(q.lastOrder+1, now.UnixNano())
	slot, stored := q.chunks.free(), c.of.recentSpans(now)
	q.mu.Unlock()

	r := c.record.without(stored)
	if len(r.Packets) == 0 {
		r = nil
	} else if err := q.storedChunks.Put(strconv.Itoa(slot), *r); err != nil {
		return err
	}

	q.mu.Lock()
	err := q.setChunk(slot, r)
	q.unstored[0], q.unstored, c.of.unstored = nil, q.unstored[1:], without(c.of.unstored, c)
	q.charge(c, -c.size)
	q.tidy(c.of)
	waiters := c.waiters
	q.mu.Unlock()
	for _, done := range waiters {
		done(nil)
	}
	return err
}

// noteOutcome fails the acks that wait, after an error. Their chunks stay: the gate has taken
// those events, so a resend must find them stored.
func (q *Queue) noteOutcome(err error) {
	var waiters []func(*wire.Refusal)
	q.mu.Lock()
	was := q.broken
	q.broken = err != nil
	for i := 0; q.broken && i < len(q.unstored); i++ {
		waiters = append(waiters, q.unstored[i].waiters...)
		q.unstored[i].waiters = nil
	}
	if q.broken && !was {
		async.Wake(q.chunksDue)
	}
	q.mu.Unlock()
	for _, done := range waiters {
		done(errBroken)
	}
	if err != nil && !was {
		q.setup.Monitor.Log.Error("cannot store held events, so events that would be held are refused", "error", err)
	} else if err == nil && was {
		q.setup.Monitor.Log.Info("held events are stored again")
	}
}

// Broken reports whether the last attempt to store held events has failed.
func (q *Queue) Broken() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.broken
}
