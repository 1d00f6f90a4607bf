package client

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/weir-relay/weir/client/pattern"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// A watchSource brings a watch the events of one type.
type watchSource struct {
	*Subscription
	from From

	// These are for an absence.
	missing bool                 // it has had a gap whose end is not yet known
	stamps  map[wire.LogID]int64 // of the last packet from each log
}

// A keptEvent is one that the matcher holds.
type keptEvent struct {
	Message
	id uint64 // in a durable watch's file
}

// A sighting is how an event came.
type sighting struct {
	Seen     int64 `json:"seen,string"`
	Replayed bool  `json:"replayed,omitzero"`
}

// seen returns when a log took the arrival in, or else when it came. It is 0 for a gap.
func (a *arrival) seen() int64 {
	if a.position != nil {
		return a.position.Stamp
	}
	return stampOf(a.at)
}

// receive takes in the arrival that is first, or else waits until there is work. It returns the time
// up to which all that arrived has been taken in. Going by that clock, a reader that falls behind
// gets the same matches as one that keeps up. The clock stands while a log has more of its past
// to send, since logs are read at different speeds.
func (w *Watch) receive(ctx context.Context) (now int64, _ error) {
	var (
		first           *watchSource
		next            arrival
		behind, starved bool
	)
	at, open := time.Now(), len(w.sources)
	for _, s := range w.sources {
		a, err := s.peek()
		if isEnd(err) {
			open--
		}
		if err != nil && (!isEnd(err) || open == 0) {
			return notYet, err
		}
		caughtUp := s.CaughtUp()
		if !caughtUp && err == nil && w.options.readsLogs() {
			behind, starved = true, starved || a == nil
		}
		if a == nil {
			w.silence.drained(s, caughtUp)
			continue
		}
		at = async.Earlier(at, a.at)
		if first == nil || a.packet == nil || next.packet != nil && a.seen() < next.seen() {
			first, next = s, *a
		}
	}
	if err := w.silence.takeAnswer(at, next.gap != nil); err != nil {
		return notYet, err
	}
	now = at.UnixNano()
	if behind {
		now = notYet
	}
	if first == nil || starved && next.packet != nil {
		return w.wait(ctx, now)
	}
	if err := w.take(ctx, first, &next); err != nil {
		return notYet, err // a gap has no time of its own
	}
	return now, nil
}

// take reads a source's next arrival, which is a.
func (w *Watch) take(ctx context.Context, s *watchSource, a *arrival) error {
	how := sighting{Seen: a.seen(), Replayed: a.position != nil && !s.CaughtUp()}
	if err := s.advance(ctx); err != nil {
		return err
	}
	if s.Buffered() > 0 && w.options.OnEvents != nil {
		w.options.OnEvents(s.Buffered())
	}
	for earlier := w.sources[:slices.Index(w.sources, s)]; s.Buffered() > 0; {
		m := s.pop()
		// An event that two subscriptions bring counts in the first, whose grant is at least as wide.
		if !slices.ContainsFunc(earlier, func(e *watchSource) bool { return e.brings(&m) }) {
			w.add(m, how, a.at)
		}
	}
	gap := s.gap
	s.gap = nil
	w.saved.moved()
	w.silence.took(s, a, gap)
	switch {
	case gap == nil:
		return nil
	case gap.Delayed && w.silence != nil:
		gap.Cause = fmt.Errorf("%w; until then, absences are reported a window late, and as doubtful", gap.Cause)
	case gap.Delayed:
		gap.Cause = fmt.Errorf("%w; by then they may be too late for the pattern", gap.Cause)
	}
	return gap
}

func (s *watchSource) brings(m *Message) bool {
	return event.Includes(s.registration.eventType, m.Type) && s.filter.Match(m.Event, m.Publisher.Signer())
}

// wait returns at once if something is due by now.
func (w *Watch) wait(ctx context.Context, now int64) (int64, error) {
	due := async.Earlier(w.saved.due(), w.silence.due())
	if w.lost() {
		due = async.Earlier(due, time.Now().Add(max(0, time.Until(w.lossDue))))
	}
	if next := w.matcher.Due(); now != notYet && next != pattern.End {
		due = async.Earlier(due, time.Unix(0, next))
	}
	if w.silence.mayResume() {
		return now, ctx.Err()
	}
	if due.IsZero() || due.After(time.Now()) {
		select {
		case <-w.wake:
		case <-async.At(due):
		case <-ctx.Done():
		}
	}
	return now, ctx.Err()
}

func (w *Watch) add(m Message, how sighting, arrived time.Time) {
	if w.options.Opener != nil {
		var err error
		m.Event, err = w.options.Opener.Open(m)
		if err != nil {
			w.leaveOut(err)
			return
		}
	}
	in := pattern.Input{
		Event: m.Event, Type: m.Type, By: m.Publisher.Signer(), Time: m.Time.UnixNano(),
		Arrived: arrived.UnixNano(), Seen: how.Seen, Replayed: how.Replayed, Released: m.Released(),
	}
	if w.byPublisher {
		holder := m.Publisher.Holder() // a publisher with a new key has not gone quiet
		in.Holder = string(holder[:])
	}
	in.Tie = [3]uint64{uint64(in.Time), binary.BigEndian.Uint64(m.id[:]), binary.BigEndian.Uint64(m.id[24:])} // its stream and number
	if w.options.Time == "" {
		// Else one publisher whose clock is fast would make the events of all others late.
		in.Arrived = max(in.Arrived, in.Time)
	}
	w.matcher.Add(&in, func() (keptEvent, int) {
		own, size := m.detach(w.options.Proofs || w.saved != nil)
		id, extra := w.saved.keep(own, how)
		return keptEvent{own, id}, size + extra
	})
}

func (w *Watch) leaveOut(cause error) { w.unopened = Gap{Events: w.unopened.Events + 1, Cause: cause} }

// detach returns a copy that does not keep m's packet, and the bytes that it takes instead.
func (m Message) detach(withProof bool) (_ Message, size int) {
	from := m.source
	m.Event, _ = event.Decode(bytes.Clone(m.Event.Bytes())) // it has been decoded before
	m.source, size = nil, len(m.Event.Bytes())
	if withProof {
		raw, _ := from.isolate(m.leaf) // and verified
		m.source, m.leaf = &source{raw: raw, eventType: m.Type, time: m.Time, publisher: m.Publisher}, 0
		size += cap(raw) + int(unsafe.Sizeof(*from))
	}
	return m, size
}
