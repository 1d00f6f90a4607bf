package durable

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/current"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// This file makes sure that a snapshot has every value that was acknowledged before it was asked for.

const (
	// lossNotice is for how long readers are told that a relay has lost values.
	lossNotice = 24 * time.Hour
	// firstCopyTime is how long a table's first readers wait while other relays' values keep coming.
	firstCopyTime = time.Minute
	// maxSkipped is how often a reader waits again because a log was compacted meanwhile.
	maxSkipped = 4
)

// A tableWait brings a table up to date for one reader, as far as that is within reach.
type tableWait struct {
	service  *Service
	ctx      context.Context
	table    *current.Table
	logType  string
	sync     func(context.Context, []*journal.Log) error
	patience time.Duration // with another relay
	maxAge   time.Duration // of an answer of that relay's, which other readers have had
	deadline time.Time     // for other relays' values

	gaps     async.Queue[*wire.Refusal]
	absent   async.Queue[identity.ID] // the relays that are out of reach
	unlinked bool
}

// newTableWait returns one that is hurried if it is for MQTT, whose every subscription reads values.
func (s *Service) newTableWait(ctx context.Context, t *current.Table, eventType string, hurried bool) *tableWait {
	w := &tableWait{
		service: s, ctx: ctx, table: t, logType: t.Kind().Log(narrower(t.Type, eventType)),
		sync: s.setup.Journal.Sync, patience: patience, deadline: s.mirrors.want(t).Add(firstCopyTime),
	}
	if hurried {
		w.sync, w.patience, w.maxAge = s.setup.Journal.Flush, hurry, hurry
	}
	return w
}

func (w *tableWait) await() {
	s := w.service
	s.awaitOwnValues(w.ctx, w.table, w.logType, w.sync)
	w.noteLoss(s.setup.Authority.Trust().Self.Name(), time.Unix(0, w.table.LostAt()))
	w.awaitOthers()
}

// snapshot also tells the subscriber of the values that it may lack.
func (ls *logSet) snapshot(t *current.Table, hurried bool) *current.Snapshot {
	w := ls.service.newTableWait(ls.ctx, t, ls.claim.Type, hurried)
	for try := 1; ; try++ {
		skips := t.Skips()
		w.await()
		snapshot, gaps, absent := t.Snapshot(ls.claim.Type), w.gaps.Drain(nil), w.absent.Drain(nil)
		if snapshot.Skips != skips && try < maxSkipped {
			continue
		}
		if snapshot.Skips != skips {
			gaps = append(gaps, errChanging)
		}
		for _, cause := range gaps {
			ls.gap(cause, 0)
		}
		ls.toldUnlinked = w.unlinked
		for _, relay := range absent {
			ls.followed(relay).told = true
		}
		return snapshot
	}
}

// awaitOwnValues returns once a table, which may be nil, has all that this relay has acknowledged.
func (s *Service) awaitOwnValues(ctx context.Context, t *current.Table, logType string, sync func(context.Context, []*journal.Log) error) {
	logs := slices.DeleteFunc(slices.Clone(s.setup.Journal.Logs()), func(l *journal.Log) bool { return !related(l.Type, logType) })
	_ = sync(ctx, logs) // while nothing can be written, nothing is acknowledged
	if t != nil {
		for _, l := range logs {
			awaitLog(ctx, t, current.SourceOf(l), l.End().Stamp, func() bool { return true })
		}
	}
}

func (w *tableWait) awaitOthers() {
	s := w.service
	w.unlinked = !s.awaitLink(w.ctx, w.patience)
	if w.unlinked {
		w.gaps.Push(errValuesUnlinked)
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	for _, relay := range s.roster.all() {
		if w.hasLost(relay) {
			w.noteLoss(relay.Name, relay.LostAt)
		}
		keys := slices.DeleteFunc(s.originsFor(w.table, relay), func(key originKey) bool { return !related(key.eventType, w.logType) })
		if len(keys) == 0 {
			continue
		}
		asking.Go(func() {
			if slices.ContainsFunc(keys, func(key originKey) bool { return !w.awaitOrigin(relay.Name, key) }) {
				w.absent.Push(relay.ID)
				w.gaps.Push(errValuesOutOfReach(relay.Name))
			}
		})
	}
}

// hasLost leaves out an organisation that is no longer trusted, whose values would not count anyway.
func (w *tableWait) hasLost(relay *knownRelay) bool {
	had := slices.ContainsFunc(relay.Lost, func(l topology.Log) bool { return !l.Empty && relay.offers(l, w.logType) })
	return had && (!relay.Foreign || w.service.setup.Authority.Verify(relay.Chain) != nil)
}

// ask returns where another relay's logs end now, or nil if that does not say.
func (w *tableWait) ask(ctx context.Context, o *origin) *index {
	s, x := w.service, new(index)
	for began := time.Now(); json.Unmarshal(o.ask(ctx, &fetchRequest{Now: true}), x) != nil; {
		if min(time.Since(async.Earlier(began, o.silentSince())), time.Since(s.started)) >= w.patience || !async.Sleep(ctx, retryEvery/10) {
			return nil
		}
	}
	w.table.SetBanned(o.relay, x.Banned)
	return x
}

// askShared lets the readers that come within maxAge share one answer, or the lack of one.
func (w *tableWait) askShared(o *origin) *index {
	if !async.Acquire(w.ctx, o.asking) {
		return nil
	}
	defer func() { <-o.asking }()
	if time.Since(o.recentAt) < w.maxAge {
		return o.recent
	}
	silent := o.silentSince()
	if !silent.IsZero() && min(time.Since(silent), time.Since(w.service.started)) >= w.patience {
		return nil
	}
	ctx, cancel := context.WithTimeout(w.ctx, w.patience)
	defer cancel()
	x := w.ask(ctx, o)
	if w.ctx.Err() == nil {
		o.recent, o.recentAt = x, time.Now()
	}
	return x
}

// silentSince returns zero for a relay that answers. One that has long been silent is not waited for again.
func (o *origin) silentSince() time.Time {
	silent := o.view.Load().silentSince
	if relay := o.service.roster.find(o.relay); relay != nil {
		return async.Earlier(silent, relay.AwaySince)
	}
	return silent
}

// awaitOrigin asks another relay where its logs end, and reports whether the table has got there.
func (w *tableWait) awaitOrigin(name string, key originKey) bool {
	o, release := w.service.originOf(key)
	defer release()
	var x *index
	if w.maxAge > 0 {
		x = w.askShared(o)
	} else {
		x = w.ask(w.ctx, o)
	}
	if x == nil {
		return false
	}
	w.noteLoss(name, time.Unix(0, min(x.Lost, time.Now().UnixNano())))
	movedAt := time.Now()
	for _, l := range x.Logs {
		for _, polled := range o.view.Load().logs {
			if polled.id == l.ID {
				l.End = max(l.End, polled.End().Stamp) // a shared answer may be behind
			}
		}
		from, at := current.Source{Relay: key.relay, Type: key.eventType, Log: l.ID}, int64(0)
		reached := awaitLog(w.ctx, w.table, from, l.End, func() bool {
			if now := w.table.At(from); now > at && time.Now().Before(w.deadline) {
				at, movedAt = now, time.Now()
			}
			return time.Since(movedAt) < w.patience
		})
		if !reached {
			return false
		}
	}
	return true
}

// awaitLog reports whether the table has taken a log up to a stamp, before anything ends or patient reports false.
func awaitLog(ctx context.Context, t *current.Table, from current.Source, stamp int64, patient func() bool) bool {
	for {
		advanced := t.Advanced()
		if t.At(from) >= stamp {
			return true
		}
		if !patient() {
			return false
		}
		select {
		case <-advanced:
		case <-time.After(linkPoll):
		case <-t.Ended():
			return false
		case <-ctx.Done():
			return false
		}
	}
}

func (w *tableWait) noteLoss(relay string, at time.Time) {
	if time.Since(at) < lossNotice {
		w.gaps.Push(errValuesLost(relay, at))
	}
}
