package floodwatch

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
)

const (
	// Past these bounds, what has been quiet is forgotten.
	maxTracks = 1 << 15
	maxPools  = 1 << 12
	// minAuthors keeps a publisher from making a subtype with a model of its own liking.
	minAuthors = 3
)

// A Detector catches publishers that sweep the content space to reach every subscriber.
// It learns each type's honest traffic from what it is shown. It does no I/O, reads no
// clock, and is safe for concurrent use.
type Detector struct {
	windows  typeTable[window]
	declared cache[*event.Schema, model]
	tracks   cache[tallyKey, track]
	pools    cache[tallyKey, pool]
	due      chan struct{}
	pending  atomic.Bool
	learning sync.Mutex
}

// A tallyKey names a publisher or a group, and where the model that judges it is from.
type tallyKey struct {
	name   string
	window *window
	schema *event.Schema
}

// NewDetector returns a Detector that has seen nothing.
func NewDetector() *Detector { return &Detector{due: make(chan struct{}, 1)} }

// Seed makes the findings the same for the same traffic. Call it before any other method.
func (d *Detector) Seed(seed uint64) { d.windows.seed = &seed }

// A Batch is events of one type from one publisher, in order.
type Batch struct {
	Type   string
	Schema *event.Schema // nil if the type has none
	Events []event.Event

	Publisher string
	// Groups name what the publisher shares with others, such as "the invite fleet".
	// Evidence is pooled within each, and verdicts quote them.
	Groups []string
	// Trusted events are learned from, but not judged.
	Trusted bool
	// Restrained says that the publisher is serving a verdict. Nothing is learned from it.
	Restrained bool
}

// A Finding is the outcome of [Detector.Judge].
type Finding struct {
	// Passed is how many events came before the first one that should be held back.
	// The rest have not been looked at.
	Passed int
	// Verdict, if that event completes the case against the publisher, is a clause that
	// says why. Otherwise the event goes on with a sweep that already has its verdict.
	Verdict string
	// Advice describes something suspicious that honest publishers also do.
	Advice string
}

// Judge looks at a batch. It keeps no reference to it.
func (d *Detector) Judge(now time.Time, b *Batch) Finding {
	h := batchCheck{Batch: *b, author: xxhash.Sum64String(b.Publisher)}
	var lineage [4]*window // room enough for most
	windows := lineage[:0]
	for name := range event.Lineage(b.Type) {
		w := d.windows.useFor(now, name, b.Publisher, len(b.Events), func() *window { return new(window) })
		if w == nil {
			break
		}
		if m := w.model.Load(); m != nil && len(m.axes) > 0 && (h.model == nil || m.authors >= minAuthors) {
			h.model, h.key.window = m, w
		}
		windows, h.filling = append(windows, w), h.filling || !w.full.Load()
	}
	if h.model == nil && b.Schema != nil {
		h.model, h.key.schema = d.declared.obtain(b.Schema, maxTypes, func() *model { return declaredModel(b.Schema) }), b.Schema
	}
	h.key.name = b.Publisher
	h.track = d.tracks.obtain(h.key, maxTracks, func() *track { return &track{sampler: sampler{chance: *d.windows.chance(b.Publisher)}} })
	h.track.mu.Lock()
	defer h.track.mu.Unlock()
	h.track.arrive(now, len(b.Events))
	return d.scan(&h, windows)
}

// A batchCheck is a batch with what it is judged by.
type batchCheck struct {
	Batch
	author  uint64
	filling bool   // a window has room, so every event is worth learning from
	model   *model // nil if there is none yet
	key     tallyKey
	track   *track
	pools   []*pool
}

func (d *Detector) scan(h *batchCheck, windows []*window) (f Finding) {
	for ; f.Passed < len(h.Events); f.Passed++ {
		learn := h.filling
		if !h.filling && !h.Restrained {
			var skip int
			skip, learn = h.track.next(len(h.Events) - f.Passed)
			f.Passed += skip
			if f.Passed == len(h.Events) {
				break
			}
		}
		var own step
		e, held := h.Events[f.Passed], false
		if h.model != nil {
			held = d.examine(h, e, &own, &f)
		}
		if f.Verdict != "" {
			for _, w := range windows {
				d.signal(w.forget(h.author))
			}
		}
		if held {
			break
		}
		// A heartbeat says nothing new, and would crowd out what does.
		if learn && !h.Restrained && (h.filling || !own.again) {
			r := row{h.author, slim(e)}
			for _, w := range windows {
				d.signal(w.add(r, own.odd()))
			}
		}
	}
	return f
}

// examine scores one event, and adds any verdict or advice to f.
func (d *Detector) examine(h *batchCheck, e event.Event, own *step, f *Finding) (held bool) {
	var s observation
	k, m := h.track, h.model
	m.observe(&s, e)
	*own = k.add(m, &s, k.trust())
	k.serving = k.serving && h.Restrained
	switch {
	case h.Trusted:
		return false
	case own.again: // an event that was held back and is sent again is no further offence
		return k.serving && k.holding
	}
	if own.odd() {
		k.startRun()
	}
	if advice := k.repeats.observe(m, &s, own.known); advice != "" {
		f.Advice = advice
	}
	part := own.found[k.charged].least()
	if own.level >= 1 {
		f.Verdict, k.charged = "it "+m.explain(&k.trail, own.sign), own.sign
	} else if k.scored < pooledEvents {
		p, how, pooled := k.share(m, &s, own, d.poolsOf(h))
		part = max(part, pooled)
		if p != nil {
			p.mu.Lock()
			f.Verdict, k.charged = "with others of "+p.group+", it "+m.explain(&p.trail, how), how
			p.mu.Unlock()
		}
	}
	k.scored = min(k.scored+1, pooledEvents)
	if f.Verdict != "" {
		// Half as much again makes a repeat.
		k.score.ease()
		k.convicted, k.serving = true, true
	}
	k.holding = f.Verdict != "" || k.serving && part > doubtful
	return k.holding
}

func (d *Detector) poolsOf(h *batchCheck) []*pool {
	if h.pools != nil {
		return h.pools
	}
	for _, group := range append(slices.Clip(h.Groups), newcomers) {
		key := tallyKey{group, h.key.window, h.key.schema}
		h.pools = append(h.pools, d.pools.obtain(key, maxPools, func() *pool { return &pool{group: group} }))
	}
	return h.pools
}

// Forget drops the model of a type, unless it was begun or loaded before since.
func (d *Detector) Forget(eventType string, since time.Time) {
	d.signal(d.windows.forget(eventType, since))
}

// Due gets a value when [Detector.Learn] has work to do, or a model has been dropped.
func (d *Detector) Due() <-chan struct{} { return d.due }

func (d *Detector) signal(due bool) {
	if due && !d.pending.Swap(true) {
		async.Wake(d.due)
	}
}

// Learn fits the models of the types that have had enough new traffic. Each takes some
// milliseconds, so call it beside [Detector.Judge] and not in its way.
func (d *Detector) Learn() {
	if !d.pending.Swap(false) {
		return
	}
	d.learning.Lock()
	defer d.learning.Unlock()
	for _, w := range d.windows.all() {
		w.learn()
	}
}
