package broker

import (
	"context"
	"runtime"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/pla"
)

const (
	// slice is how long an identity keeps a core before it pays, and lets others have it.
	slice = 100 * time.Microsecond
	// maxSaved is how long a share accrues while it is not used. It covers a timer that fires late.
	maxSaved = 2 * time.Millisecond
	// maxCharge keeps a pause of the whole process from counting as one identity's work.
	maxCharge = 250 * time.Millisecond
)

// A Share is the time that one identity's costly filters may take, live and stored together.
type Share struct {
	table *Table
	turn  chan struct{} // is held from the start of a slice until that is paid for

	// These belong to whoever has the turn.
	paidAt    time.Time     // when the share will have earned all work so far
	allowance time.Duration // what packets have brought, and work has not used up
	began     time.Time     // the slice
}

// Costly reports whether matching a packet is more work than goes uncharged, given a filter's
// [filter.Filter.Cost] and [filter.Filter.SearchCost].
func Costly(cost, search int, p *pla.Packet) bool {
	events := len(p.Leaves)
	return cost*events+search*(len(p.Bytes())/filter.SearchLength) > Allowance(events)
}

// Share returns an identity's share, which is kept until release is called.
func (t *Table) Share(id identity.ID) (_ *Share, release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.useWorker(id)
	return &w.Share, func() { t.releaseWorker(w, 1) }
}

// Each calls match with 0 to n-1 as fast as the share allows, or until ctx ends.
func (s *Share) Each(ctx context.Context, n int, match func(int)) {
	for i := 0; i < n && s.startSlice(ctx); s.endSlice() {
		for more := true; more; more = i < n && time.Since(s.began) < slice {
			match(i)
			i++
		}
	}
}

// startSlice reports false if ctx ends before the turn comes.
func (s *Share) startSlice(ctx context.Context) bool {
	if !async.Acquire(ctx, s.turn) {
		return false
	}
	s.table.cores <- struct{}{}
	s.began = time.Now()
	return true
}

// endSlice pays for the slice, and waits until the share has earned it. Only a shutdown cuts that
// short, or an identity could escape its debt by subscribing again.
func (s *Share) endSlice() {
	<-s.table.cores
	now, share := time.Now(), s.table.policy.Load().Subscribers.Matching
	worked := min(now.Sub(s.began), maxCharge)
	free := min(worked, s.allowance)
	s.allowance -= free
	debt := max(0, s.paidAt.Sub(now)) + time.Duration(float64(worked-free)/share)
	s.paidAt = now.Add(debt)
	if wait := debt - maxSaved; wait > 0 {
		async.Sleep(s.table.open, wait)
	} else if worked >= slice {
		runtime.Gosched()
	}
	<-s.turn
}
