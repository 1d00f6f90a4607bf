package current

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

const (
	// A value counts as one key for each started unitSize bytes.
	unitSize = 512
	// logShare is how much larger a log is than the values that it may have, so that it has room for changes.
	logShare = 3
	// minDeleted is the fewest deletions that a sponsor may have remembered.
	minDeleted = 10_000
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

func unitsOf(e event.Event) int { return (len(e.Bytes()) + unitSize - 1) / unitSize }

// A usage is some keys: with values, and deleted.
type usage struct{ values, deleted int }

func usageOf(e event.Event, deletes bool) usage {
	if deletes {
		return usage{deleted: unitsOf(e)}
	}
	return usage{values: unitsOf(e)}
}

func (u usage) plus(v usage) usage { return usage{u.values + v.values, u.deleted + v.deleted} }
func (u usage) times(n int) usage  { return usage{u.values * n, u.deleted * n} }

// A ledger counts the keys of all types.
type ledger struct {
	mu   sync.Mutex
	used *quota.Ledger
}

// charges appends what some keys take. room is that of the type's log, in keys.
func charges(dst []quota.Charge, limits *policies.Current, s *signer, in *Table, room int, u usage) []quota.Charge {
	add := func(name string, id identity.ID, group string, amount, limit int) {
		dst = append(dst, quota.Charge{Account: quota.Account{Quota: name, ID: id, Group: group}, Amount: amount, Limit: limit})
	}
	var all identity.ID
	own, shared, ownKeys, sharedKeys := ofIdentity, ofSponsor, limits.IdentityKeys, limits.SponsorKeys
	if s.stranger {
		own, shared, ownKeys, sharedKeys = ofStranger, ofStrangerSponsor, limits.StrangerKeys, limits.StrangerSponsorKeys
	}
	add(own, s.holder, "", u.values, ownKeys)
	add(shared, all, s.Sponsor(), u.values, sharedKeys)
	add(ofLog, in.id, s.Sponsor(), u.values, room/2)
	add(ofLog, in.id, "", u.values, room)
	if s.stranger {
		add(ofLog, in.id, "strangers", u.values, room/4)
		add(ofRelay, all, "strangers", u.values, (limits.MaxKeys+3)/4)
	}
	add(ofRelay, all, s.Sponsor(), u.values, (limits.MaxKeys+1)/2)
	add(ofRelay, all, "", u.values, limits.MaxKeys)
	add(ofDeletions, all, s.Sponsor(), u.deleted, deletionLimit(limits, s))
	return dst
}

func deletionLimit(limits *policies.Current, s *signer) int {
	if s.stranger {
		return max(minDeleted, limits.StrangerSponsorKeys/2)
	}
	return max(minDeleted, limits.SponsorKeys/2)
}

// pay takes any usage, also past the limits or below zero.
func (t *Table) pay(s *signer, u usage) {
	if u == (usage{}) {
		return
	}
	var room [9]quota.Charge
	all, l := charges(room[:0], new(policies.Current), s, t, 0, u.times(-1)), t.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	l.used.Refund(all) // which also forgets the accounts that come to zero
}

// overdraft returns the quota that has no room for a usage, with every limit times slack, or nil.
func (t *Table) overdraft(s *signer, u usage, logSize int64, slack int) *quota.Charge {
	var room [9]quota.Charge
	all, l := charges(room[:0], &t.setup.Policy.Load().Current, s, t, int(logSize/logShare/unitSize), u), t.ledger
	for i := range all {
		all[i].Limit *= slack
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
		return wire.Defer(wire.Rate, time.Minute, "the relay remembers %d deleted keys of this publisher's sponsor, and takes new keys once it has forgotten some; "+
			"use key_ttl for keys that come and go", full.Limit)
	}
	return wire.Refuse(wire.TooLarge, "the quota of %d keys is used up, where each started %d bytes of a value count as one; "+
		"delete some with `weir pub --delete`, or ask the operator to raise %s", full.Limit, unitSize, full.Quota)
}
