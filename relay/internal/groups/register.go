package groups

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	maxPerOwner, maxPerSponsor = 64, 256
	// registerEvery is how often a home tells the register of its groups, in case that has lost them.
	registerEvery = 10 * time.Minute
	registerRetry = 5 * time.Second
)

func (*Service) controlRoute(to identity.ID) route { return route{to, topology.Control} }

// registrar returns the relay that keeps the register: the issuer's. In a mesh that has never heard
// from that, it is the one with the lowest id of those that have logs.
func (s *Service) registrar() (relay identity.ID, known bool) {
	trust, self := s.setup.Authority.Trust(), s.setup.Mesh.ID()
	if trust.Voucher() != nil {
		return self, true
	}
	if relay = trust.Bundle().Relay; relay != (identity.ID{}) {
		return relay, true
	}
	relays := s.setup.Durable.OwnRelays()
	known = len(relays) > 0 || !s.setup.Mesh.Unlinked()
	if s.setup.Store != nil || len(relays) == 0 {
		relays = append(relays, self)
	}
	return slices.MinFunc(relays, func(a, b identity.ID) int { return bytes.Compare(a[:], b[:]) }), known
}

// askRegister never returns nil.
func (s *Service) askRegister(ctx context.Context, q *request) *reply {
	var a *reply
	if relay, known := s.registrar(); known {
		a = s.ask(ctx, s.controlRoute(relay), q)
	}
	return cmp.Or(a, &reply{Refusal: errNoIssuer})
}

// standing reports whether an entry has a home that has not been revoked.
func (s *Service) standing(e *entry) bool {
	if e == nil || e.Home == (identity.ID{}) {
		return false
	}
	home := s.setup.Authority.Verify(e.HomeChain)
	return e.Home == s.setup.Mesh.ID() || home == nil || !s.setup.Authority.Trust().Revoked(home)
}

// lookUp returns an entry of this relay's, or nil. Of several owners with one name, the latest counts.
func (s *Service) lookUp(ref reference) (found *entry) {
	if ref.Key != "" {
		return s.tables.entries.get(ref.Key)
	}
	for _, e := range s.tables.entries.all() {
		if e.Name == ref.Name && (e.Owner == ref.Owner || e.OwnerID.String() == ref.Owner) && (found == nil || e.Made.After(found.Made)) {
			found = e
		}
	}
	return found
}

// answerAsRegister answers a request from a relay.
func (sv *server) answerAsRegister(from identity.ID, q *request) *reply {
	if relay, known := sv.registrar(); !known || relay != sv.setup.Mesh.ID() {
		return &reply{Refusal: errNoIssuer}
	}
	if !async.Acquire(sv.ctx, sv.registering) {
		return &reply{Refusal: errNoServer}
	}
	defer func() { <-sv.registering }()
	switch {
	case q.Method == methodList:
		return &reply{Entries: slices.DeleteFunc(sv.entries(), func(e entry) bool { return e.OwnerKey != q.Group.Owner })}
	case q.Method == methodFind:
		if e := sv.lookUp(q.Group); sv.standing(e) {
			return &reply{Entries: []entry{*e}}
		}
		if sv.recalling() {
			return &reply{Refusal: errRecalling}
		}
		return new(reply)
	case q.Entry == nil || q.Entry.Home != from || q.Method == methodClaim && q.Entry.Key != groupKey(q.Entry.OwnerKey, q.Entry.Name):
		return &reply{Refusal: wire.Refuse(wire.Invalid, "a relay may register only the groups that it keeps; check that both run the same version of weir")}
	case q.Method == methodClaim:
		return sv.claim(q.Entry, q.Kept)
	default:
		return &reply{Refusal: sv.release(q.Entry, q.Deleted)}
	}
}

// claim makes a relay a group's home, unless another is. The reply has the entry that holds.
func (sv *server) claim(e *entry, kept bool) *reply {
	old := sv.tables.entries.get(e.Key)
	if sv.standing(old) && old.Home != e.Home && old.Token != e.Token {
		return &reply{Entries: []entry{*old}}
	}
	if !kept && sv.recalling() {
		return &reply{Refusal: errRecalling}
	}
	if old == nil {
		if r := sv.makeRoom(e, false); r != nil {
			return &reply{Refusal: r}
		}
	}
	// A server that claims twice has only missed the first reply.
	lost := old != nil && old.Token != e.Token && old.Run != e.Run
	return &reply{Entries: []entry{*e}, Lost: lost, Restored: time.Since(sv.restored) < forgottenFor, Refusal: sv.putEntry(e)}
}

// release notes that a relay does not have a group. Unless it has deleted it or never made it, the
// entry stays, so that the next group of that name starts with a gap.
func (sv *server) release(e *entry, deleted bool) *wire.Refusal {
	old := sv.tables.entries.get(e.Key)
	if old == nil || old.Home != e.Home {
		return nil
	}
	if deleted || old.Run == e.Run {
		return sv.write(func() error { return sv.tables.entries.delete(e.Key) })
	}
	lost := *old
	lost.Home = identity.ID{}
	return sv.putEntry(&lost)
}

// makeRoom keeps a new entry within its owner's and its sponsor's bounds. It drops those without a
// home, and at a relay that has only remembered them, the oldest of another relay.
func (sv *server) makeRoom(e *entry, remembered bool) *wire.Refusal {
	sponsors := slices.DeleteFunc(sv.entries(), func(other entry) bool { return other.Sponsor != e.Sponsor })
	slices.SortFunc(sponsors, func(a, b entry) int { return a.Made.Compare(b.Made) })
	owners := slices.DeleteFunc(slices.Clone(sponsors), func(other entry) bool { return other.OwnerKey != e.OwnerKey })
	full, refusal := owners, wire.Refuse(wire.TooLarge, "an identity may own %d groups; delete one that it no longer needs", maxPerOwner)
	if len(owners) < maxPerOwner {
		full, refusal = sponsors, wire.Refuse(wire.TooLarge, "the identities of one invite, delegate or organisation may own %d groups; delete one that they no longer need", maxPerSponsor)
		if len(sponsors) < maxPerSponsor {
			return nil
		}
	}
	for _, old := range full {
		if !sv.standing(&old) || remembered && old.Home != sv.setup.Mesh.ID() {
			return sv.write(func() error { return sv.tables.entries.delete(old.Key) })
		}
	}
	return refusal
}

func (sv *server) putEntry(e *entry) *wire.Refusal {
	if old := sv.tables.entries.get(e.Key); old != nil && old.Token == e.Token && old.Home == e.Home && old.HomeChain == e.HomeChain {
		return nil
	}
	return sv.write(func() error { return sv.tables.entries.put(e.Key, e) })
}

// remember keeps what the register has said of a group, which is nil if there is none.
func (sv *server) remember(ref reference, e *entry) *wire.Refusal {
	if relay, _ := sv.registrar(); relay == sv.setup.Mesh.ID() {
		return nil
	}
	old := sv.lookUp(ref)
	switch {
	case e == nil && old == nil:
		return nil
	case e == nil:
		return sv.write(func() error { return sv.tables.entries.delete(old.Key) })
	case old == nil:
		return cmp.Or(sv.makeRoom(e, true), sv.putEntry(e))
	default:
		return sv.putEntry(e)
	}
}

// here returns an entry with this relay for its home, as it is called now.
func (sv *server) here(e entry) *entry {
	self := sv.self()
	e.Home, e.HomeName, e.HomeChain = self.ID(), self.Name(), self.String()
	return &e
}

// keepRegistered repairs a register that was lost, restored from a backup or moved, and tells it of this relay's new key.
func (sv *server) keepRegistered() {
	var (
		told   identity.ID
		due    time.Time
		failed bool
	)
	for sv.ctx.Err() == nil {
		if relay, _ := sv.registrar(); relay != told || !time.Now().Before(due) {
			told, due = relay, time.Now().Add(registerEvery)
			if failed = !sv.registerAll(); failed {
				due = time.Now().Add(registerRetry)
			}
		}
		select {
		case <-sv.ctx.Done():
		case <-sv.links:
			async.Sleep(sv.ctx, time.Second) // for what comes with a link
			if failed || !sv.reachesRegister() {
				due = time.Time{} // it may come back without its store
			}
		case <-time.After(time.Until(due)):
		}
	}
}

func (sv *server) reachesRegister() bool {
	relay, _ := sv.registrar()
	return relay == sv.setup.Mesh.ID() || sv.pathTo(sv.controlRoute(relay), nil) != nil
}

// registerAll reports false if it should be tried again.
func (sv *server) registerAll() bool {
	for key := range sv.tables.definitions.all() {
		if !sv.registerAgain(key) {
			return false
		}
	}
	return true
}

func (sv *server) registerAgain(key string) bool {
	unlock := sv.lockKey(key)
	if unlock == nil {
		return false
	}
	defer unlock()
	d := sv.tables.definitions.get(key)
	if d == nil {
		return true
	}
	e := sv.here(d.Entry)
	if sv.remember(reference{Key: key}, e) != nil {
		return false
	}
	a := sv.askRegister(sv.ctx, &request{Method: methodClaim, Entry: e, Kept: true})
	if len(a.Entries) == 1 && a.Entries[0].Home != e.Home {
		sv.setup.Log.Error("two relays keep a group of one name, and each hands out all its events; delete it at one of them",
			"group", e.Owner+"/"+e.Name, "other", a.Entries[0].HomeName)
	}
	return a.Refusal == nil || !a.Refusal.Temporary
}
