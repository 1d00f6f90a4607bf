package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"
	"unsafe"

	"github.com/weir-relay/weir/client/pattern"
	"github.com/weir-relay/weir/event"
)

// lossEvery spaces out the reports of what a pattern left out.
const lossEvery = time.Second

// Causes of a [*Gap] in a [Watch].
var (
	// ErrLate says that events came after later ones had been evaluated.
	ErrLate = pattern.ErrLate
	// ErrEvicted says that partial matches were dropped for want of memory.
	ErrEvicted = pattern.ErrEvicted
)

// WatchOptions adjust [Client.Watch]. The zero value is ready for use.
type WatchOptions struct {
	// Filter, if set, must hold for every step as well.
	Filter string
	// Time is the attribute that has an event's time, as ISO 8601 with a zone or a number since 1970.
	// Empty means the signed time.
	Time string
	// Tolerance is how long each event waits for others that belong before it, and so
	// how late matches come. Zero means two seconds; a negative one, no wait.
	Tolerance time.Duration
	// Memory bounds the bytes of waiting events and partial matches. Zero means 512 MiB.
	Memory int
	// Durable is as in [From]. The name also keeps partial matches, and [Watch.Ack] saves both.
	Durable string
	// Since starts this far back in the logs of retained types, as with [Client.Follow].
	Since time.Duration
	// Start and Until are as in [From]. Without Since or Start, Until is as in [SubscribeOptions].
	Start, Until time.Time
	// Spam says which suspect events to take. A held event that is released after later
	// events have been evaluated is late.
	Spam Spam
	// Proofs keeps what [Message.MarshalJSON] needs, which can take 1 KiB an event.
	Proofs bool
	// Opener, if set, opens sealed events before they are evaluated, so that BY and Time
	// can name sealed fields. Those that do not open are a gap. It cannot go with Proofs.
	Opener *Opener
	// OnEvents, if set, is called by [Watch.All] whenever it takes in n events, which
	// is a sign of life while nothing matches.
	OnEvents func(n int)
}

// A Watch is a subscription to a pattern.
type Watch struct {
	options  WatchOptions
	subs     []*Subscription // one for each type, subtypes first
	wake     chan struct{}   // of all their inboxes
	matcher  *pattern.Matcher[Message]
	unopened Gap // since the last report
	lossDue  time.Time
}

// Watch subscribes to the steps of a pattern, such as
//
//	(alarm = 'failed login') FOLLOWED BY (operation = 'file change') WITHIN 10s BY host
//
// Steps are of eventType unless they name another. The relay learns only their filters;
// the pattern is evaluated here, on verified events. docs/patterns.md has the language.
// A pattern that cannot be read gives a [*filter.SyntaxError].
func (c *Client) Watch(ctx context.Context, eventType, patternText string, options WatchOptions) (*Watch, error) {
	if options.Proofs && options.Opener != nil {
		return nil, errors.New("a proof holds for the event as it was signed, which is sealed; open the messages of each match instead")
	}
	common, err := parseSelection(eventType, options.Filter)
	if err != nil {
		return nil, err
	}
	p, err := pattern.Parse(patternText, eventType)
	if err != nil {
		return nil, err
	}
	routes, err := p.Routes(common)
	if err != nil {
		return nil, err
	}
	w := &Watch{options: options, wake: make(chan struct{}, 1), matcher: pattern.NewMatcher[Message](p, pattern.Options{
		Time:      options.Time,
		Tolerance: max(0, cmp.Or(options.Tolerance, pattern.DefaultTolerance)),
		Memory:    cmp.Or(max(0, options.Memory), pattern.DefaultMemory),
	})}
	for _, route := range routes {
		if err := w.subscribe(ctx, c, route); err != nil {
			return nil, errors.Join(err, w.Close())
		}
	}
	return w, nil
}

func (w *Watch) subscribe(ctx context.Context, c *Client, route pattern.Route) error {
	s, err := c.newSubscription(route.Type, route.Filter.String(), w.options.Spam)
	if err != nil {
		return err
	}
	s.registration.inbox.wake, w.subs = w.wake, append(w.subs, s)
	if o := &w.options; o.Since > 0 || !o.Start.IsZero() {
		return c.follow(ctx, s, From{Since: o.Since, Start: o.Start, Until: o.Until})
	}
	return c.listen(ctx, s, w.options.Until)
}

// Close ends the subscription. Any goroutine may call it.
func (w *Watch) Close() (err error) {
	for _, s := range w.subs {
		err = errors.Join(err, s.Close())
	}
	return err
}

// Ack saves a durable watch past all the matches that [Watch.All] has yielded, and returns once that
// is on disk. Call it inside the loop. For other watches it does nothing.
func (w *Watch) Ack() (err error) {
	for _, s := range w.subs {
		err = errors.Join(err, s.Ack())
	}
	return err
}

// CaughtUp is [Subscription.CaughtUp] for the events of every step, which [Watch.All] takes in.
func (w *Watch) CaughtUp() bool {
	return !slices.ContainsFunc(w.subs, func(s *Subscription) bool { return !s.CaughtUp() })
}

// All yields each match, with its events in order, and a [*Gap] wherever matches may have
// been missed. When ctx or the subscription ends, it evaluates the events that still wait,
// and then yields the reason, unless that is [ErrClosed] or [io.EOF]. Leaving the loop closes w.
func (w *Watch) All(ctx context.Context) iter.Seq2[[]Message, error] {
	return func(yield func([]Message, error) bool) {
		defer w.Close()
		for {
			now, err := w.receive(ctx)
			over := err != nil && !errors.Is(err, ErrGap)
			if over {
				now, w.lossDue = pattern.End, time.Time{}
			}
			for match := w.matcher.Next(now); match != nil; match = w.matcher.Next(now) {
				if !over && !w.reportLosses(yield) || !yield(match, nil) {
					return
				}
			}
			if !w.reportLosses(yield) || isEnd(err) || err != nil && !yield(nil, err) || over {
				return
			}
		}
	}
}

func (w *Watch) lost() bool { return w.matcher.Lost() || w.unopened.Events > 0 }

func (w *Watch) reportLosses(yield func([]Message, error) bool) bool {
	if !w.lost() || time.Now().Before(w.lossDue) {
		return true
	}
	w.lossDue = time.Now().Add(lossEvery)
	for _, loss := range w.matcher.Losses() {
		if !yield(nil, &Gap{Events: loss.Events, Cause: loss.Cause}) {
			return false
		}
	}
	unopened := w.unopened
	w.unopened = Gap{}
	return unopened.Events == 0 || yield(nil, &unopened)
}

// receive takes in the arrival that came first, or else waits until there is work. It
// returns the time up to which all that arrived has been taken in. Going by that clock,
// a reader that falls behind gets the same matches as one that keeps up.
func (w *Watch) receive(ctx context.Context) (now int64, _ error) {
	var first *Subscription
	at, open := time.Now(), len(w.subs)
	for _, s := range w.subs {
		a, err := s.peek()
		if isEnd(err) {
			open--
		}
		if err != nil && (!isEnd(err) || open == 0) {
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
		if gap.Delayed {
			gap.Cause = fmt.Errorf("%w; by then they may be too late for the pattern", gap.Cause)
		}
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
			w.unopened = Gap{Events: w.unopened.Events + 1, Cause: err}
			return
		}
	}
	in := pattern.Input{Event: m.Event, Type: m.Type, By: by, Time: m.Time.UnixNano(), Arrived: arrived.UnixNano(), Released: m.Released()}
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
