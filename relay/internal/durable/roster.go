package durable

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	// maxAway is how long another relay may be out of reach before its logs count as lost.
	maxAway = 7 * 24 * time.Hour
	// maxKnown bounds the relays that are remembered under one root. Those longest away go first.
	maxKnown = 2048
)

// A roster remembers which other relays have logs, also once their link state has expired or this
// relay has restarted. The process that has the links writes it, and the cluster's others follow.
type roster struct {
	setup   *Setup
	changed *async.Broadcast // the service's
	store   int64            // this relay's
	table   records.Table[knownRelay]
	links   <-chan struct{}
	trust   <-chan struct{}
	written chan struct{} // by another process
	linked  atomic.Bool

	mu     sync.Mutex // is held to replace relays
	relays atomic.Pointer[[]*knownRelay]
}

func newRoster(setup *Setup, changed *async.Broadcast, store int64) *roster {
	r := &roster{
		setup: setup, changed: changed, store: store, table: records.NewTable[knownRelay](setup.Records, "relay."),
		links: setup.Mesh.WatchLinks(), trust: setup.Authority.Watch(), written: make(chan struct{}, 1),
	}
	byID := map[string]*knownRelay{}
	setup.Records.LoadOrSkip("the note of another relay's logs is damaged, and is left out", r.table.Reader(func(name string, relay *knownRelay) (bool, error) {
		byID[name] = relay
		return false, nil
	}))
	r.relays.Store(new(slices.Collect(maps.Values(byID))))
	setup.Records.Follow(nil, r.table.Reader(func(name string, relay *knownRelay) (bool, error) {
		r.set(map[string]*knownRelay{name: relay})
		async.Wake(r.written)
		return true, nil
	}))
	return r
}

func (r *roster) all() []*knownRelay { return *r.relays.Load() }

// set replaces or, for nil, removes the relays with some ids.
func (r *roster) set(changes map[string]*knownRelay) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := slices.DeleteFunc(slices.Clone(r.all()), func(relay *knownRelay) bool { _, changed := changes[relay.ID.String()]; return changed })
	for _, relay := range changes {
		if relay != nil {
			next = append(next, relay)
		}
	}
	r.relays.Store(&next)
	r.changed.Notify()
}

// find returns nil for a relay that is not known.
func (r *roster) find(id identity.ID) *knownRelay {
	for _, relay := range r.all() {
		if relay.ID == id {
			return relay
		}
	}
	return nil
}

// reaches reports whether the links lead to a relay.
func (r *roster) reaches(id identity.ID) bool {
	relay := r.find(id)
	return relay != nil && relay.AwaySince.IsZero()
}

// retains reports whether a relay of another organisation retains a type. Our own relays retain what this one does.
func (r *roster) retains(eventType string) bool {
	return slices.ContainsFunc(r.all(), func(relay *knownRelay) bool {
		return relay.Foreign && slices.ContainsFunc(relay.Logs, func(l topology.Log) bool {
			return l.Retained && event.Includes(l.Type, eventType) && relay.offers(l, eventType)
		})
	})
}

// formerIDs returns the ids that a relay says it has had, without those known to be another's.
// It could otherwise pass on what entered there as its own, and without the marks.
func (r *roster) formerIDs(id identity.ID, claimed []identity.ID) []identity.ID {
	return slices.DeleteFunc(claimed, func(former identity.ID) bool {
		relay, owner := r.find(id), r.find(former)
		return former == r.setup.Mesh.ID() || relay != nil && owner != nil && (owner.Name != relay.Name || owner.Foreign != relay.Foreign)
	})
}

// hasLinked reports whether the relay knows of the mesh that it is to be in, if any.
func (r *roster) hasLinked() bool {
	return r.linked.Load() || len(r.all()) > 0 || !r.setup.Mesh.Unlinked()
}

func (r *roster) keep(ctx context.Context) {
	for {
		var due <-chan time.Time
		if !r.setup.Mesh.Follows() {
			r.update(time.Now())
		}
		if slices.ContainsFunc(r.all(), func(relay *knownRelay) bool { return len(relay.Logs) > 0 && !relay.AwaySince.IsZero() }) {
			due = time.After(time.Hour)
		}
		select {
		case <-ctx.Done():
			return
		case <-r.links:
		case <-r.trust:
		case <-r.written:
		case <-due:
		}
	}
}

// update brings the roster in line with the link states. What cannot be stored holds until a restart.
func (r *roster) update(now time.Time) {
	old, next := map[identity.ID]knownRelay{}, map[identity.ID]knownRelay{}
	for _, relay := range r.all() {
		old[relay.ID] = *relay
		away := *relay
		away.AwaySince = cmp.Or(away.AwaySince, now)
		next[relay.ID] = away
	}
	for _, heard := range r.setup.Mesh.RemoteLogs() {
		r.linked.Store(true)
		relay := next[heard.Relay].with(now, &heard)
		if cred := r.setup.Authority.Verify(relay.Chain); cred != nil {
			relay.Granted = cred.Types()
			_, relay.Foreign = cred.Voucher()
		}
		next[heard.Relay] = relay
	}
	r.giveUp(now, next)
	changes := map[string]*knownRelay{}
	for id := range old {
		changes[id.String()] = nil
	}
	for id, relay := range next {
		changes[id.String()] = &relay
		if reflect.DeepEqual(old[id], relay) {
			delete(changes, id.String())
		}
	}
	if len(changes) == 0 {
		return
	}
	r.set(changes)
	for name, relay := range changes {
		if relay == nil {
			r.setup.Records.LogFailure(r.table.Delete(name))
		} else {
			r.setup.Records.LogFailure(r.table.Put(name, *relay))
		}
	}
}

// giveUp has the logs count as lost that will not be within reach again, and forgets the relays that no longer matter.
func (r *roster) giveUp(now time.Time, relays map[identity.ID]knownRelay) {
	type store struct {
		foreign bool // or a partner could pass for the successor of one of ours
		name    string
		id      int64
	}
	trust := r.setup.Authority.Trust()
	present, byRoot := map[store]bool{{false, trust.Self.Name(), r.store}: true}, map[identity.ID][]knownRelay{}
	for _, k := range relays {
		if k.AwaySince.IsZero() {
			present[store{k.Foreign, k.Name, k.Store}] = true
		}
	}
	for id, k := range relays {
		away := !k.AwaySince.IsZero()
		switch cred := r.setup.Authority.Verify(k.Chain); {
		case away && present[store{k.Foreign, k.Name, k.Store}]: // its key has been rotated, and its logs have moved with it
			k.Logs = nil
		case away && (cred == nil && trust.Settled(now) || cred != nil && trust.Revoked(cred) || now.Sub(k.AwaySince) > maxAway):
			k.lose(now)
		}
		relays[id] = k
		if len(k.Logs)+len(k.Lost) == 0 {
			delete(relays, id)
		} else {
			byRoot[k.Root] = append(byRoot[k.Root], k)
		}
	}
	for _, known := range byRoot {
		slices.SortFunc(known, func(a, b knownRelay) int { return cmp.Or(b.AwaySince, now).Compare(cmp.Or(a.AwaySince, now)) })
		for _, k := range known[min(len(known), maxKnown):] {
			delete(relays, k.ID)
		}
	}
}
