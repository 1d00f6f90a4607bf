package client

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

var errValuesChanged = refusalOf(wire.Defer(wire.Unavailable, 0,
	"the connection was lost amid the current values, and some that had come were replaced or withdrawn meanwhile; read them again"))

// Get returns the current values that match filterText, of a type that has a key. Held events are
// left out. If some may be missing, as when a relay that keeps values is out of reach, it returns
// those that it has and a [*Gap]. The filter is judged as that of [Client.Subscribe] is.
func (c *Client) Get(ctx context.Context, eventType, filterText string) (values []Message, missing error) {
	s, err := c.ReadValues(ctx, eventType, filterText, SpamMark)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	for {
		switch m, err := s.Next(ctx); {
		case err == nil:
			values = append(values, m)
		case errors.Is(err, io.EOF):
			return values, missing
		case !errors.Is(err, ErrGap):
			return values, err
		case !errors.Is(err, ErrHeld):
			missing = cmp.Or(missing, err)
		}
	}
}

// ReadValues is [Client.Get] for many values. The subscription yields them one by one, with every
// gap and count of held events, and ends with [io.EOF].
func (c *Client) ReadValues(ctx context.Context, eventType, filterText string, spam Spam) (*Subscription, error) {
	return c.read(ctx, eventType, filterText, From{Spam: spam}, wire.CurrentOnly)
}

// Delete withdraws this client's current value for the key of e, and waits until the relay has
// stored that. e needs only the key's attributes. It is no error if there is no such value.
// Deletions keep their place among the type's events.
func (c *Client) Delete(ctx context.Context, eventType string, e event.Event) error {
	return c.publish(ctx, eventType, form{deletion: true}, e)
}

// SendDelete is [Client.Delete] that waits no more than [Client.Send] does.
func (c *Client) SendDelete(ctx context.Context, eventType string, e event.Event) (Receipt, error) {
	return c.queue(ctx, eventType, form{deletion: true}, []event.Event{e}, false)
}

// SendDeleteAll is [Client.SendDelete] for an atomic batch, as of [Client.PublishAll].
func (c *Client) SendDeleteAll(ctx context.Context, eventType string, events ...event.Event) (Receipt, error) {
	return c.queue(ctx, eventType, form{deletion: true, atomic: true}, events, false)
}

// Deleted reports whether the message is no event, but withdraws its publisher's value for the key
// that Event has. It need not match the filter. Only a subscription with [From.Current] gets these.
func (m Message) Deleted() bool { return m.deleted }

// OnCaughtUp has [Subscription.Next] call f once, when it has returned all the current values and
// before it waits for any later event. Call it before the first Next. It does nothing unless the
// subscription has [From.Current].
func (s *Subscription) OnCaughtUp(f func()) {
	if s.values != nil {
		s.values.onRead = f
	}
}

// A boundary is the arrival that comes before or behind the current values.
type boundary uint8

const (
	valuesBegin boundary = iota + 1 // on each connection, until they have all come
	valuesEnd
)

func (in *inbox) addBoundary(b boundary) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.push(arrival{boundary: b})
}

func (a *arrival) isValue() bool {
	return a.packet != nil && a.position != nil && *a.position == wire.Position{}
}

func (reg *registration) readsValues() bool { return reg.fetcher != nil && reg.fetcher.values != "" }

func (f *fetcher) awaitsValues() bool { return f.values != "" && !f.hasValues }

// caughtUp notes that the relay has sent all that it had for a subscription.
func (rs *registrations) caughtUp(subject pla.StreamID) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	reg := rs.bySubject[subject]
	if reg == nil {
		return
	}
	if f := reg.fetcher; f != nil && f.awaitsValues() {
		f.hasValues = true
		reg.inbox.addBoundary(valuesEnd)
		if f.values == wire.CurrentOnly {
			reg.inbox.end(io.EOF) // the connection may be lost before the relay says so
		}
	}
	reg.inbox.endBacklog()
}

// A valueReading is how far a subscription's reader is with the current values. Its methods do
// nothing if it is nil.
type valueReading struct {
	wanted wire.Current
	read   bool // all have been returned
	onRead func()

	// No deletion tells of a value that goes while the connection is lost, but it does not come again.
	returned int
	awaited  int // those returned before this connection, which have yet to come on it
}

func (v *valueReading) countNew(a *arrival, values int) {
	if v != nil && a.isValue() {
		v.returned += values
	}
}

func (v *valueReading) countRepeat(a *arrival) {
	if v != nil && a.isValue() {
		v.awaited--
	}
}

func (v *valueReading) pass(b boundary) *Gap {
	if b == valuesBegin {
		v.awaited = v.returned
		return nil
	}
	v.read = true
	if v.awaited > 0 {
		return &Gap{Cause: errValuesChanged}
	}
	return nil
}

func (v *valueReading) tellIfRead() {
	if v != nil && v.read && v.onRead != nil {
		tell := v.onRead
		v.onRead = nil
		tell()
	}
}
