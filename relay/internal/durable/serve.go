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
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/current"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/mesh"
)

const (
	// These bound the fetches that are being answered: one relay's, and all.
	maxFetchesEach = 1024
	maxFetches     = 8192
	// maxPages bounds those that are being made, each of which holds a few megabytes.
	maxPages = 32
	// A page ends with the batch that takes it past pageSize.
	pageSize = 512 << 10
	// pageTime ends a page whose events are nearly all unwanted.
	pageTime = 200 * time.Millisecond
)

// serve answers the fetches of other relays until ctx ends.
func (s *Service) serve(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	answering, perRelay := map[fetchKey]bool{}, map[identity.ID]int{}
	answered := make(chan fetchKey, maxFetches)
	for {
		select {
		case <-ctx.Done():
			return
		case key := <-answered:
			delete(answering, key)
			perRelay[key.relay]--
			if perRelay[key.relay] == 0 {
				delete(perRelay, key.relay)
			}
		case fetch := <-s.requests:
			key := keyOf(fetch)
			if len(answering) >= maxFetches || perRelay[key.relay] >= maxFetchesEach || answering[key] {
				continue // its sender tries again
			}
			answering[key] = true
			perRelay[key.relay]++
			running.Go(func() {
				s.serveFetch(ctx, fetch)
				answered <- key
			})
		}
	}
}

func (s *Service) serveFetch(ctx context.Context, fetch *mesh.Datagram) {
	var r fetchRequest
	if json.Unmarshal(fetch.Body, &r) != nil || len(r.Filters) > maxFilters {
		return
	}
	logType := r.kind().Log(fetch.Type)
	if r.Log == (wire.LogID{}) {
		if r.Values && r.Now {
			awaited, cancel := context.WithTimeout(ctx, fetchTimeout) // its sender has given up by then
			defer cancel()
			s.awaitOwnValues(awaited, s.ownTable(logType), logType, s.setup.Journal.Sync)
			s.own.update(false)
		}
		x := s.own.awaitIndex(ctx, logType, &r)
		if t := s.ownTable(logType); t != nil {
			x.Lost = t.LostAt()
			t.Share()
			if r.Now {
				x.Banned = t.Banned(s.setup.Gate)
			}
		}
		text, _ := json.Marshal(x) // numbers, ids and type names cannot fail
		s.answer(ctx, fetch, text)
		return
	}
	logs := s.setup.Journal.Logs()
	i := slices.IndexFunc(logs, func(l *journal.Log) bool { return l.ID == r.Log && related(l.Type, logType) })
	if i < 0 {
		return
	}
	// The turn comes first, so that one relay's fetches take two of the places at most.
	own, release := s.queue(queueKey{holder: fetch.Path[0], heads: r.Head}, 1)
	defer release()
	awaited, cancel := context.WithTimeout(ctx, fetchTimeout) // its sender has given up by then
	defer cancel()
	t := s.takeTurn(awaited, own)
	if t == nil {
		return
	}
	defer t.end()
	if !async.Acquire(awaited, s.pageSlots) {
		return
	}
	defer func() { <-s.pageSlots }()
	p, err := s.makePage(ctx, t, logs[i], fetch.Type, &r)
	t.pause()
	if err != nil {
		s.setup.Log.Warn("cannot answer another relay's fetch of stored events", "id", fetch.Path[0], "error", err)
		return
	}
	s.answer(ctx, fetch, p.bytes())
}

// ownTable returns the one that has this relay's values for a fetch, or nil.
func (s *Service) ownTable(logType string) *current.Table {
	kind, _ := policies.CutLog(logType)
	if !kind.HasValues() || kind.IsMQTT() && s.setup.Journal.Find(policies.RetainedLog) == nil {
		return nil
	}
	return s.setup.Values.Of(logType)
}

func (s *Service) makePage(ctx context.Context, t *turn, l *journal.Log, eventType string, r *fetchRequest) (p page, _ error) {
	wanted := selection{gate: s.setup.Gate, eventType: eventType, whole: r.Whole && r.Values}
	for _, text := range r.Filters {
		t.work(ctx)
		if err := wanted.add(text); err != nil {
			return p, err
		}
	}
	log, after := localScanner{journal.Reader{Log: l, Seq: r.Next}, s, r.Head}, r.After
	for began := time.Now(); len(p.batches) < pageSize && (after == r.After || time.Since(began) < pageTime); {
		b, err := log.next(ctx, t, after)
		if err != nil {
			return p, err
		} else if b == nil {
			break
		}
		p.add(wanted.trim(ctx, t, b))
		after = b.stamp
	}
	p.next = log.Seq
	return p, nil
}
