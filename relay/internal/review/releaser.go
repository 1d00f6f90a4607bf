package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/relay/internal/admission"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/monitor"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	// reconnectTime is how long after a start subscribers and links are given to come back, before
	// what was due or half delivered goes out. It is twice a client's longest wait between attempts.
	reconnectTime = 8 * time.Second
	// Events are released at up to so many bytes and packets a second, which links can keep up with.
	maxPace, maxPackets = 4 << 20, 2000
	// A round ends after so many chunks or so long, and the next takes in new decisions.
	chunksPerRound, roundTime = 64, 250 * time.Millisecond
	// releaseLease is held by the one process of a cluster that is delivering, so that events keep their order.
	releaseLease = "review"
)

// A fate is what becomes of a stored chunk, unless an admin decides otherwise first.
type fate int

const (
	confirmed fate = iota
	released
	due // by slow start
	expired
)

// fateOf also returns when that is. It needs q.mu.
func (q *Queue) fateOf(c *chunk) (fate, time.Time) {
	switch k, ends := c.of, c.time.Add(q.holdFor()); {
	case k.confirmed(c):
		return confirmed, time.Unix(0, 0)
	case q.trusts(k.Publisher, k.Type):
		return released, later(time.Unix(0, 0), c.notBefore)
	case !c.due.IsZero() && !c.due.After(ends):
		return due, later(c.due, c.notBefore)
	default:
		return expired, ends
	}
}

// A Cluster says whether this process is the one to release.
type Cluster interface {
	MayRelease() bool
}

// ReleaserSetup is what a Releaser works with.
type ReleaserSetup struct {
	Queue     *Queue
	Store     *store.Store // nil without a home
	Cluster   Cluster
	Broker    *broker.Broker
	Log       broker.Log
	Retention admission.Retention
}

// A Releaser carries out the fates of a queue's chunks.
type Releaser struct {
	setup ReleaserSetup
	queue *Queue
	feed  broker.Feed
	burst admission.Burst

	audits    *rate.Limiter // of expiries, which must not push the admins' changes out of the audit log
	unaudited int64         // expired events
}

// NewReleaser returns a Releaser that does nothing until it is run.
func NewReleaser(setup ReleaserSetup) *Releaser {
	return &Releaser{
		setup: setup, queue: setup.Queue, feed: setup.Broker.Open(broker.Source{Origin: broker.FromReview}),
		audits: rate.NewLimiter(rate.Every(10*time.Minute), 32),
	}
}

// Run delivers and discards until ctx ends.
func (r *Releaser) Run(ctx context.Context) {
	for {
		ready, next := r.queue.ready(time.Now())
		if len(ready) == 0 {
			if !await(ctx, r.queue.releaseDue, next) {
				return
			}
			continue
		}
		err := r.work(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil && !errors.Is(err, records.ErrBusy) {
			r.queue.setup.Monitor.Log.Error("cannot release or discard held events for now", "error", err)
		}
		if err != nil && !async.Sleep(ctx, retryEvery) {
			return
		}
	}
}

// ready returns chunks whose time has come, taking from each case in turn so that a large release
// holds up no other. If there are none, it says when there will be.
func (q *Queue) ready(now time.Time) (chunks []*chunk, next time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var turns [chunksPerRound][]*chunk
	for _, k := range q.cases {
		taken := 0
		for _, c := range k.chunks {
			if taken == len(turns) {
				break
			}
			if _, at := q.fateOf(c); at.After(now) {
				next = async.Earlier(next, at)
			} else {
				turns[taken] = append(turns[taken], c)
				taken++
			}
		}
	}
	q.nextRelease = next
	// A round can end after one large chunk, so whoever has waited longest goes first.
	slices.SortFunc(turns[0], func(a, b *chunk) int { return a.of.served.Compare(b.of.served) })
	chunks = slices.Concat(turns[:]...)
	return chunks[:min(len(chunks), chunksPerRound)], next
}

// work returns once no chunk is ready. Its error wraps [records.ErrBusy] if the work is another process's.
func (r *Releaser) work(ctx context.Context) error {
	if !r.setup.Cluster.MayRelease() {
		return records.ErrBusy
	}
	var lease *store.Lease
	if s := r.setup.Store; s != nil && s.Bus != nil {
		var err error
		if lease, err = s.Acquire(releaseLease); err != nil {
			return err
		}
		defer lease.Release()
	}
	expiries := map[subject]int64{}
	defer r.auditExpiries(expiries)
	for r.setup.Cluster.MayRelease() && (lease == nil || !lease.Lost()) {
		if err := r.queue.setup.Records.Sync(); err != nil {
			return err
		}
		ready, _ := r.queue.ready(time.Now())
		if len(ready) == 0 {
			return nil
		}
		if err := r.round(ctx, ready, expiries); err != nil {
			return err
		}
	}
	return records.ErrBusy
}

// An ending is what to do with a chunk's record, now that its fate is carried out.
type ending struct {
	*chunk
	outcome string       // for the counters, if the record is deleted
	stays   *chunkRecord // what replaces it otherwise
}

// round changes the records last. So after a crash some events may be sent again, and
// subscribers and logs drop those.
func (r *Releaser) round(ctx context.Context, ready []*chunk, expiries map[subject]int64) error {
	var (
		endings []ending
		failure error
	)
	q, began := r.queue, time.Now()
	for _, c := range ready {
		q.mu.Lock()
		fate, at := q.fateOf(c)
		c.of.served = time.Now()
		q.mu.Unlock()
		if at.After(time.Now()) {
			continue
		}
		e, err := r.carryOut(ctx, c, fate)
		// At a shutdown, subscribers may have gone before the events reached them.
		if failure = cmp.Or(err, ctx.Err()); failure != nil {
			break
		}
		endings = append(endings, e)
		if e.stays != nil || time.Since(began) > roundTime { // the next may need the room that it takes
			break
		}
	}
	return cmp.Or(q.change(func() error { return q.end(endings, expiries) }), failure)
}

// end is for [Queue.change].
func (q *Queue) end(endings []ending, expiries map[subject]int64) error {
	for _, e := range endings {
		q.mu.Lock()
		current := q.chunks.used[e.slot] == e.chunk
		q.mu.Unlock()
		if !current {
			continue
		}
		if err := q.putChunk(e.slot, e.stays); err != nil {
			return err
		}
		if e.stays == nil {
			q.setup.Monitor.CountSuspect(e.outcome, e.events)
		}
		if e.outcome == monitor.Expired {
			expiries[e.of.subject] += e.events
		}
	}
	return nil
}

func (r *Releaser) auditExpiries(expiries map[subject]int64) {
	setup, now := &r.queue.setup, time.Now()
	self := setup.Authority.Trust().Self
	for s, events := range expiries {
		setup.Monitor.Log.Warn("held events were discarded, since nobody decided in time", "name", s.Name, "id", s.Publisher, "type", s.Type, "events", events)
		if !r.audits.AllowN(now, 1) {
			r.unaudited += events
			continue
		}
		detail := auditDetail(s.caseKey, s.Name, events)
		if r.unaudited > 0 {
			detail += fmt.Sprintf("; and %d others since the last such entry", r.unaudited)
		}
		r.unaudited = 0
		setup.Records.Audit(admin.AuditEntry{Time: now.UTC(), By: self.ID(), Name: self.Name(), Action: "spam-expire", Detail: detail})
	}
}

// auditDetail starts with the publisher's id, by which `weir why` finds it.
func auditDetail(key caseKey, name string, events int64) string {
	return fmt.Sprintf("%s %q on the type %s, with %d held events", key.Publisher, name, key.Type, events)
}
