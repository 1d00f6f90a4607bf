package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// maxStreams bounds the streams whose duplicates a subscription can tell.
	maxStreams = 1 << 20
	// Packets that have queued are verified together, up to this many or this size.
	maxBatch      = 32
	maxBatchBytes = 128 << 10
)

// A Subscription yields events at most once each, and in order for each publisher
// and type, but for [Message.Released] ones and those of different logs. One goroutine at a time
// may read it; any may close it.
type Subscription struct {
	self          *home.Client
	registrations *registrations
	registration  *registration
	fetchHint     func(*registration)
	filter        *filter.Filter
	seen          *pla.Window[struct{}]
	history       history
	pace          async.Pace
	ending        *time.Timer   // of a live one that has a limit
	progress      *progress     // nil unless it reads the logs
	values        *valueReading // nil unless it reads current values

	arrivals      []arrival // taken from the inbox; those from next on are unread
	next          int
	batch         pla.Batch
	verifiedAhead []error // the results for the arrivals from next on
	packet        pla.Packet
	source        *source        // of the events that are ready
	mark          wire.Mark      // theirs
	origin        *wire.Position // of its leaf 0, if it is from a log
	ready         []readyEvent   // those from cursor on are unread
	cursor        int
	gap           *Gap // to be reported before them, so that no cursor passes it unreported
	afterGap      bool // the last arrival was a gap
}

type readyEvent struct {
	event event.Event
	leaf  int
}

// Subscribe returns once the relay is forwarding the events of a type, and of those
// below it, that match filterText. The type "*" is every type, and an empty filter
// matches everything, which a relay refuses unless the grant or the type is exempt
// from black-hole checks. A filter that cannot be read gives a [*filter.SyntaxError].
func (c *Client) Subscribe(ctx context.Context, eventType, filterText string) (*Subscription, error) {
	return c.SubscribeWith(ctx, eventType, filterText, SubscribeOptions{})
}

// SubscribeOptions adjust [Client.SubscribeWith]. The zero value is ready for use.
type SubscribeOptions struct {
	// Spam says which suspect events to take.
	Spam Spam
	// Until, if set, ends the subscription with [io.EOF], behind the events that have come by then.
	Until time.Time
}

// SubscribeWith is [Client.Subscribe] with options.
func (c *Client) SubscribeWith(ctx context.Context, eventType, filterText string, options SubscribeOptions) (*Subscription, error) {
	s, err := c.newSubscription(eventType, filterText, options.Spam)
	if err == nil {
		err = c.listen(ctx, s, options.Until)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// listen starts a live subscription.
func (c *Client) listen(ctx context.Context, s *Subscription, until time.Time) error {
	err := c.registrations.open(ctx, s.registration, c.interrupted)
	if err == nil && !until.IsZero() {
		s.ending = time.AfterFunc(time.Until(until), func() { s.registration.inbox.end(io.EOF) })
	}
	return err
}

func (c *Client) newSubscription(eventType, filterText string, spam Spam) (*Subscription, error) {
	f, err := parseSelection(eventType, filterText)
	if err != nil {
		return nil, err
	}
	choice, err := spam.onWire()
	if err != nil {
		return nil, err
	}
	s := &Subscription{self: c.self, registrations: c.registrations, fetchHint: c.fetchHint, filter: f, seen: pla.NewWindow[struct{}](maxStreams), history: history{all: *newEventSets()}}
	s.registration = &registration{kind: pla.KindSubscription, eventType: eventType, text: f.String(), spam: choice, inbox: &inbox{wake: make(chan struct{}, 1), quota: c.cfg.Quota}}
	return s, nil
}

// Close ends the subscription, and frees a durable one's name. It acknowledges nothing.
func (s *Subscription) Close() error {
	s.fetchHint(s.registration)
	if s.ending != nil {
		s.ending.Stop()
	}
	s.registrations.close(s.registration)
	return s.progress.close()
}

// All yields what [Subscription.Next] returns, until the first error that is not a
// gap. That error is yielded too, unless it is [ErrClosed] or [io.EOF].
func (s *Subscription) All(ctx context.Context) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for {
			m, err := s.Next(ctx)
			if err != nil && !errors.Is(err, ErrGap) {
				if !isEnd(err) {
					yield(m, err)
				}
				return
			}
			if !yield(m, err) {
				return
			}
		}
	}
}

// isEnd reports whether a subscription is over because its reader wanted that.
func isEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, ErrClosed) }

// Buffered returns how many events Next can return without any waiting. A writer
// of events can flush its output when that is 0.
func (s *Subscription) Buffered() int { return len(s.ready) - s.cursor }

// CaughtUp reports whether the subscription is in force at a relay, and Next has returned all that
// the logs held when it came into force there, or all current values, except for what is [Gap.Delayed]. It turns true during
// a call of Next, and false when the connection is lost. Any goroutine may call it.
func (s *Subscription) CaughtUp() bool { return s.registration.inbox.isCaughtUp() }

// Next waits for the next event. After a [*Gap] or the end of ctx it can be called
// again; any other error is why the subscription is over.
func (s *Subscription) Next(ctx context.Context) (Message, error) {
	for s.Buffered() == 0 && s.gap == nil {
		if err := s.advance(ctx); err != nil {
			return Message{}, err
		}
	}
	if s.progress != nil {
		s.progress.unacked = true
	}
	if gap := s.gap; gap != nil {
		s.gap = nil
		return Message{}, gap
	}
	return s.pop(), nil
}

// advance takes the next arrival, once all of the last has been read.
func (s *Subscription) advance(ctx context.Context) error {
	s.values.tellIfRead()
	a, err := s.nextArrival(ctx)
	if err != nil {
		return err
	}
	s.ready, s.cursor = s.ready[:0], 0
	s.gap, s.origin, s.afterGap = a.gap, a.position, a.gap != nil
	if a.position != nil {
		s.registrations.consumed(s.registration, a.cost())
	}
	switch {
	case a.boundary != 0:
		s.gap = s.values.pass(a.boundary)
	case a.isValue():
		s.origin = nil // it moves no cursor
		s.open(&a)
	case a.packet != nil:
		s.open(&a)
	case a.position != nil:
		s.origin = nil // there is no batch to finish
		s.progress.pass(*a.position)
	}
	return nil
}

// pop returns the next of the events that are ready.
func (s *Subscription) pop() Message {
	next := &s.ready[s.cursor]
	s.cursor++
	index := s.packet.Leaves[next.leaf].Index
	s.history.add(s.packet.First + uint64(index))
	if s.origin != nil {
		past := *s.origin
		past.Event += uint32(index) + 1
		s.progress.cursor.Advance(past)
	}
	m := s.source.message(&s.packet, next.event, next.leaf)
	m.mark = s.mark
	m.deleted = s.packet.Kind == pla.KindDeletion
	return m
}

// peek returns the next arrival, or nil if none has come.
func (s *Subscription) peek() (_ *arrival, err error) {
	if s.next == len(s.arrivals) {
		s.next = 0
		s.arrivals, err = s.registration.inbox.take(s.arrivals[:0], maxBatch)
		if len(s.arrivals) == 0 {
			return nil, err
		}
	}
	return &s.arrivals[s.next], nil
}

// awaitArrival is peek that waits.
func (s *Subscription) awaitArrival(ctx context.Context) (*arrival, error) {
	for ctx.Err() == nil {
		if a, err := s.peek(); a != nil || err != nil {
			return a, err
		}
		select {
		case <-s.registration.inbox.wake:
		case <-s.progress.saveIfDue():
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// nextArrival takes an arrival, with the result of verifying it. It waits a while for the
// credential of a packet's signer.
func (s *Subscription) nextArrival(ctx context.Context) (arrival, error) {
	next, err := s.awaitArrival(ctx)
	if err != nil {
		return arrival{}, err
	}
	a := *next
	if a.packet != nil && a.position != nil && !s.pace.Wait(ctx, time.Unix(0, a.position.Stamp)) {
		return arrival{}, ctx.Err()
	}
	if a.signer != nil && !a.signer.isKnown() {
		select {
		case <-a.signer.known:
		case <-time.After(time.Until(a.at.Add(credentialWait))):
		case <-ctx.Done():
			return arrival{}, ctx.Err()
		}
	}
	if len(s.verifiedAhead) == 0 {
		s.verifyAhead()
	}
	a.err = errNoCredential
	if len(s.verifiedAhead) > 0 {
		a.err, s.verifiedAhead = s.verifiedAhead[0], s.verifiedAhead[1:]
	}
	s.arrivals[s.next] = arrival{}
	s.next++
	return a, nil
}
