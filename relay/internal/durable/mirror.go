package durable

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/relay/internal/current"
	"github.com/weir-relay/weir/relay/internal/journal"
)

// Which value of a key is the latest can be told only from all of them. So a relay copies the other
// relays' values of a type, unfiltered, once somebody reads them here. It also does so once it has
// values of its own, to learn which of those are replaced or deleted elsewhere.

// mirrors has the tables that somebody has read.
type mirrors struct {
	read   sync.Map // from each *current.Table to the time.Time of its first reading
	due    chan struct{}
	tables <-chan struct{}
}

// want returns when the table was first read.
func (m *mirrors) want(t *current.Table) time.Time {
	first, known := m.read.LoadOrStore(t, time.Now())
	if !known {
		async.Wake(m.due)
	}
	return first.(time.Time)
}

// keepMirrors gives each table that needs them the logs of other relays, until ctx ends.
func (s *Service) keepMirrors(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	started := map[*current.Table]bool{}
	for async.Sleep(ctx, scanSpacing) {
		maps.DeleteFunc(started, func(t *current.Table, _ bool) bool { return t.HasEnded() })
		for _, t := range s.setup.Values.All() {
			if _, read := s.mirrors.read.Load(t); !started[t] && (read || t.Local()) {
				started[t] = true
				running.Go(func() { s.mirror(ctx, t) })
			}
		}
		select {
		case <-ctx.Done():
		case <-s.mirrors.tables:
			s.changed.Notify() // a key may have ended
		case <-s.mirrors.due:
		}
	}
}

// A mirroredOrigin is one that a table follows.
type mirroredOrigin struct {
	*origin
	ctx     context.Context
	stop    func()
	logs    int // how many of its logs are being copied
	running sync.WaitGroup
}

// mirror follows the logs that other relays have for a table, until that ends.
func (s *Service) mirror(ctx context.Context, t *current.Table) {
	origins := map[originKey]*mirroredOrigin{}
	defer func() {
		for _, o := range origins {
			o.stop()
		}
		s.mirrors.read.Delete(t)
	}()
	for {
		changed, wanted := s.changed.Next(), map[originKey]bool{}
		for _, relay := range s.roster.all() {
			for _, key := range s.originsFor(t, relay) {
				wanted[key] = true
				if origins[key] == nil {
					origins[key] = s.mirrorOrigin(ctx, key)
				}
			}
		}
		for key, o := range origins {
			if !wanted[key] {
				o.stop()
				delete(origins, key)
				continue
			}
			logs := o.view.Load().logs
			for _, l := range logs[o.logs:] {
				o.running.Go(func() { s.copyLog(o.ctx, t, l) })
			}
			o.logs = len(logs)
		}
		select {
		case <-ctx.Done():
			return
		case <-t.Ended():
			return
		case <-changed:
		}
	}
}

func (s *Service) mirrorOrigin(ctx context.Context, key originKey) *mirroredOrigin {
	followed, release := s.originOf(key)
	ctx, cancel := context.WithCancel(ctx)
	o := &mirroredOrigin{origin: followed, ctx: ctx}
	o.stop = func() {
		cancel()
		o.running.Wait()
		release()
	}
	return o
}

// originsFor returns what to ask a relay about, for those of a table's types that this relay carries.
func (s *Service) originsFor(t *current.Table, relay *knownRelay) (keys []originKey) {
	for _, name := range within([]string{t.Type}, s.setup.Authority.Trust().Self.Types()) {
		for _, ask := range s.partsToAsk(relay, t.Kind().Log(name), true) {
			keys = append(keys, originKey{relay.ID, ask})
		}
	}
	return keys
}

func (l *remoteLog) source() current.Source {
	return current.Source{Relay: l.origin.relay, Type: l.origin.eventType, Log: l.id}
}

// copyLog gives a table all that a log has, until ctx ends.
func (s *Service) copyLog(ctx context.Context, t *current.Table, l *remoteLog) {
	log, from := &remoteScanner{log: l, whole: true}, l.source()
	own, release := s.queue(queueKey{holder: from.Relay, values: true}, 1)
	defer release()
	for at := t.At(from); ctx.Err() == nil; {
		if end := l.End(); end.Stamp <= at {
			log.forHead = true
			select {
			case <-end.Advanced:
			case <-ctx.Done():
			}
			continue
		}
		log.fetch(ctx, at, nil)
		turn := s.takeTurn(ctx, own)
		for turn != nil && log.holding() {
			b, _ := log.next(ctx, turn, at) // another relay's log has no errors
			if b == nil {
				break
			}
			t.Take(from, b.verified())
			at = b.stamp
		}
		if turn != nil {
			turn.end()
		}
	}
}

// verified returns the batch as it was stored, but for the packets that are not sound.
func (b *batch) verified() *journal.Batch {
	stored := &journal.Batch{Stamp: b.stamp, Previous: b.previous, Entries: slices.Clone(b.entries)}
	for _, place := range b.unverified {
		stored.Entries[place].Packet = nil
	}
	return stored
}
