package durable

import (
	"context"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/broker"
)

// resume hands a reader to its head if it has caught up, and else gives it a goroutine. It needs r.mu.
func (r *reader) resume() {
	if r.until != endless {
		r.running.Go(r.readToLimit)
		return
	}
	if !r.behind() {
		r.reachGoal()
		r.head.change(r, true)
		return
	}
	r.service.catchingUp.Store(r, nil)
	r.service.alone.Add(1)
	r.running.Go(func() {
		err := r.catchUp(r.ctx)
		r.service.catchingUp.Delete(r)
		r.service.alone.Add(-1)
		if err != nil {
			r.fail(err)
		} else {
			r.locked(r.resume)
		}
	})
}

// reachGoal notes when the reader has read all that was there at its start. It needs r.mu.
func (r *reader) reachGoal() {
	if r.after() < r.goal || r.done.Load() {
		return
	}
	if r.reported != r.at {
		r.report(time.Now())
	}
	r.done.Store(true)
	async.Wake(r.wake)
}

// catchUp reads up to the log's end, as fast as the subscriber takes it and its identity's turn comes.
func (r *reader) catchUp(ctx context.Context) (err error) {
	log := r.source.open(false)
	for err == nil && r.behind() && r.awaitRoom(ctx) {
		err = r.readPage(ctx, log)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// readPage reads for one turn, or to the end of what it has had to fetch.
func (r *reader) readPage(ctx context.Context, log scanner) error {
	if remote, ok := r.source.(*remoteLog); ok {
		if !async.Acquire(ctx, r.fetches) {
			return nil
		}
		defer func() { <-r.fetches }()
		remote.origin.inTurn(ctx, r.subscriber.ID(), func() { log.fetch(ctx, r.after(), slices.Values([]*reader{r})) })
		if r.unjudged.Load() && !r.samples {
			r.unjudged.Store(r.service.setup.Gate.Judge(r.claim))
		}
	}
	for {
		if err := r.readForTurn(ctx, log); err != nil || !log.holding() || !r.behind() || !r.awaitRoom(ctx) {
			return err
		}
	}
}

func (r *reader) readForTurn(ctx context.Context, log scanner) error {
	t := r.service.takeTurn(ctx, r.turn)
	if t == nil {
		return nil
	}
	defer t.end()
	for !t.over() && r.sink.Ready() && r.after() < r.until {
		b, err := log.next(ctx, t, r.after())
		if b == nil {
			return err
		}
		if b.stamp > r.until { // all that it has to tell is whether earlier ones are gone
			b = &batch{stamp: r.until, previous: b.previous}
		}
		r.reading.Store(b.stamp)
		if !r.read(ctx, t, b) {
			break
		}
	}
	return nil
}

// read sends what the subscriber is to have of a batch. It reports false if ctx ends first.
func (r *reader) read(ctx context.Context, t *turn, b *batch) bool {
	var news bool
	r.locked(func() { news = r.begin(b) })
	for _, p := range b.packets {
		if !t.work(ctx) {
			return false
		}
		r.matchAll(ctx, t, b, p)
		if len(r.matched) > 0 && (r.mustWait || r.claim.MustWait(p.Mark, len(r.matched))) {
			t.pause()
			r.claim.AwaitJudgement(ctx)
			r.mustWait = false
		}
		if ctx.Err() != nil {
			return false // the position must not pass what was left unmatched
		}
		if len(r.matched) > 0 {
			r.locked(func() { news = r.send(b, &delivery{gate: r.service.setup.Gate, packet: p}) || news })
		}
	}
	r.locked(func() {
		r.moveTo(b.stamp, wire.WholeBatch)
		// A reader that catches up joins the counts of many batches.
		if now := time.Now(); news || len(r.withheld) > 0 && !r.behind() || now.Sub(r.reportedAt) >= progressEvery {
			r.report(now)
		}
		r.reachGoal()
	})
	return true
}

// matchAll charges costly matching to the identity's share.
func (r *reader) matchAll(ctx context.Context, t *turn, b *batch, p *packet) {
	first := r.firstUnread(b, p)
	match := func(i int) { r.match(p, i, first) }
	if !r.survey.Over() && b.stamp <= r.surveyUntil && !p.Mark.Held() && r.claim.Options.Spam.Takes(p.Mark) {
		d := delivery{gate: r.service.setup.Gate, packet: p}
		match = func(i int) {
			if r.match(p, i, first) && d.refused(i) == "" {
				r.survey.Add(p.Admitted[i])
			}
		}
	}
	switch {
	case first == pla.MaxLeaves:
	case broker.Costly(r.cost, r.search, &p.Packet):
		t.pause()
		r.share.Each(ctx, len(p.Admitted), match)
	default:
		for i := range p.Admitted {
			match(i)
		}
	}
}
