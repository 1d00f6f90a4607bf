package durable

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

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
	*logSet
	table    *current.Table
	deadline time.Time // for other relays' values
	gaps     async.Queue[*wire.Refusal]
}

// snapshot also tells the subscriber of the values that it may lack.
func (ls *logSet) snapshot(t *current.Table) *current.Snapshot {
	w := tableWait{logSet: ls, table: t, deadline: ls.service.mirrors.want(t).Add(firstCopyTime)}
	for try := 1; ; try++ {
		skips := t.Skips()
		ls.service.awaitOwnValues(ls.ctx, ls.logType)
		w.noteLoss(ls.service.setup.Authority.Trust().Self.Name(), time.Unix(0, t.LostAt()))
		w.awaitOthers()
		snapshot, gaps := t.Snapshot(ls.claim.Type), w.gaps.Drain(nil)
		if snapshot.Skips != skips && try < maxSkipped {
			continue
		}
		if snapshot.Skips != skips {
			gaps = append(gaps, errChanging)
		}
		for _, cause := range gaps {
			ls.gap(cause, 0)
		}
		return snapshot
	}
}

// awaitOwnValues returns once a table has all that this relay has acknowledged.
func (s *Service) awaitOwnValues(ctx context.Context, logType string) {
	logs := slices.DeleteFunc(slices.Clone(s.setup.Journal.Logs()), func(l *journal.Log) bool { return !related(l.Type, logType) })
	_ = s.setup.Journal.Sync(ctx, logs) // while nothing can be written, nothing is acknowledged
	if t := s.setup.Values.For(typeOf(logType)); t != nil {
		for _, l := range logs {
			awaitLog(ctx, t, current.SourceOf(l), l.End().Stamp, func() bool { return true })
		}
	}
}

func (w *tableWait) awaitOthers() {
	s := w.service
	for waiting := true; waiting && !s.roster.hasLinked(); {
		waiting = time.Since(s.started) < patience && async.Sleep(w.ctx, linkPoll/10)
	}
	w.toldUnlinked = !s.roster.hasLinked()
	if w.toldUnlinked {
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
		f := w.followed(relay.ID)
		asking.Go(func() {
			f.told = slices.ContainsFunc(keys, func(key originKey) bool { return !w.awaitOrigin(relay.Name, key) })
			if f.told {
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

// awaitOrigin asks another relay where its logs end, and reports whether the table has got there.
func (w *tableWait) awaitOrigin(name string, key originKey) bool {
	s := w.service
	o, release := s.originOf(key)
	defer release()
	var x index
	for began := time.Now(); json.Unmarshal(o.ask(w.ctx, &fetchRequest{Now: true}), &x) != nil; {
		silent := async.Earlier(began, o.view.Load().silentSince) // one that has been so for long is not waited for again
		if relay := s.roster.find(key.relay); relay != nil {
			silent = async.Earlier(silent, relay.AwaySince)
		}
		if min(time.Since(silent), time.Since(s.started)) >= patience || !async.Sleep(w.ctx, retryEvery/10) {
			return false
		}
	}
	w.noteLoss(name, time.Unix(0, min(x.Lost, time.Now().UnixNano())))
	w.table.SetBanned(key.relay, x.Banned)
	movedAt := time.Now()
	for _, l := range x.Logs {
		from, at := current.Source{Relay: key.relay, Type: key.eventType, Log: l.ID}, int64(0)
		reached := awaitLog(w.ctx, w.table, from, l.End, func() bool {
			if now := w.table.At(from); now > at && time.Now().Before(w.deadline) {
				at, movedAt = now, time.Now()
			}
			return time.Since(movedAt) < patience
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
