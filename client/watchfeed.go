package client

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"time"
	"unsafe"

	"github.com/weir-relay/weir/client/pattern"
	"github.com/weir-relay/weir/event"
)

// receive takes in the arrival that came first, or else waits until there is work. It
// returns the time up to which all that arrived has been taken in. Going by that clock,
// a reader that falls behind gets the same matches as one that keeps up.
func (w *Watch) receive(ctx context.Context) (now int64, _ error) {
	var first *Subscription
	at := time.Now()
	for _, s := range w.subs {
		a, err := s.peek()
		if err != nil {
			return 0, err
		}
		if a != nil && (first == nil || a.at.Before(at)) {
			first, at = s, a.at
		}
	}
	if first == nil {
		return w.wait(ctx, at.UnixNano())
	}
	if err := first.advance(ctx); err != nil {
		return 0, err
	}
	if first.Buffered() > 0 && w.options.OnEvents != nil {
		w.options.OnEvents(first.Buffered())
	}
	for first.Buffered() > 0 {
		w.add(first, first.pop(), at)
	}
	if gap := first.gap; gap != nil {
		first.gap = nil
		return 0, gap // which has no time of its own
	}
	return at.UnixNano(), nil
}

// wait returns at once if something is due by now.
func (w *Watch) wait(ctx context.Context, now int64) (int64, error) {
	due := w.matcher.Due()
	if w.lost() {
		due = min(due, max(now, w.lossDue.UnixNano()))
	}
	if due > now {
		select {
		case <-w.wake:
		case <-time.After(time.Duration(due - now)):
		case <-ctx.Done():
		}
	}
	return now, ctx.Err()
}

func (w *Watch) add(from *Subscription, m Message, arrived time.Time) {
	by, p := m.Publisher.Signer(), &from.packet
	// An event that two subscriptions bring counts in the first, whose grant is at least as wide.
	if slices.ContainsFunc(w.subs[:slices.Index(w.subs, from)], func(s *Subscription) bool {
		return event.Includes(s.registration.eventType, m.Type) && s.filter.Match(m.Event, by)
	}) {
		return
	}
	if w.options.Opener != nil {
		var err error
		if m.Event, err = w.options.Opener.Open(m); err != nil {
			w.unopened = Gap{w.unopened.Events + 1, err}
			return
		}
	}
	in := pattern.Input{Event: m.Event, Type: m.Type, By: by, Time: m.Time.UnixNano(), Arrived: arrived.UnixNano()}
	in.Tie = [3]uint64{uint64(in.Time), binary.BigEndian.Uint64(p.Stream[:]), p.First + uint64(p.Leaves[m.leaf].Index)}
	if w.options.Time == "" {
		// Else one publisher whose clock is fast would make the events of all others late.
		in.Arrived = max(in.Arrived, in.Time)
	}
	w.matcher.Add(&in, func() (Message, int) { return m.detach(w.options.Proofs) })
}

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
