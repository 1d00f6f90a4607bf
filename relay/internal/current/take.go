package current

import (
	"cmp"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/journal"
)

const (
	// remoteSlack is how far past its own limit a relay takes other relays' values.
	remoteSlack = 2
	// maxUntrusted bounds the credentials that are remembered in case their root comes to be trusted.
	maxUntrusted = 64
)

// Take adds the next batch of a log. An entry's packet must have been verified, or be empty.
func (t *Table) Take(from Source, b *journal.Batch) {
	defer t.advanced.Notify()
	now, creds := time.Now(), map[string]*identity.Credential{}
	for _, e := range b.Entries {
		if _, known := creds[e.Chain]; !known && e.Chain != "" {
			creds[e.Chain] = t.setup.Authority.Verify(e.Chain)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.HasEnded() {
		return
	}
	source := t.sourceOf(from)
	if b.Previous > source.at {
		t.skips++
	}
	for i := range b.Entries {
		e := &b.Entries[i]
		if cred := creds[e.Chain]; cred != nil {
			t.takeEntry(now, &packet{source: source, stored: b.Stamp, order: cmp.Or(e.Copied, e.HeldAt, b.StampOf(i)), signer: t.signerOf(cred)}, e)
		} else if e.Chain != "" && len(t.untrusted) < maxUntrusted {
			t.untrusted[e.Chain] = true
		}
	}
	source.at = max(source.at, b.Stamp)
	t.shrink()
}

// takeEntry takes a packet that has its place and its signer.
func (t *Table) takeEntry(now time.Time, p *packet, e *journal.Entry) {
	if !p.read(e, &t.parsed) || !event.Includes(t.Type, p.typ) {
		return
	}
	if !p.source.local() { // or another relay could keep its publishers' values before all later ones
		p.order = min(p.order, min(p.signed, now.UnixNano())+int64(pla.TransitTolerance))
	}
	if x := t.indexOf(p.typ); x != nil && x.takes(&t.parsed.Header) {
		p.index = x
	}
	var owed usage
	for place := len(p.leaves) - 1; place >= 0 && p.index != nil; place-- { // the last of a key wins, so the others change nothing
		if it, ok := t.itemOf(p, place); ok {
			t.takeItem(it, &owed)
		}
	}
	t.pay(p.signer, owed)
	if p.liveSize < p.size {
		t.noteReplaced(p)
	}
}

// takeItem adds to what the item's signer owes.
func (t *Table) takeItem(next item, owed *usage) {
	p, x := next.packet, next.packet.index
	if p.source.local() {
		t.settle(next, owed)
	}
	old, replaces := x.items.Get(next)
	if replaces && next.compare(old) < 0 {
		return
	}
	// A held value matters only while it is later than the publisher's other one.
	var twin item
	if p.mark.Held() || x.held > 0 {
		twin, _ = x.items.Get(item{key: next.key, slot: next.slot ^ 1})
	}
	if p.mark.Held() && twin.packet != nil && next.compare(twin) <= 0 || !p.source.local() && !t.hasRoom(next, old, *owed) {
		return
	}
	if replaces {
		next.key = old.key
	} else {
		next.key = strings.Clone(next.key)
	}
	x.items.Set(next)
	*owed = owed.plus(t.count(next, 1))
	if replaces {
		t.release(old, p.signer, owed)
	}
	if !p.mark.Held() && twin.packet != nil && next.compare(twin) >= 0 {
		x.items.Delete(twin)
		t.release(twin, p.signer, owed)
	}
}

// hasRoom judges another relay's item. If it is left out, readers are told from then on.
func (t *Table) hasRoom(next, old item, owed usage) bool {
	more := next.usage().beyond(old.usage())
	if more == (usage{}) || old.packet != nil && more == (usage{deleted: 1}) {
		return true
	}
	fits := t.overdraft(next.packet.signer, owed.plus(more), func(c quota.Charge) int {
		if c.Quota == ofRelay {
			return c.Limit * remoteSlack
		}
		return c.Limit * (1 + len(t.relays)) // each of them may have admitted a whole quota before it learned of the others'
	}) == nil
	t.overflow = t.overflow || !fits
	return fits
}

// release accounts for an item that has left its index. owed is what payer has yet to pay.
func (t *Table) release(it item, payer *signer, owed *usage) {
	t.refund(it.packet.signer, t.count(it, -1), payer, owed)
	t.noteReplaced(it.packet)
}

// refund spares the ledger a visit for each event, if the same signer is about to pay.
func (t *Table) refund(to *signer, negative usage, payer *signer, owed *usage) {
	if to.Hash() == payer.Hash() {
		*owed = owed.plus(negative)
	} else {
		t.pay(to, negative)
	}
}

func (t *Table) noteReplaced(p *packet) {
	p.source.replaced = max(p.source.replaced, p.stored)
	if n := len(t.shrinking); p.liveSize > 0 && p.sparse() && (n == 0 || t.shrinking[n-1] != p) {
		t.shrinking = append(t.shrinking, p)
	}
}

// shrink cuts the packets that have become sparse down to their items, so that replaced events take no memory.
func (t *Table) shrink() {
	for _, p := range t.shrinking {
		items := t.itemsOf(p)
		if len(items) == 0 {
			continue
		}
		e := p.entry(placesOf(items))
		cut := &packet{signer: p.signer, index: p.index, source: p.source, stored: p.stored, order: p.order}
		if !cut.read(&e, &t.parsed) {
			continue
		}
		cut.copied, p.cutTo = p.copied, cut
		for place, old := range items {
			next := item{old.key, old.slot, cut, uint16(place)}
			p.index.items.Set(next)
			t.count(next, 1)
			t.count(old, -1)
		}
	}
	t.shrinking = nil
}
