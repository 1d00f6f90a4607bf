package durable

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/secretfilters"
)

const (
	// maxCover is how many filters stand for one subscription's.
	maxCover = 16
	// A fetch with more filters than these, or longer ones, asks for everything.
	maxFilters, maxFilterText = 64, 64 << 10
	// A log waits this long, once, for the root of each unknown issuer, of which so many are remembered.
	rootWait, maxUnknownIssuers = 3 * time.Second, 1024
)

// everything is the filters of a fetch that leaves nothing out.
var everything = []string{""}

// A remoteLog is one at another relay. That relay signs each page, and each batch names the one
// before, so a relay between can delay events but not hide them.
type remoteLog struct {
	origin    *origin
	id        wire.LogID
	eventType string
	end       atomic.Pointer[journal.End]
	gone      atomic.Bool // its relay no longer has it
	sample    remoteSample
}

func newRemoteLog(o *origin, l indexedLog) *remoteLog {
	log := &remoteLog{origin: o, id: l.ID, eventType: l.Type}
	log.end.Store(&journal.End{Advanced: make(chan struct{})})
	return log
}

func (l *remoteLog) End() *journal.End { return l.end.Load() }

// advance never moves the end back, so that what a relay has lost is missed.
func (l *remoteLog) advance(stamp int64) {
	for old := l.End(); stamp > old.Stamp; old = l.End() {
		if l.end.CompareAndSwap(old, &journal.End{Stamp: stamp, Advanced: make(chan struct{})}) {
			close(old.Advanced)
		}
	}
}

func (l *remoteLog) open(forHead bool) scanner { return &remoteScanner{log: l, forHead: forHead} }

type remoteScanner struct {
	log     *remoteLog
	page    page
	forHead bool
	whole   bool      // it is for a table of current values
	resume  time.Time // of fetching
}

func (r *remoteScanner) holding() bool { return len(r.page.batches) > 0 }

func (r *remoteScanner) fetch(ctx context.Context, after int64, readers iter.Seq[*reader]) {
	if wait := time.Until(r.resume); wait > 0 && !async.Sleep(ctx, wait) {
		return
	}
	l, o, began := r.log, r.log.origin, time.Now()
	if end := l.End().Stamp; l.gone.Load() {
		r.page.add(pageBatch{Batch: &journal.Batch{Stamp: end, Previous: end}}) // a batch that follows itself is a gap
		return
	}
	filters, sampling := everything, l.sample.wanted()
	eventType := typeOf(o.eventType)
	if !r.whole {
		filters, sampling = l.filtersFor(readers)
	}
	if o.eventType == policies.QoSLog && !sampling {
		eventType = o.typeToFetch(readers)
	}
	p, last := parsePage(o.askAbout(ctx, eventType, &fetchRequest{Log: l.id, After: after, Next: r.page.next, Filters: filters, Head: r.forHead, Whole: r.whole}))
	if ctx.Err() != nil {
		return
	}
	o.note(began, &o.pageSince, last > after)
	if last <= after {
		o.awaitRetry(ctx, began)
		return
	}
	r.page = p
	l.advance(last)
	if sampling {
		l.samplePage(ctx, p)
	}
}

func (r *remoteScanner) next(ctx context.Context, t *turn, after int64) (*batch, error) {
	o := r.log.origin
	for r.holding() {
		if stored, _ := r.page.cut(); stored.Stamp > after { // it has parsed before
			b := o.service.verify(ctx, t, stored.Batch, o.view.Load().ids, r.log.eventType == policies.QoSLog)
			if b == nil {
				return nil, nil
			}
			r.resume = o.service.rootsDue(b)
			if time.Now().Before(r.resume) {
				r.page = page{}
				return nil, nil
			}
			b.withheld = stored.withheld
			return b, nil
		}
	}
	return nil, nil
}

// rootsDue returns until when word of an unknown root in a batch may be on its way, as it is just after a rotation.
func (s *Service) rootsDue(b *batch) (due time.Time) {
	for _, place := range b.unverified {
		chain := b.entries[place].Chain
		if s.setup.Authority.Verify(chain) != nil && b.trust == s.setup.Authority.Trust() {
			continue // its fault is another
		}
		issuer, until := sha256.Sum256([]byte(chain[strings.LastIndexByte(chain, '~')+1:])), time.Now().Add(rootWait)
		if first, known, _ := s.unknownIssuers.PeekOrAdd(issuer, until); known {
			until = first
		}
		if until.After(due) {
			due = until
		}
	}
	return due
}

// filtersFor returns filters that cover those of some readers. It reports true if the gate wants
// a sample for one of them, since a filter cannot be measured by what it has selected.
func (l *remoteLog) filtersFor(readers iter.Seq[*reader]) (_ []string, sampling bool) {
	filters, size, wanted := map[string]bool{}, 0, l.sample.wanted()
	for r := range readers {
		if wanted && r.unjudged.Load() {
			return everything, true
		}
		for _, text := range r.coverFilters() {
			if !filters[text] {
				filters[text], size = true, size+len(text)
			}
		}
		if !wanted && len(filters) > maxFilters {
			break
		}
	}
	if len(filters) > maxFilters || size > maxFilterText/2 || filters[""] { // JSON can double the text
		return everything, false
	}
	return slices.Sorted(maps.Keys(filters)), false
}

// coverFilters returns filters that cover a subscription's and show little of it. It never uses
// the exact level, since a fetch passes relays that are no neighbours.
func coverFilters(policy *policies.Policy, c *admission.Claim) []string {
	level := policy.Mesh.Privacy
	if level == secretfilters.Exact {
		level = secretfilters.Hidden
	}
	privacy := policy.Privacy(level, c.Type)
	privacy.Entries = maxCover
	var seed [32]byte
	rand.Read(seed[:])
	veil := secretfilters.NewVeil[int](privacy, seed)
	veil.Add(0, identity.Portable(c.Filter))
	veil.Tick(time.Now())
	texts := []string{}
	for _, f := range veil.Entries() {
		texts = append(texts, f.String())
	}
	return texts
}
