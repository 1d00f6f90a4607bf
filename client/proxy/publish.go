package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
)

const (
	// window bounds one request's events that await an ack, and so those that it can leave unconfirmed.
	window = 1024
	// maxListed bounds the refusals in an answer, and the reasons for holds.
	maxListed = 100
)

// A publication is one POST.
type publication struct {
	relay  *upstream
	client *client.Client
	postOptions

	answer
	pending []pendingEvent // oldest first
	end     *failure       // why the rest of the body was not sent
}

// A pendingEvent is an event that awaits its ack.
type pendingEvent struct {
	receipt      client.Receipt
	eventType    string
	number, line int
}

func (p *Proxy) publish(running, acks context.Context, w http.ResponseWriter, r *http.Request) {
	in := newBody(running, w, r)
	defer context.AfterFunc(running, func() { in.allow(0) })()
	pub := &publication{relay: p.relay}
	var next source
	err := pub.read(r)
	if err == nil {
		next, err = openSource(r, in, p.relay)
	}
	if err == nil {
		pub.client, err = p.relay.connected(running)
	}
	switch {
	case err != nil:
		pub.end = explain(err)
	case pub.atomic:
		pub.runAtomic(acks, next)
	default:
		pub.run(acks, next)
	}
	if pub.end != nil {
		pub.Errors = slices.Insert(pub.Errors, 0, pub.end)
		in.drain()
	}
	pub.write(w)
}

func (p *publication) run(ctx context.Context, next source) {
	for number := 1; p.end == nil; number++ {
		n, err := next()
		if errors.Is(err, io.EOF) {
			break
		}
		f := pendingEvent{eventType: n.eventType, number: number, line: n.line}
		if err == nil {
			f.receipt, err = p.send(ctx, n.eventType, n.event)
		}
		if err != nil {
			p.end = f.failed(err)
			break
		}
		p.pending = append(p.pending, f)
		for len(p.pending) >= window || len(p.pending) > 0 && p.pending[0].receipt.Done() {
			p.settle(ctx)
		}
	}
	for len(p.pending) > 0 {
		p.settle(ctx)
	}
}

// send takes one event, or an atomic batch.
func (p *publication) send(ctx context.Context, eventType string, events ...event.Event) (client.Receipt, error) {
	if err := p.relay.stallCause(eventType); err != nil {
		return client.Receipt{}, err
	}
	ctx, cancel := async.Timeout(ctx, p.relay.timeout)
	defer cancel()
	if err := p.relay.advertise(ctx, p.client, eventType); err != nil {
		return client.Receipt{}, err
	}
	switch {
	case p.atomic && p.deletes:
		return p.client.SendDeleteAll(ctx, eventType, events...)
	case p.atomic:
		return p.client.SendAll(ctx, eventType, events...)
	case p.deletes:
		return p.client.SendDelete(ctx, eventType, events[0])
	default:
		return p.client.Send(ctx, eventType, events[0])
	}
}

// settle waits for the oldest event. If that has no answer in time, it gives up on them all.
func (p *publication) settle(ctx context.Context) {
	oldest := p.pending[0]
	if !oldest.receipt.Done() {
		waiting, cancel := async.Timeout(ctx, p.relay.timeout)
		defer cancel()
		if err := oldest.receipt.Wait(waiting); err != nil && !oldest.receipt.Done() {
			p.giveUp(ctx, err)
			return
		}
	}
	p.pending = p.pending[1:]
	p.count(ctx, oldest)
}

func (p *publication) giveUp(ctx context.Context, why error) {
	p.end = p.pending[0].failed(why)
	last := map[string]client.Receipt{}
	for _, f := range p.pending {
		if f.receipt.Done() {
			p.count(ctx, f)
		} else {
			p.Unconfirmed++
			last[f.eventType] = f.receipt
		}
	}
	for eventType, receipt := range last {
		p.relay.stalled(eventType, receipt, *explain(why))
	}
	p.pending = nil
}

// count notes the outcome of an event that has one.
func (p *publication) count(ctx context.Context, f pendingEvent) {
	err := f.receipt.Wait(ctx)
	switch {
	case err == nil:
		p.Accepted++
		p.countHold(f.receipt)
		return
	case errors.Is(err, client.ErrOutcomeUnknown):
		p.Unconfirmed++
	default:
		p.Refused++
		p.relay.noteRefusal(f.eventType, err)
	}
	if len(p.Errors) < maxListed && (!p.atomic || f.number == blamed(err)) {
		p.Errors = append(p.Errors, f.failed(err))
	}
}

func (p *publication) countHold(r client.Receipt) {
	why, held := r.Held()
	if !held {
		return
	}
	p.Held++
	if len(p.HeldBecause) < maxListed && !slices.Contains(p.HeldBecause, why) {
		p.HeldBecause = append(p.HeldBecause, why)
	}
}

func (f pendingEvent) failed(err error) *failure {
	placed := *explain(err)
	placed.Event, placed.Line = f.number, f.line
	return &placed
}
