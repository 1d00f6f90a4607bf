package modeltest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

// patience is how long a step waits for a relay's answer.
const patience = 20 * time.Second

// A party is a client that names all the relays, and can reach one at a time.
type party struct {
	w      *world
	name   string
	id     *identity.Identity
	home   string // "" for none
	at     *node
	client *client.Client // nil while it is away
}

// moveTo makes the client fail over.
func (p *party) moveTo(to *node) {
	if p.at != nil {
		p.w.net.cut(route{p.name, p.at.name})
	}
	p.at = to
	p.w.net.mend(route{p.name, to.name})
}

func (p *party) dial(ctx context.Context) (err error) {
	var relays []string
	for _, n := range p.w.nodes {
		relays = append(relays, address(n.name))
	}
	p.client, err = client.Dial(ctx, client.Config{Identity: p.id, Home: p.home, Relay: strings.Join(relays, ","), Dial: p.w.net.dialer(p.name)})
	return err
}

func (p *party) hangUp() {
	if p.client != nil {
		_ = p.client.Close() // the receipts say what became of each event
		p.client = nil
	}
}

type publisher struct {
	party
	bans periods // by relay
}

// publish sends events that share a packet, and waits for their answers. If meanwhile is not nil,
// the answers are lost and it runs before the client can send them again.
func (p *publisher) publish(at *node, eventType string, count int, meanwhile func()) {
	w := p.w
	events := w.newEvents(p, eventType, count)
	w.note("%s publishes %v at %s, losing the acks: %t", p.name, events, at.name, meanwhile != nil)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := p.reach(ctx, at, eventType); err != nil {
		p.refused(err, events...)
		return
	}
	if meanwhile != nil {
		w.net.loseReplies(route{p.name, at.name})
	}
	var receipts []client.Receipt
	for _, e := range events {
		e.sent = time.Now()
		e.enters(at)
		receipt, err := p.client.Send(ctx, eventType, tb.Event(`{"n":%d,"k":%d,"v":%d}`, e.n, e.k, e.v))
		if err != nil {
			p.refused(err, events...)
			return
		}
		receipts = append(receipts, receipt)
	}
	if meanwhile != nil {
		time.Sleep(100 * time.Millisecond)
		w.net.cut(route{p.name, at.name})
		meanwhile()
		w.faults.outage = true
	}
	for i, e := range events {
		e.enters(p.at)
		if err := receipts[i].Wait(ctx); err != nil {
			defer p.refused(err, e)
		} else {
			e.acked = time.Now()
		}
	}
}

// reach returns once the client is at a relay, and may publish a type without waiting for an answer.
func (p *publisher) reach(ctx context.Context, at *node, eventType string) error {
	if p.at != at {
		p.moveTo(at)
	}
	if p.client == nil {
		if err := p.dial(ctx); err != nil {
			return err
		}
	}
	return p.client.Advertise(ctx, eventType, "")
}

// refused fails unless a ban or a schema explains an error.
func (p *publisher) refused(err error, events ...*published) {
	p.w.note("  %v: %v", events, err)
	if errors.Is(err, client.ErrSchema) && p.w.faults.strict.ever("") {
		return
	}
	if !p.bans.ever("") {
		p.w.t.Errorf("%s could not publish %v: %v", p.name, events, err)
	}
	p.hangUp()
}

// A manner is how one run of a reader goes about it.
type manner string

const (
	eager     manner = "acknowledges each event"
	lazy      manner = "acknowledges when it leaves"
	hasty     manner = "takes only two"
	forgetful manner = "acknowledges nothing"
)

// A reader is one durable name, over all its runs.
type reader struct {
	party
	eventType string
	selection selection
	since     time.Duration

	began       time.Time       // zero until its first run
	excluded    map[string]bool // the subtypes that may have been off then
	manner      manner
	stop        func()
	mayBeCutOff bool // this run has been at a relay that may not have retained its type

	mu         sync.Mutex
	run        delivery // what this run's deliveries have in common
	deliveries []delivery
	gaps       []gap
	over       error // what has ended this run
}

// come starts a run, unless the relay refuses it.
func (r *reader) come(at *node, m manner) {
	w := r.w
	w.note("%s comes to %s, and %s", r.name, at.name, m)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	r.moveTo(at)
	r.run = delivery{relay: at.name, run: time.Now()}
	w.check(r.dial(ctx))
	sub, err := r.client.Follow(ctx, r.eventType, r.selection.text, client.From{Durable: "name", Since: r.since})
	if err != nil {
		w.note("  %v", err)
		if w.retention.certain(at, r.eventType) {
			w.t.Errorf("%s was refused a retained type: %v", r.name, err)
		}
		r.hangUp()
		return
	}
	if !w.retention.stated {
		w.t.Errorf("%s may follow a type that nobody retains", r.name)
	}
	if r.began.IsZero() {
		r.began, r.excluded = time.Now(), map[string]bool{}
		for _, name := range types[1:] {
			r.excluded[name] = w.retention.mayBeOff[name]
		}
	}
	reading, stop := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() { r.read(reading, sub, m) })
	r.manner, r.stop = m, func() { stop(); done.Wait() }
}

func (r *reader) failOver(to *node) {
	r.w.note("%s fails over to %s", r.name, to.name)
	r.mu.Lock()
	r.run.relay = ""
	r.mu.Unlock()
	r.moveTo(to)
}

func (r *reader) read(ctx context.Context, sub *client.Subscription, m manner) {
	defer sub.Close()
	for taken := 0; m != hasty || taken < 2; taken++ {
		message, err := sub.Next(ctx)
		if err != nil && !errors.Is(err, client.ErrGap) {
			r.end(err)
			break
		}
		if m != forgetful {
			r.take(message, err)
		}
		if m == eager {
			r.ack(sub)
		}
	}
	if m != forgetful {
		r.ack(sub)
	}
}

func (r *reader) ack(sub *client.Subscription) {
	if err := sub.Ack(); err != nil {
		r.w.t.Errorf("%s cannot acknowledge: %v", r.name, err)
	}
}

func (r *reader) take(m client.Message, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if g, ok := errors.AsType[*client.Gap](err); ok {
		r.w.note("  %s: %v", r.name, g)
		r.gaps = append(r.gaps, gap{g, time.Now()})
		return
	}
	d := r.run
	d.n, d.at = int(m.Event.Get("n").Int()), time.Now()
	r.w.note("  %s gets %d", r.name, d.n)
	r.deliveries = append(r.deliveries, d)
}

func (r *reader) end(why error) {
	if errors.Is(why, context.Canceled) {
		return
	}
	r.w.note("  %s is cut off: %v", r.name, why)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.over = why
}

func (r *reader) cutOff() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.over
}

func (r *reader) leave() {
	if r.client == nil {
		return
	}
	r.w.note("%s leaves", r.name)
	r.stop()
	r.hangUp()
	if r.over != nil && !r.mayBeCutOff {
		r.w.t.Errorf("%s was cut off from a retained type: %v", r.name, r.over)
	}
	r.over = nil
}
