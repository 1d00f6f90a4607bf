package current

import (
	"crypto/sha256"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/policies"
)

// A Table has the current values of a keyed type and of those below it, out of every log that it
// is given. It is safe for concurrent use.
type Table struct {
	// Type is the outermost of its types, or [event.AnyType] in the table of retained messages.
	Type string

	setup    *Setup
	ledger   *ledger
	id       identity.ID
	rules    policies.Retentions // by event type
	indexes  map[string]*index   // by the Type of their rule
	loaded   chan struct{}       // closes once it has read this relay's logs
	advanced async.Broadcast
	ended    chan struct{} // closes once another table has its place
	ownBans  ownBans
	local    atomic.Bool

	mu        sync.Mutex
	packets   map[*packet]struct{}
	signers   map[[32]byte]*signer
	sources   map[Source]*sourceState
	untrusted map[string]bool
	pending   reservations
	lostAt    int64                                // the stamp of the last hole in one of this relay's logs
	overflow  bool                                 // another relay's values were left out for want of room
	sweepAt   int64                                // no packet ends before then, unless it is revoked
	logSize   int64                                // of this relay's log, when it last took a value; or 0
	relays    map[identity.ID]bool                 // those of its sources
	shared    bool                                 // another relay has asked for its values
	skips     int                                  // how often a log's start was removed before it was read
	bannedAt  map[identity.ID]map[identity.ID]bool // by relay; each set is immutable
	parsed    pla.Packet
	key       []byte // see [Table.itemOf]
	shrinking []*packet
}

// An index has the values of the types that share one rule.
type index struct {
	paths []string
	typed bool // each key starts with its event's type
	ttl   time.Duration
	items *btree.BTreeG[item]
	held  int // of those
}

type sourceState struct {
	Source
	at int64 // the stamp of the last batch that was taken
	// replaced is the stamp of the last batch that is known to have an event which is not current.
	replaced int64
}

func newTable(eventType string, rules policies.Retentions, setup *Setup, l *ledger) *Table {
	t := &Table{
		Type: eventType, setup: setup, ledger: l, id: sha256.Sum256([]byte(eventType)), rules: rules, indexes: map[string]*index{},
		loaded: make(chan struct{}), ended: make(chan struct{}), pending: newReservations(), bannedAt: map[identity.ID]map[identity.ID]bool{}, relays: map[identity.ID]bool{},
		packets: map[*packet]struct{}{}, signers: map[[32]byte]*signer{}, sources: map[Source]*sourceState{}, untrusted: map[string]bool{},
	}
	for _, rule := range rules {
		if rule.Key != "" {
			t.indexes[rule.Type] = &index{
				paths: rule.KeyPaths(), typed: rule.Type == policies.RetainedLog, ttl: rule.TTL(), items: btree.NewBTreeGOptions(item.less, btree.Options{NoLocks: true}),
			}
		}
	}
	return t
}

// Ended returns a channel that closes once the type's key is another, or has ended.
func (t *Table) Ended() <-chan struct{} { return t.ended }

// HasEnded reports whether that has happened.
func (t *Table) HasEnded() bool { return isClosed(t.ended) }

// Local reports whether values of the table have entered at this relay.
func (t *Table) Local() bool { return t.local.Load() }

// Advanced returns a channel that closes once the table has taken another batch.
func (t *Table) Advanced() <-chan struct{} { return t.advanced.Next() }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// indexOf returns nil for a type that has no key.
func (t *Table) indexOf(eventType string) *index {
	if t.Kind() == policies.OfRetained {
		return t.indexes[policies.RetainedLog]
	}
	return t.indexes[t.rules.For(eventType).Type]
}

// At returns the stamp up to which the table has taken a log.
func (t *Table) At(from Source) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.sources[from]; s != nil {
		return s.at
	}
	return 0
}

// Skips counts the times that a log was compacted ahead of the table. It then lacks values until it has read their copies.
func (t *Table) Skips() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.skips
}

// Share notes that another relay may keep the table's values, and so needs time to learn of deletions.
func (t *Table) Share() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.shared = true
}

func (t *Table) sourceOf(from Source) *sourceState {
	if t.sources[from] == nil {
		t.sources[from], t.relays[from.Relay] = &sourceState{Source: from}, true
	}
	return t.sources[from]
}

// signerOf returns the one that the table has for a credential, or a new one.
func (t *Table) signerOf(cred *identity.Credential) *signer {
	if s := t.signers[cred.Hash()]; s != nil {
		return s
	}
	return newSigner(cred)
}

// itemOf returns the item for a leaf, or false if that has no key. The item's key lasts until the next call.
func (t *Table) itemOf(p *packet, place int) (item, bool) {
	var noKey *wire.Refusal
	t.key, noKey = appendKey(p.index.appendType(t.key[:0], p.typ), p.index.paths, p.leaves[place].event)
	it := item{layout.AsString(t.key), p.signer.slot, p, uint16(place)}
	if p.mark.Held() {
		it.slot++
	}
	return it, noKey == nil
}

// itemsOf returns those of a packet that are in its index.
func (t *Table) itemsOf(p *packet) (items []item) {
	for place := 0; place < len(p.leaves) && p.liveSize > 0; place++ {
		if it, ok := t.itemOf(p, place); ok {
			if found, _ := p.index.items.Get(it); found.packet == p && found.place == it.place {
				items = append(items, found)
			}
		}
	}
	return items
}

func placesOf(items []item) []int {
	places := make([]int, len(items))
	for i, it := range items {
		places[i] = int(it.place)
	}
	return places
}

// count notes that an item has entered its index, or with -1 that it has left. It returns what that costs.
func (t *Table) count(it item, sign int) usage {
	p, had := it.packet, it.packet.liveSize > 0
	p.liveSize += int32(sign * len(it.event().Bytes()))
	if p.mark.Held() {
		p.index.held += sign
	}
	switch s := p.signer; {
	case !had:
		t.packets[p], t.signers[s.Hash()] = struct{}{}, s
		s.packets++
		t.sweepAt = min(t.sweepAt, p.nextLook())
	case p.liveSize == 0:
		delete(t.packets, p)
		s.packets--
		if s.packets == 0 {
			delete(t.signers, s.Hash())
		}
	}
	return it.usage().times(sign)
}

// end gives back all that the table's values have taken of the quotas.
func (t *Table) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.ended)
	t.expireReservations(time.Now().Add(reservationLife))
	for _, x := range t.indexes {
		x.items.Scan(func(it item) bool {
			t.pay(it.packet.signer, it.usage().times(-1))
			return true
		})
	}
}
