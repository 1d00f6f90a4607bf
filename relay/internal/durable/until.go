package durable

import (
	"math"
	"time"

	"github.com/weir-relay/weir/internal/async"
)

const (
	// endless is the limit of a subscription that has none.
	endless = math.MaxInt64
	// settleTime lets the batches that were stamped just before a limit reach their logs.
	settleTime = time.Second
)

// readToLimit follows a log up to the subscription's limit. It never joins the head, which
// would move its position past that.
func (r *reader) readToLimit() {
	for r.ctx.Err() == nil {
		advanced := r.source.End().Advanced
		if err := r.catchUp(r.ctx); err != nil {
			r.fail(err)
			return
		}
		r.locked(func() {
			r.reachGoal()
			if r.reported != r.at {
				r.report(time.Now())
			}
		})
		r.through.Store(r.after())
		if r.after() >= r.until {
			return
		}
		select {
		case <-advanced:
		case <-r.ctx.Done():
		}
	}
}

// settled returns when the logs have all that was stamped within the limit.
func (sub *subscription) settled() time.Time { return time.Unix(0, sub.until).Add(settleTime) }

// reviewLimit tells the subscriber once all up to its limit has been sent.
func (ls *logSet) reviewLimit(now time.Time) {
	switch {
	case ls.until == endless || ls.toldEnd:
	case now.Before(ls.settled()):
		ls.due = async.Earlier(ls.due, ls.settled())
	case ls.unread:
		ls.due = async.Earlier(ls.due, now.Add(linkPoll))
	default:
		ls.toldEnd = true
		ls.locked(ls.sink.Ended)
	}
}
