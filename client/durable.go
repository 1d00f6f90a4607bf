package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// fetchWindow is how many bytes of stored events are asked for ahead of the reader.
	fetchWindow = 8 << 20
	// progressEvery is how often a cursor is saved that has only passed events which do not match.
	progressEvery = time.Second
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
	// Position, if set, is from [Subscription.Position], for a program that keeps its own place.
	// It overrides Since, and a saved cursor overrides it.
	Position string
	// Spam says which suspect events to take. It may differ from one run to the next.
	Spam Spam
}

// Follow is [Client.Subscribe] for a type that the relay retains. The subscription reads the
// relay's log, so it loses nothing to an outage or by being slow. A gap means that events
// were no longer there.
func (c *Client) Follow(ctx context.Context, eventType, filterText string, from From) (*Subscription, error) {
	s, err := c.newSubscription(eventType, filterText, from.Spam)
	if err != nil {
		return nil, err
	}
	if err := c.follow(ctx, s, from); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (c *Client) follow(ctx context.Context, s *Subscription, from From) (err error) {
	s.progress, s.registration.fetcher = new(progress), &fetcher{since: max(0, from.Since)}
	if from.Durable != "" {
		if s.progress.file, s.registration.fetcher.received, err = c.self.OpenCursor(from.Durable, s.registration.eventType); err != nil {
			return err
		}
	}
	if from.Position != "" && s.registration.fetcher.received == nil {
		if s.registration.fetcher.received, err = parsePosition(from.Position); err != nil {
			return err
		}
	}
	if err := c.registrations.open(ctx, s.registration, c.interrupted); err != nil {
		return err
	}
	s.progress.cursor = c.registrations.start(s.registration)
	return s.Ack()
}

// Ack saves a durable subscription's cursor past all that [Subscription.Next] has returned,
// and returns once that is on disk. What is not acknowledged comes again to the next
// subscription with that name. Call it after a batch of events and not after each, on the
// goroutine that reads them. For other subscriptions it does nothing.
func (s *Subscription) Ack() error {
	if s.progress == nil {
		return nil
	}
	s.passGap()
	s.passBatchEnd()
	return s.progress.save()
}

// passGap moves the cursor up to what follows a gap that has just been returned, so that the
// next run does not report it again.
func (s *Subscription) passGap() {
	if !s.afterGap {
		return
	}
	s.afterGap = false
	if a := s.following(); a != nil && a.position != nil {
		s.progress.cursor.Advance(*a.position)
	}
}

// following returns the next arrival without taking it, or nil if none comes at once.
func (s *Subscription) following() *arrival {
	ctx, cancel := context.WithTimeout(context.Background(), batchEndWait)
	defer cancel()
	a, _ := s.awaitArrival(ctx) // Next reports the end of the subscription
	return a
}

// passBatchEnd moves the cursor out of a batch whose last event has been read. A cursor
// that stayed inside would report a gap once retention removed the batch.
func (s *Subscription) passBatchEnd() {
	if s.origin == nil || s.origin.Event == wire.WholeBatch || s.Buffered() > 0 || s.gap != nil {
		return
	}
	if a := s.following(); a != nil && a.packet == nil && a.position != nil {
		s.next, s.origin = s.next+1, a.position
		s.registrations.consumed(s.registration, a.cost())
		s.progress.cursor.Advance(*a.position)
	}
}

// progress is how far a subscription's reader has come in the logs.
type progress struct {
	cursor  wire.Cursor
	unacked bool // Next has returned something since it was saved
	saved   time.Time

	mu     sync.Mutex
	file   *home.CursorFile // nil if it has no name
	closed bool
}

func (p *progress) save() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrClosed
	}
	if p.file != nil {
		if err := p.file.Save(p.cursor); err != nil {
			return err
		}
	}
	p.unacked, p.saved = false, time.Now()
	return nil
}

// pass moves over events that do not match, so that their removal is later no gap.
func (p *progress) pass(to wire.Position) {
	if p.cursor.Advance(to) && !p.unacked && time.Since(p.saved) >= progressEvery {
		_ = p.save() // nothing is lost by a cursor that is behind
	}
}

func (p *progress) close() error {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.file == nil {
		return nil
	}
	return p.file.Close()
}

// A fetcher asks for a stored subscription's events. It belongs to registrations.mu.
type fetcher struct {
	since     time.Duration
	received  *wire.Cursor // nil until it is known where to start
	first     wire.Cursor  // where that was
	begun     bool
	starting  bool // the relay holds the subscription, and has yet to hear from where
	toRequest int  // bytes to ask for
}

// held starts a stored subscription's fetching on a connection. stamp is the relay's present.
func (rs *registrations) held(reg *registration, stamp int64) {
	f := reg.fetcher
	if f.received == nil {
		f.received = &wire.Cursor{Since: max(0, stamp-int64(f.since))}
	}
	if !f.begun {
		f.begun, f.first = true, wire.Cursor{Since: f.received.Since, Positions: slices.Clone(f.received.Positions)}
	}
	f.starting, f.toRequest = true, fetchWindow-reg.inbox.len()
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
	if reg.fetcher.toRequest >= fetchWindow/4 && !slices.Contains(rs.fetching, reg) {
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
			fetch.From = f.received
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
	if in := c.registrations.received(stored.Subject, next); in != nil {
		in.add(a, 0)
	}
	return nil
}

// received returns the inbox of a stored subscription, unless it has had all up to a position.
func (rs *registrations) received(subject pla.StreamID, upTo wire.Position) *inbox {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if reg := rs.bySubject[subject]; reg != nil && reg.fetcher != nil && reg.fetcher.begun && reg.fetcher.received.Advance(upTo) {
		return reg.inbox
	}
	return nil
}
