package authority

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// Bounds on the identities that strangers, and one delegate or other organisation, can
// make a relay note.
const (
	maxHolders   = 200_000
	maxSponsored = 20_000
)

// savesPerLock keeps a crowd of new clients from holding up an admin.
const savesPerLock = 32

// A holder is what the relay knows of one identity.
type holder struct {
	admin.Holder
	// Issued and Hash are of the credential that the name and the grants are from.
	Issued time.Time       `json:"issued,omitzero"`
	Hash   []byte          `json:"hash,omitempty"`
	Naming identity.Naming `json:"naming,omitzero"`
	// Under is each revocation that would cover it, other than its own id.
	Under []string `json:"under,omitempty"`
	// Origin is a credential that is known to be of our issuer's own making. Only such a
	// holder moves to a new issuer once the old one's signature proves nothing.
	Origin     string `json:"origin,omitempty"`
	First      string `json:"first,omitempty"`       // the credential that it enrolled for, using up a place in its invite
	EnrolledBy string `json:"enrolled_by,omitempty"` // that invite, whatever later credentials say
	InviteUses int    `json:"invite_uses,omitzero"`  // how many that invite had
	// Shown is a credential that it showed, kept by a relay that cannot sign a revocation,
	// so that an admin can check whose name it is about to sign away.
	Shown string `json:"shown,omitempty"`
	// Share is the delegate or the other organisation whose share of the register it takes.
	Share string `json:"sponsor,omitempty"`
	// LastSponsor is what [identity.Credential.Sponsor] says of its latest credential.
	LastSponsor string `json:"last_sponsor,omitempty"`
	Extended    bool   `json:"extended,omitzero"` // an admin set RenewUntil

	Previous     identity.ID `json:"previous,omitzero"`
	Rotated      time.Time   `json:"rotated,omitzero"` // when it took over from Previous
	Successor    identity.ID `json:"successor,omitzero"`
	SuccessorKey []byte      `json:"successor_key,omitempty"`
	Until        time.Time   `json:"until,omitzero"` // when the successor has wholly taken over

	Network    string    `json:"network,omitempty"` // of an open enrolment
	CleanSince time.Time `json:"clean_since,omitzero"`
}

func (h holder) replaced() bool { return h.Successor != identity.ID{} }

// describe takes in what a credential says, unless a later one is known.
func (h *holder) describe(cred *identity.Credential) {
	h.describeTerms(cred)
	if cred.Expires().Before(h.Expires) {
		return
	}
	steps := cred.Steps()
	h.ID, h.Invite, h.Expires = cred.ID(), steps[0].Invite, cred.Expires()
	h.Issuer, h.Under = cred.Root(), []string{cred.Root().String()}
	h.Stranger, h.LastSponsor = cred.Stranger(), cred.Sponsor()
	// Another organisation could claim any domain.
	if _, foreign := cred.Voucher(); !foreign {
		h.Domain = cred.Domain()
	}
	if !h.Extended {
		h.RenewUntil = steps[0].RenewUntil
	}
	for i, s := range steps {
		if i == 1 {
			h.Issuer = identity.IDOf(s.Key)
		}
		if i > 0 {
			h.Under = append(h.Under, identity.IDOf(s.Key).String())
		}
		if s.Invite != "" {
			h.Under = append(h.Under, inviteEntry(s.Invite))
		}
	}
}

// describes reports whether describe would learn nothing from cred.
func (h *holder) describes(cred *identity.Credential) bool {
	return h.hasTerms(cred) &&
		(cred.Expires().Before(h.Expires) || cred.Expires().Equal(h.Expires) && h.LastSponsor != "" && (!h.Stranger || cred.Stranger()))
}

// shown returns what an admin is told of a holder.
func (a *Authority) shown(now time.Time, h *holder) admin.Holder {
	shown := h.Holder
	shown.State = a.state(now, h)
	shown.LastSeen, shown.Connected = a.seen.last(now, h)
	shown.Sponsor = h.LastSponsor
	// A stored holder may have no sponsor until it next connects.
	if h.LastSponsor == "" {
		shown.Stranger = h.Share != "" || h.Invite != "" && h.InviteUses != 1
	}
	return shown
}

func inviteEntry(id string) string { return "invite:" + id }

// A register holds the holders. What a handshake adds is saved a little later, since
// losing it harms nobody; what a caller is told is done goes through Authority.save.
type register struct {
	wake chan struct{}

	mu        sync.Mutex
	holders   map[identity.ID]*holder
	unsaved   map[identity.ID]struct{}
	sponsored map[string]int
}

func newRegister() *register {
	return &register{wake: make(chan struct{}, 1), holders: map[identity.ID]*holder{}, unsaved: map[identity.ID]struct{}{}, sponsored: map[string]int{}}
}

// get returns a copy, which is zero if id is unknown.
func (r *register) get(id identity.ID) holder {
	r.mu.Lock()
	defer r.mu.Unlock()
	if h := r.holders[id]; h != nil {
		return *h
	}
	return holder{}
}

func (r *register) has(id identity.ID) bool { return r.get(id).ID == id }

func (r *register) size() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.holders)
}

func (r *register) all() []holder { return r.where(func(*holder) bool { return true }) }

// where returns copies of the holders that match, which runs under the lock.
func (r *register) where(match func(*holder) bool) (found []holder) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range r.holders {
		if match(h) {
			found = append(found, *h)
		}
	}
	return found
}

func (r *register) forget(id identity.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if h := r.holders[id]; h != nil {
		r.sponsored[h.Share]--
	}
	delete(r.holders, id)
}

// take puts in a holder as the store has it, and reports whether it has only now enrolled.
// It keeps what has been noted here and may not be saved yet.
func (r *register) take(h *holder) (enrolled bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.holders[h.ID]
	if old == nil {
		old = new(holder)
	} else {
		r.sponsored[old.Share]--
	}
	h.Origin, h.InviteUses = cmp.Or(h.Origin, old.Origin), cmp.Or(h.InviteUses, old.InviteUses)
	if old.CleanSince.After(h.CleanSince) {
		h.CleanSince = old.CleanSince
	}
	r.holders[h.ID] = h
	r.sponsored[h.Share]++
	return h.First != "" && old.First == ""
}

// note changes a holder, to be saved soon. If it is new and there is no room, nothing
// is kept.
func (r *register) note(id identity.ID, sponsor string, change func(*holder)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.holders[id] == nil {
		if len(r.holders) >= maxHolders || sponsor != "" && r.sponsored[sponsor] >= maxSponsored {
			return
		}
		r.holders[id] = &holder{Share: sponsor}
		r.sponsored[sponsor]++
	}
	change(r.holders[id])
	r.unsaved[id] = struct{}{}
	async.Wake(r.wake)
}

// noteOrigin notes a credential that came from the home's own files.
func (r *register) noteOrigin(cred *identity.Credential) {
	if r.get(cred.ID()).Origin == "" {
		r.note(cred.ID(), "", func(h *holder) {
			h.describe(cred)
			h.Origin = cred.String()
		})
	}
}

// save changes a holder in the store, then in memory. It needs a.writing.
func (a *Authority) save(id identity.ID, change func(*holder)) *wire.Refusal {
	refusal := a.saveWithoutName(id, change)
	if refusal == nil {
		h := a.register.get(id)
		a.noteName(&h)
	}
	return refusal
}

// saveWithoutName leaves the book of names to the caller.
func (a *Authority) saveWithoutName(id identity.ID, change func(*holder)) *wire.Refusal {
	r := a.register
	h := r.get(id)
	change(&h)
	if h.Share == jobShare {
		return errJob
	}
	if refusal := a.db.Refusal(a.tables.holders.Put(id.String(), h)); refusal != nil {
		return refusal
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.holders[id] == nil {
		r.holders[id] = new(holder)
		r.sponsored[h.Share]++
	}
	change(r.holders[id])
	return nil
}

// Run writes what handshakes have noted, and the home's copy of what other
// relays have revoked, until ctx ends.
func (a *Authority) Run(ctx context.Context) {
	var keeping sync.WaitGroup
	defer keeping.Wait()
	keeping.Go(func() { a.keepSightings(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.register.wake:
			a.saveNoted()
		case <-a.homeStale:
			a.copyRevocationsToHome()
		}
	}
}

func (a *Authority) saveNoted() {
	r := a.register
	r.mu.Lock()
	ids := slices.Collect(maps.Keys(r.unsaved))
	r.unsaved = map[identity.ID]struct{}{}
	r.mu.Unlock()
	for len(ids) > 0 {
		saved := a.saveSome(ids[:min(len(ids), savesPerLock)])
		if saved == 0 {
			break
		}
		ids = ids[saved:]
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		r.unsaved[id] = struct{}{} // for the next attempt
	}
}

// saveSome returns how many holders it got through.
func (a *Authority) saveSome(ids []identity.ID) int {
	unlock, _ := a.lock()
	defer unlock()
	for i, id := range ids {
		h := a.register.get(id)
		if h.ID != id || h.Share == jobShare {
			continue
		}
		if a.db.Refusal(a.tables.holders.Put(id.String(), h)) != nil {
			return i
		}
		a.noteName(&h)
	}
	return len(ids)
}
