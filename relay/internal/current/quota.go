package current

import (
	"cmp"
	"hash/maphash"
	"math"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// A value counts as one key for each started unitSize bytes.
	unitSize = 512
	// logShare is how much larger a log is than the values that it may have, so that it has room for changes.
	logShare = 3
	// minDeleted is the fewest deletions that an identity may have remembered.
	minDeleted = 1000
)

// The quotas, as a refusal names them.
const (
	ofIdentity        = "current.identity_keys"
	ofStranger        = "current.stranger_keys"
	ofSponsor         = "current.sponsor_keys"
	ofStrangerSponsor = "current.stranger_sponsor_keys"
	ofRelay           = "current.max_keys"
	ofLog             = "the room for this type in the store"
	ofDeletions       = "deletions"
)

// slotSeed keeps any publisher from finding a key that has another's slot.
var slotSeed = maphash.MakeSeed()

// A signer is a credential, with whom it stands for.
type signer struct {
	*identity.Credential
	holder   identity.ID
	slot     uint64 // is even
	stranger bool
	packets  int // in its table

	// grantedKeys are those within its grant for the type that it last deleted from: some range of each union.
	grantedKeys [][]keyRange
	grantedType string
}

func newSigner(cred *identity.Credential) *signer {
	s := &signer{Credential: cred, holder: cred.Holder()}
	s.slot = maphash.Comparable(slotSeed, s.holder) &^ 1
	// Our own parties' values outlast the root that they were signed under.
	_, vouched := cred.Voucher()
	formerRoot := vouched && cred.OfOwnOrganisation()
	s.stranger = cred.Stranger() && !formerRoot
	return s
}

// A usage is some keys: with values, deleted, and with values in this relay's log.
type usage struct{ values, deleted, stored int }

func usageOf(e event.Event, deletes, local bool) usage {
	switch units := (len(e.Bytes()) + unitSize - 1) / unitSize; {
	case deletes:
		return usage{deleted: units}
	case local:
		return usage{values: units, stored: units}
	default:
		return usage{values: units}
	}
}

// usage is zero for the zero item.
func (a item) usage() usage {
	if a.packet == nil {
		return usage{}
	}
	return usageOf(a.event(), a.packet.deletes, a.packet.source.local())
}

func (u usage) plus(v usage) usage {
	return usage{u.values + v.values, u.deleted + v.deleted, u.stored + v.stored}
}

func (u usage) times(n int) usage { return usage{u.values * n, u.deleted * n, u.stored * n} }

// beyond returns what u takes that v does not.
func (u usage) beyond(v usage) usage {
	return usage{max(0, u.values-v.values), max(0, u.deleted-v.deleted), max(0, u.stored-v.stored)}
}

// A ledger counts the keys of all types.
type ledger struct {
	mu   sync.Mutex
	used *quota.Ledger
}

// maxCharges is how many accounts pay for a stranger's key.
const maxCharges = 11

// charges appends what some keys take.
func (t *Table) charges(dst []quota.Charge, s *signer, u usage) []quota.Charge {
	add := func(name string, id identity.ID, group string, amount, limit int) {
		if amount != 0 {
			dst = append(dst, quota.Charge{Account: quota.Account{Quota: name, ID: id, Group: group}, Amount: amount, Limit: limit})
		}
	}
	var all identity.ID
	limits, room := &t.setup.Policy.Load().Current, int(cmp.Or(t.logSize, math.MaxInt64)/logShare/unitSize)
	own, shared, ownKeys, sharedKeys := ofIdentity, ofSponsor, limits.IdentityKeys, limits.SponsorKeys
	if s.stranger {
		own, shared, ownKeys, sharedKeys = ofStranger, ofStrangerSponsor, limits.StrangerKeys, limits.StrangerSponsorKeys
	}
	add(own, s.holder, "", u.values, ownKeys)
	add(shared, all, s.Sponsor(), u.values, sharedKeys)
	add(ofLog, t.id, s.Sponsor(), u.stored, room/2)
	add(ofLog, t.id, "", u.stored, room)
	if s.stranger {
		add(ofLog, t.id, "strangers", u.stored, room/4)
		add(ofRelay, all, "strangers", u.values, (limits.MaxKeys+3)/4)
	}
	add(ofRelay, all, s.Sponsor(), u.values, (limits.MaxKeys+1)/2)
	add(ofRelay, all, "", u.values, limits.MaxKeys)
	add(ofDeletions, s.holder, "", u.deleted, max(minDeleted, ownKeys/2))
	add(ofDeletions, all, s.Sponsor(), u.deleted, max(10*minDeleted, sharedKeys/2))
	add(ofDeletions, t.id, s.Sponsor(), u.deleted, room/4)
	return dst
}

// pay takes any usage, also past the limits or below zero.
func (t *Table) pay(s *signer, u usage) {
	if u == (usage{}) {
		return
	}
	var room [maxCharges]quota.Charge
	all, l := t.charges(room[:0], s, u.times(-1)), t.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	l.used.Refund(all) // which also forgets the accounts that come to zero
}

// overdraft returns the quota that has no room for a usage, or nil. limit may change each quota's limit.
func (t *Table) overdraft(s *signer, u usage, limit func(quota.Charge) int) *quota.Charge {
	var room [maxCharges]quota.Charge
	all, l := t.charges(room[:0], s, u), t.ledger
	for i := 0; i < len(all) && limit != nil; i++ {
		all[i].Limit = limit(all[i])
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.used.Overdraft(time.Time{}, all, nil)
}

// Keys returns how much of current.max_keys is used.
func (ts *Tables) Keys() int {
	ts.ledger.mu.Lock()
	defer ts.ledger.mu.Unlock()
	return ts.ledger.used.Used(quota.Account{Quota: ofRelay})
}

func refuseKey(full *quota.Charge) *wire.Refusal {
	if full.Quota == ofDeletions {
		return wire.Defer(wire.Rate, time.Minute, "the relay remembers %d deleted keys of this publisher or its sponsor, and takes new keys once it has forgotten some; "+
			"use key_ttl for keys that come and go", full.Limit)
	}
	return wire.Refuse(wire.TooLarge, "the quota of %d keys is used up, where each started %d bytes of a value count as one; "+
		"delete some with `weir pub --delete`, or ask the operator to raise %s", full.Limit, unitSize, full.Quota)
}
