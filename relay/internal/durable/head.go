package durable

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/broker"
)

const (
	// maxHeadSize bounds the [filter.Filter.Size] of a filter that a head matches.
	maxHeadSize = 1024
	// A head with many readers tells them of its progress less often, so that those who match
	// nothing cost next to nothing.
	progressEach, maxProgressEvery = 20 * time.Millisecond, 30 * time.Second
)

// A head follows the end of one log for all the readers that have caught up. It never waits for
// one of them: a reader that has no room, or whose filter is costly, leaves and catches up by itself.
type head struct {
	service *Service
	source  source
	wake    chan struct{}

	mu      sync.Mutex
	changes map[*reader]bool // true to join, false to leave

	// moving is held for the rest, by its goroutine or by a convoy that arrives.
	moving sync.Mutex
	// A reader is at its own position or at the head's, whichever is later.
	at       int64
	readers  map[*reader]bool
	index    filter.ByType[*reader]
	touched  map[*reader]bool // those that have had anything of the batch at hand
	matching []*reader        // those that match the packet at hand
	work     map[chan struct{}]int
}

func (s *Service) headOf(log source) (_ *head, release func()) {
	return s.heads.use(log, func() (*head, func(context.Context)) {
		h := s.newHead(log)
		return h, h.run
	})
}

func (s *Service) newHead(log source) *head {
	return &head{
		service: s, source: log, wake: make(chan struct{}, 1), changes: map[*reader]bool{},
		readers: map[*reader]bool{}, touched: map[*reader]bool{}, work: map[chan struct{}]int{},
	}
}

// change has a reader join or leave, before the next batch is fetched.
func (h *head) change(r *reader, join bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changes[r] = join
	async.Wake(h.wake)
}

func (h *head) run(ctx context.Context) {
	var (
		progress <-chan time.Time
		since    time.Time // when there was first progress to report
	)
	log := h.source.open(true)
	for unreported := false; ; {
		h.moving.Lock()
		unreported = h.applyChanges() || unreported
		end := h.source.End()
		advanced := end.Advanced
		if len(h.readers) == 0 {
			advanced = nil
		} else if end.Stamp > h.at {
			h.read(ctx, log)
			unreported = true
			async.Wake(h.wake)
		}
		every := h.progressEvery()
		h.moving.Unlock()
		if unreported && progress == nil {
			since = cmp.Or(since, time.Now())
			progress = time.After(time.Until(since.Add(every)))
		}
		select {
		case <-ctx.Done():
			return
		case <-h.wake:
		case <-advanced:
		case now := <-progress:
			progress = nil
			if now.Sub(since) >= every { // more readers may have joined
				unreported, since = !h.reportProgress(now), time.Time{}
			}
		}
	}
}

func (h *head) progressEvery() time.Duration {
	return min(max(progressEvery, time.Duration(len(h.readers))*progressEach), maxProgressEvery)
}

func (h *head) takeChanges() (changes map[*reader]bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.changes) > 0 {
		changes, h.changes = h.changes, map[*reader]bool{}
	}
	return changes
}

// applyChanges reports whether any reader has joined.
func (h *head) applyChanges() (joined bool) {
	changes := h.takeChanges()
	if len(changes) == 0 {
		return false
	}
	if len(h.readers) == 0 {
		h.at = h.source.End().Stamp
	}
	for r, join := range changes {
		switch {
		case !join:
			h.remove(r)
		case r.after() < h.at:
			r.locked(r.resume)
		default:
			h.add(r)
			joined = true
		}
	}
	return joined
}

func (h *head) add(r *reader) {
	indexed := r.claim.Filter
	if r.costly {
		indexed = nil // any event of its type sends it off
	}
	h.readers[r] = true
	h.index.Add(r.claim.Type, r, indexed)
	r.reading.Store(0)
}

func (h *head) remove(r *reader) {
	if h.readers[r] {
		delete(h.readers, r)
		delete(h.touched, r)
		h.index.Remove(r.claim.Type, r)
	}
}

// read delivers what one fetch brings. If the store fails, each reader finds that out by itself.
func (h *head) read(ctx context.Context, log scanner) {
	log.fetch(ctx, h.at, maps.Keys(h.readers))
	for more := true; more; more = log.holding() {
		b, err := log.next(ctx, nil, h.at)
		if err != nil {
			for r := range h.readers {
				h.sendOff(r, nil, nil)
			}
		}
		if b == nil {
			return
		}
		h.deliver(b)
	}
}

func (h *head) deliver(b *batch) {
	if b.previous > h.at || len(b.unverified)+len(b.withheld) > 0 {
		for r := range h.readers {
			if r.after() < b.stamp {
				h.touch(r, b, nil)
			}
		}
	}
	for _, p := range b.packets {
		h.match(b, p)
		d := &delivery{gate: h.service.setup.Gate, packet: p}
		for _, r := range h.matching {
			if h.readers[r] {
				h.touch(r, b, d)
			}
		}
	}
	now := time.Now()
	for r := range h.touched {
		r.locked(func() {
			r.moveTo(b.stamp, wire.WholeBatch)
			r.report(now)
		})
	}
	clear(h.touched)
	h.at = b.stamp
}

// match finds the readers that want events of a packet. Each identity has the allowance that its
// live filters have. Past that its readers are costly from then on, and match within its share.
func (h *head) match(b *batch, p *packet) {
	var room [16]*reader
	indexes, candidates := h.index.For(nil, p.Type), room[:]
	by, allowance := p.Publisher.Signer(), broker.Allowance(len(p.Admitted))
	h.matching = h.matching[:0]
	clear(h.work)
	for i, e := range p.Admitted {
		candidates = indexes.Candidates(candidates[:0], e, by)
		for _, r := range candidates {
			if cost := max(0, r.cost-broker.ConnectionAllowance) + r.search*(len(e.Bytes())/filter.SearchLength); cost > 0 {
				h.work[r.turn] += cost
				r.costly = r.costly || h.work[r.turn] > allowance
			}
			h.matchOne(r, b, p, i)
		}
	}
}

// matchOne may be called twice for one event.
func (h *head) matchOne(r *reader, b *batch, p *packet, i int) {
	had := len(r.matched)
	switch {
	case r.costly:
		h.sendOff(r, b, p)
	case had == 0 || r.matched[had-1] != i:
		r.match(p, i, r.firstUnread(b, p))
		if had == 0 && len(r.matched) > 0 {
			h.matching = append(h.matching, r)
		}
	}
}

// touch sends a reader a batch's gaps, and what it has matched of a packet if there is one.
func (h *head) touch(r *reader, b *batch, d *delivery) {
	var p *packet
	if d != nil {
		p = d.packet
	}
	ready := r.sink.Ready()
	r.mustWait = ready && p != nil && r.claim.MustWait(p.Mark, len(r.matched))
	if !ready || r.mustWait {
		h.sendOff(r, b, p)
		return
	}
	h.touched[r] = true
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		r.matched = r.matched[:0]
		return
	}
	r.moveTo(h.at, wire.WholeBatch)
	r.begin(b)
	if d != nil {
		r.send(b, d)
	}
}

// sendOff has a reader catch up by itself from a packet on, or else from the head's place.
func (h *head) sendOff(r *reader, b *batch, p *packet) {
	if !h.readers[r] {
		return
	}
	touched := h.touched[r]
	h.remove(r)
	r.matched = r.matched[:0]
	r.moveTo(h.at, wire.WholeBatch)
	// It may move into a batch only once it has been told of that one's gaps.
	if p != nil && r.begun == b.stamp {
		r.moveTo(b.stamp, wire.Ordinal(p.place, 0))
	}
	if b != nil {
		r.reading.Store(b.stamp)
	}
	r.locked(func() {
		if touched { // its last delivery waits for a position
			r.report(time.Now())
		}
		r.resume()
	})
}

// reportProgress reports whether every reader has had room to be told.
func (h *head) reportProgress(now time.Time) (all bool) {
	h.moving.Lock()
	defer h.moving.Unlock()
	all = true
	for r := range h.readers {
		r.moveTo(h.at, wire.WholeBatch)
		switch {
		case r.reported == r.at:
		case r.sink.Ready():
			r.locked(func() { r.report(now) })
		default:
			all = false
		}
	}
	return all
}
