package broker

import (
	"context"
	"runtime"
	"time"

	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/ratelimit"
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
	budget ratelimit.Bucket // of microseconds
	began  time.Time        // the slice
}

// Costly reports whether matching a packet is more work than goes uncharged, given a filter's
// [filter.Filter.Cost] and [filter.Filter.SearchCost].
func Costly(cost, search int, p *pla.Packet) bool {
	events := len(p.Leaves)
	return cost*events+search*(len(p.Bytes())/filter.SearchLength) > packetAllowance+eventAllowance*events
}

// Share returns an identity's share, which is kept until release is called.
func (t *Table) Share(id identity.ID) (_ *Share, release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return &t.useWorker(id).Share, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.releaseWorker(id)
	}
}

// Each calls match with 0 to n-1 as fast as the share allows, or until ctx ends.
func (s *Share) Each(ctx context.Context, n int, match func(int)) {
	for i := 0; i < n && s.startSlice(ctx); s.endSlice(ctx) {
		for more := true; more; more = i < n && time.Since(s.began) < slice {
			match(i)
			i++
		}
	}
}

// startSlice reports false if ctx ends before the turn comes.
func (s *Share) startSlice(ctx context.Context) bool {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	s.table.cores <- struct{}{}
	s.began = time.Now()
	return true
}

// endSlice pays for the slice, and waits until the share has earned it or ctx ends.
func (s *Share) endSlice(ctx context.Context) {
	<-s.table.cores
	now, perSecond := time.Now(), s.table.policy.Load().Subscribers.Matching*float64(time.Second.Microseconds())
	s.budget.SetLimit(now, ratelimit.Limit{Events: perSecond, Burst: int(perSecond * maxSaved.Seconds())})
	worked := min(now.Sub(s.began), maxCharge)
	if wait := (ratelimit.Budget{&s.budget}).Charge(now, int(worked.Microseconds()), 0); wait > 0 {
		chore.Sleep(ctx, wait)
	} else if worked >= slice {
		runtime.Gosched()
	}
	<-s.turn
}
