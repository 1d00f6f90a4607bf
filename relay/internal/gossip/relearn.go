package gossip

import (
	"hash/crc32"
	"maps"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
)

// A store can go back in time, by a restore or a loss, while neighbours hold the relay's later notices. So
// a notice of trust or listings jumps to the clock's number only when it says something new, and cannot
// outrank one that the relay has forgotten by merely repeating the backup. The relay also notes when it last changed
// each entry. When a notice of its own comes back, it takes over the entries in which that one is later.

// maxEntries is how many a subject remembers before it forgets those that were removed.
const maxEntries = 2048

// entries are what a notice says, by key: trusted roots or listings.
type entries map[string]entry

type entry struct {
	Digest uint32    `json:"digest,omitzero"` // 0 once it has been removed
	Until  time.Time `json:"until,omitzero"`
	Seq    uint64    `json:"seq"` // of the notice that last changed it
}

func entryOf[Value any](value Value, until time.Time) entry {
	return entry{Digest: crc32.ChecksumIEEE(encode(value)) | 1, Until: until}
}

func (e entry) ended(now time.Time) bool { return !e.Until.IsZero() && !now.Before(e.Until) }

// noteEntries takes what the next notice says, and reports whether that is a change, which gets the number next.
func (n *sentNotice) noteEntries(now time.Time, said entries, next uint64) (changed bool) {
	if n.Entries == nil {
		n.Entries = entries{}
		// A record without entries says nothing of earlier notices, which must then teach nothing.
		if n.Seq > 0 {
			maps.Copy(n.Entries, said)
			n.Floor = n.Seq
		}
	}
	for key, e := range said {
		if e.Digest != n.Entries[key].Digest {
			e.Seq, changed = next, true
			n.Entries[key] = e
		}
	}
	for key, old := range n.Entries {
		switch _, stays := said[key]; {
		case stays || old.Digest == 0:
		case old.ended(now): // which nobody has decided
			n.Entries[key] = entry{Seq: old.Seq}
		default:
			n.Entries[key], changed = entry{Seq: next}, true
		}
	}
	n.forgetRemoved(now)
	return changed
}

// forgetRemoved drops the removals that no notice in force could undo, or all if they are too many.
func (n *sentNotice) forgetRemoved(now time.Time) {
	full := len(n.Entries) > maxEntries
	for key, e := range n.Entries {
		if e.Digest == 0 && (full || now.Sub(time.Unix(0, int64(e.Seq))) > maxLife) {
			n.Floor = max(n.Floor, e.Seq)
			delete(n.Entries, key)
		}
	}
}

// A lesson is the keys in which a notice of the relay's own is later than its store.
type lesson struct{ set, removed []string }

// relearn takes a notice of the relay's own that a neighbour has brought, and has it replaced. If the
// notice is partial, it may leave out what has not been removed. apply changes what the relay has decided.
func (g *Gossip) relearn(now time.Time, own *wire.Notice, heard entries, partial bool, apply func(lesson) error) {
	g.deciding.Lock()
	defer g.deciding.Unlock()
	if !g.announced {
		g.announceDue(now, true) // so that the entries are known
	}
	name := sentName(own.Kind, own.Stream)
	g.mu.Lock()
	n := g.sent[name]
	if n == nil {
		n = &sentNotice{Kind: own.Kind, Subject: own.Stream}
		g.sent[name] = n
	}
	later := n.later(now, own.First, heard, partial)
	g.mu.Unlock()
	if err := apply(later); err != nil {
		g.setup.Records.LogFailure(err)
		return
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	if own.First < n.Seq && len(later.set)+len(later.removed) == 0 {
		return
	}
	n.Seq, n.Floor, n.due = max(n.Seq, own.First), max(n.Floor, own.First), time.Time{}
	if own.Expiry.After(n.Expiry) {
		n.Expiry = own.Expiry
	}
	if n.Entries == nil {
		n.Entries = entries{}
	}
	for _, key := range append(later.set, later.removed...) {
		e := heard[key]
		e.Seq = n.Seq + 1
		n.Entries[key] = e
	}
	async.Wake(g.recovered)
}

func (n *sentNotice) later(now time.Time, seq uint64, heard entries, partial bool) (l lesson) {
	if seq <= n.Floor {
		return l
	}
	for key, e := range heard {
		if old := n.Entries[key]; old.Seq < seq && old.Digest != e.Digest && !e.ended(now) {
			l.set = append(l.set, key)
		}
	}
	for key, old := range n.Entries {
		if _, stays := heard[key]; !stays && !partial && old.Seq < seq && old.Digest != 0 {
			l.removed = append(l.removed, key)
		}
	}
	return l
}

// parseAll takes the keys of entries, which the relay has written itself.
func parseAll[Key any](texts []string, parse func(string) (Key, error)) (keys []Key) {
	for _, text := range texts {
		if key, err := parse(text); err == nil {
			keys = append(keys, key)
		}
	}
	return keys
}
