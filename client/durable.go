package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// fetchWindow is how many bytes of stored events are asked for ahead of the reader.
	fetchWindow = 8 << 20
	// sharedFetchWindow takes its place under a [Quota].
	sharedFetchWindow = 1 << 20
	// batchEndWait is for what follows a packet in its batch, which the relay sends at once.
	batchEndWait = 250 * time.Millisecond
)

// From says where a subscription to a retained type starts.
type From struct {
	// Durable, if set, names a cursor in the client's home, which [Subscription.Ack] moves.
	// The subscription goes on from there. A new name is saved before Follow returns.
	Durable string
	// Since is how far back to start, unless there is a cursor. Zero is now.
	Since time.Duration
	// Start, if set, is the time to start from, in place of Since.
	Start time.Time
	// Until, if set, ends the subscription with [io.EOF] once it has returned all that the logs
	// took in up to then. Later events are left for the next run.
	Until time.Time
	// Pace, if above 0, spaces events as the logs took them in, but this many times faster.
	Pace float64
	// Position, if set, is from [Subscription.Position], for a program that keeps its own place.
	// It overrides Since, and a saved cursor overrides it.
	Position string
	// Spam says which suspect events to take. It may differ from one run to the next.
	Spam Spam
	// Current starts with the current values of a type that has a key, and goes on with later events
	// and [Message.Deleted] ones. The type need not be retained. It goes with Until, Spam and
	// Position, after which the values do not come again. See [Subscription.OnCaughtUp].
	Current bool
}

// Follow is [Client.Subscribe] for a type that the relay retains. The subscription reads the
// relay's log, so it loses nothing to an outage or by being slow. A gap means that events
// were no longer there or are withheld, or else is [Gap.Delayed].
func (c *Client) Follow(ctx context.Context, eventType, filterText string, from From) (*Subscription, error) {
	if !from.Current {
		return c.read(ctx, eventType, filterText, from, "")
	}
	if from.Durable != "" || from.Since != 0 || !from.Start.IsZero() || from.Pace != 0 {
		return nil, errors.New("current values are those of now; leave out Durable, Since, Start and Pace")
	}
	return c.read(ctx, eventType, filterText, from, wire.CurrentFirst)
}

// read starts a stored subscription, which is to current values unless values is "".
func (c *Client) read(ctx context.Context, eventType, filterText string, from From, values wire.Current) (*Subscription, error) {
	s, err := c.newSubscription(eventType, filterText, from.Spam)
	if err != nil {
		return nil, err
	}
	if values != "" {
		s.values = &valueReading{wanted: values, read: from.Position != ""}
	}
	if err := c.follow(ctx, s, from); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (c *Client) follow(ctx context.Context, s *Subscription, from From) (err error) {
	s.history.latest = &eventset.Set{Limit: latestSize}
	s.progress = &progress{history: &s.history, inbox: s.registration.inbox}
	s.registration.fetcher = &fetcher{since: max(0, from.Since), start: stampOf(from.Start), until: stampOf(from.Until)}
	if s.values != nil {
		s.registration.fetcher.values, s.registration.fetcher.hasValues = s.values.wanted, s.values.read
	}
	s.pace.Speed, s.registration.inbox.until = from.Pace, from.Until
	if from.Durable != "" {
		if s.registration.fetcher.received, err = s.progress.open(c.self, from.Durable, s.registration.eventType); err != nil {
			return err
		}
	}
	if from.Position != "" && s.registration.fetcher.received == nil {
		if s.registration.fetcher.received, err = parsePosition(from.Position, &s.history); err != nil {
			return err
		}
	}
	if err := c.registrations.open(ctx, s.registration, c.interrupted); err != nil {
		return err
	}
	s.progress.cursor = c.registrations.start(s.registration)
	return s.progress.save()
}

// stampOf returns the nearest stamp that a log can have, or 0 for the zero time.
func stampOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return max(1, int64(t.Sub(time.Unix(0, 0)))) // Sub saturates
}

// Ack saves a durable subscription's cursor past all that [Subscription.Next] has returned,
// and returns once that is on disk. What is not acknowledged comes again to the next
// subscription with that name. Call it after a batch of events and not after each, on the
// goroutine that reads them. For other subscriptions it does nothing.
func (s *Subscription) Ack() error {
	if s.progress == nil {
		return nil
	}
	s.passPositions()
	return s.progress.save()
}

// passPositions moves the cursor up to the next event or gap. It waits briefly for the position
// behind a gap, or the next run would report that again, and for the end of a batch: a cursor that
// stayed inside would report a gap once retention removed the batch.
func (s *Subscription) passPositions() {
	if s.Buffered() > 0 || s.gap != nil {
		return
	}
	if s.afterGap || s.origin != nil {
		ctx, cancel := context.WithTimeout(context.Background(), batchEndWait)
		defer cancel()
		_, _ = s.awaitArrival(ctx) // Next reports the end of the subscription
	}
	s.afterGap = false
	for a, _ := s.peek(); a != nil && a.position != nil && !a.isValue(); a, _ = s.peek() {
		s.progress.pass(*a.position)
		if a.packet != nil {
			return
		}
		s.next, s.origin = s.next+1, nil
		s.registrations.consumed(s.registration, a.cost())
	}
}

// A fetcher asks for a stored subscription's events. It belongs to registrations.mu.
type fetcher struct {
	since        time.Duration
	start, until int64        // stamps, or 0
	received     *wire.Cursor // nil until it is known where to start
	first        wire.Cursor  // where that was
	begun        bool
	starting     bool // the relay holds the subscription, and has yet to hear from where
	toRequest    int  // bytes to ask for

	values    wire.Current // "" unless it reads current values
	hasValues bool         // all of them have arrived
}

// held starts a stored subscription's fetching on a connection. stamp is the relay's present.
func (rs *registrations) held(reg *registration, stamp int64) {
	f := reg.fetcher
	if f.received == nil {
		f.received = &wire.Cursor{Since: cmp.Or(min(f.start, stamp), max(0, stamp-int64(f.since)))}
	}
	if !f.begun {
		f.begun, f.first = true, wire.Cursor{Since: f.received.Since, Positions: slices.Clone(f.received.Positions)}
	}
	if f.awaitsValues() {
		reg.inbox.addBoundary(valuesBegin)
	}
	f.starting, f.toRequest = true, reg.inbox.window()-reg.inbox.len()
	rs.fetching = append(rs.fetching, reg)
}

func (rs *registrations) start(reg *registration) wire.Cursor {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return reg.fetcher.first
}

// consumed notes that the reader has taken some bytes, and asks for more once that is worth a frame.
func (rs *registrations) consumed(reg *registration, bytes int) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	reg.fetcher.toRequest += bytes
	if reg.fetcher.toRequest >= reg.inbox.window()/4 && !slices.Contains(rs.fetching, reg) {
		rs.fetching = append(rs.fetching, reg)
		async.Wake(rs.wake)
	}
}

func (rs *registrations) appendFetches(dst []byte) []byte {
	for _, reg := range rs.fetching {
		if reg.err != nil || reg.held.IsZero() {
			continue
		}
		f := reg.fetcher
		fetch := wire.Fetch{Subject: reg.subject, Bytes: max(0, f.toRequest)}
		if f.starting {
			fetch.From, fetch.Until = f.received, f.until
		}
		if f.starting && f.awaitsValues() {
			fetch.Current = f.values
		}
		f.starting, f.toRequest = false, min(0, f.toRequest)
		dst = wire.AppendMessage(dst, wire.KindFetch, &fetch)
	}
	rs.fetching = nil
	return dst
}

func (c *Client) deliverStored(now time.Time, mark wire.Mark, body []byte) error {
	stored, err := wire.ParseStored(body)
	if err != nil {
		return err
	}
	a, next := arrival{mark: mark, at: now, position: &stored.Position}, stored.Position
	if len(stored.Packet) > 0 {
		credential, _, err := pla.Peek(stored.Packet)
		if err != nil {
			return wire.RefusePacket(err)
		}
		a.packet, a.signer, next.Event = stored.Packet, c.signers.find(now, credential), next.Event+pla.MaxLeaves
	}
	if in := c.registrations.received(stored.Subject, next, a.isValue()); in != nil {
		in.add(a, 0)
	}
	return nil
}

// received returns the inbox of a stored subscription, unless it has had all up to a position.
func (rs *registrations) received(subject pla.StreamID, upTo wire.Position, isValue bool) *inbox {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	reg := rs.bySubject[subject]
	if reg == nil || reg.fetcher == nil || !reg.fetcher.begun {
		return nil
	}
	if isValue && reg.fetcher.values != "" || !isValue && reg.fetcher.received.Advance(upTo) {
		return reg.inbox
	}
	return nil
}
