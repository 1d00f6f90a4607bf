package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/client/pattern"
)

// Causes of a [*Gap] in a [Watch].
var (
	// ErrLate says that events came after later ones had been evaluated.
	ErrLate = pattern.ErrLate
	// ErrEvicted says that partial matches were dropped for want of memory.
	ErrEvicted = pattern.ErrEvicted
	// ErrIncomplete says that events fit a step but had no time, or no value for BY.
	ErrIncomplete = pattern.ErrIncomplete
	// ErrDoubtful says that the next match is an absence which a missing event may have ended.
	ErrDoubtful = errors.New("doubtful")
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
	// AutoAck acknowledges each match once the loop over [Watch.All] goes on from it, and saves
	// that within 100 ms.
	AutoAck bool
	// Since starts this far back in the logs of retained types, as with [Client.Follow].
	Since time.Duration
	// Start and Until are as in [From]. Without Since or Start, Until is as in [SubscribeOptions].
	Start, Until time.Time
	// Spam says which suspect events to take. A held event that is released after later
	// events have been evaluated is late.
	Spam Spam
	// Proofs keeps what [Message.MarshalJSON] needs, which can take 1 KiB an event. Durable implies it.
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
	options     WatchOptions
	byPublisher bool
	sources     []*watchSource // one for each type, subtypes first
	wake        chan struct{}  // of all their inboxes
	matcher     *pattern.Matcher[keptEvent]
	silence     *silence    // nil unless the pattern has an absence
	saved       *savedWatch // nil unless it is durable
	busy        atomic.Bool // a match may come with no further event

	warning  bool // a match has left the matcher, and the gap before it is being yielded
	unopened Gap  // since the last report
	lossDue  time.Time
}

// Watch subscribes to the steps of a pattern, such as
//
//	(alarm = 'failed login') FOLLOWED BY (operation = 'file change') WITHIN 10s BY host
//	() NOT FOLLOWED BY () WITHIN 5m BY station
//
// Steps are of eventType unless they name another. The relay learns only their filters;
// the pattern is evaluated here, on verified events. docs/reference/filters.md has the language.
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
	w := &Watch{options: options, byPublisher: p.ByPublisher(), wake: make(chan struct{}, 1), matcher: pattern.NewMatcher[keptEvent](p, pattern.Options{
		Time:      options.Time,
		Tolerance: options.tolerance(),
		Memory:    cmp.Or(max(0, options.Memory), pattern.DefaultMemory),
	})}
	if p.Absence() {
		w.silence = &silence{Watch: w, client: c, window: p.Within()}
	}
	if err := w.start(ctx, c, eventType, routes); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func (o *WatchOptions) tolerance() time.Duration {
	return max(0, cmp.Or(o.Tolerance, pattern.DefaultTolerance))
}

func (o *WatchOptions) readsLogs() bool { return o.Durable != "" || o.Since > 0 || !o.Start.IsZero() }

func (w *Watch) start(ctx context.Context, c *Client, eventType string, routes []pattern.Route) (err error) {
	o := &w.options
	for _, route := range routes {
		s, err := c.newSubscription(route.Type, route.Filter.String(), o.Spam)
		if err != nil {
			return err
		}
		s.registration.inbox.wake = w.wake
		w.sources = append(w.sources, &watchSource{Subscription: s, from: From{Since: o.Since, Start: o.Start, Until: o.Until}})
	}
	if o.Durable != "" {
		err = w.restore(c, eventType)
	}
	for _, s := range w.sources {
		switch {
		case err != nil:
		case o.readsLogs():
			err = c.follow(ctx, s.Subscription, s.from)
		default:
			err = c.listen(ctx, s.Subscription, o.Until)
		}
	}
	if err != nil {
		return err
	}
	w.noteBusy()
	return w.Ack()
}

// Close ends the subscription, and frees a durable one's name. Any goroutine may call it.
func (w *Watch) Close() (err error) {
	for _, s := range w.sources {
		err = errors.Join(err, s.Close())
	}
	return errors.Join(err, w.saved.close())
}

// Ack saves a durable watch past all the matches that [Watch.All] has yielded, and returns once that
// is on disk. Call it inside the loop. What is not acknowledged comes again to the next watch with
// that name. For other watches it does nothing.
func (w *Watch) Ack() error {
	if w.warning {
		return nil // it would pass a match that is still to be yielded
	}
	return w.saved.save()
}

// CaughtUp is [Subscription.CaughtUp] for the events of every step, which [Watch.All] takes in.
func (w *Watch) CaughtUp() bool {
	return !slices.ContainsFunc(w.sources, func(s *watchSource) bool { return !s.CaughtUp() })
}

// Settled reports whether the watch has caught up, and would lose no match if it ended now: no
// absence is pending, unless that waits for a log which is out of reach. Any goroutine may call it.
func (w *Watch) Settled() bool { return w.CaughtUp() && !w.busy.Load() }

// Pending returns how many absences have begun and are not yet decided. Call it on the goroutine that reads.
func (w *Watch) Pending() int { return w.matcher.Pending() }

func (w *Watch) noteBusy() {
	waits := w.matcher.Waiting() && (w.silence != nil || w.saved != nil)
	w.busy.Store((waits || w.Pending() > 0) && (!w.silence.lacksLog() || w.silence.hasOverdue()))
}
