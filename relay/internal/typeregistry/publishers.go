package typeregistry

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
)

const (
	// publishedFor is how long a name counts as published after it was last used.
	publishedFor = 30 * 24 * time.Hour
	// noteEvery keeps a busy publisher from writing to the store more often.
	noteEvery = 24 * time.Hour
	// Past these bounds a new name is not noted, though the known names above it are.
	maxPublished        = 1 << 16
	maxPublishedByPayer = 1 << 11
)

// A usage says who has published a name, or one below it. Two parties are enough to tell
// any claimant that there is another. It is immutable once it is in the table.
type usage struct {
	Name    string    `json:"name"`
	Payer   string    `json:"payer"` // the sponsor that brought the name
	Parties [2]party  `json:"parties"`
	More    time.Time `json:"more,omitzero"` // when a further party last did
}

type party struct {
	Key   string      `json:"key"`
	Root  identity.ID `json:"root"`
	First time.Time   `json:"first"`
	Last  time.Time   `json:"last"`
}

// partyKey stays the same when a named party replaces its key. Strangers share their sponsor.
func partyKey(cred *identity.Credential) string {
	if cred.Stranger() {
		return cred.Signer().ID
	}
	return cred.Sponsor()
}

func recent(now, last time.Time) bool { return now.Sub(last) < publishedFor }

// with returns the usage once p is noted, and whether that is news.
func (u usage) with(p party) (_ usage, changed bool) {
	for i, known := range u.Parties {
		if known.Key == p.Key && recent(p.Last, known.Last) {
			u.Parties[i].Last = p.Last
			return u, p.Last.Sub(known.Last) >= noteEvery
		}
	}
	for i, known := range u.Parties {
		if !recent(p.Last, known.Last) {
			u.Parties[i] = p
			return u, true
		}
	}
	changed, u.More = p.Last.Sub(u.More) >= noteEvery, p.Last
	return u, changed
}

// publishers remembers who publishes each name. It is safe for concurrent use.
type publishers struct {
	stored records.Table[usage]
	due    chan struct{}

	// These are read without the lock, for each packet.
	usages sync.Map // from a name to its *usage
	paid   sync.Map // from a payer to the number of its names
	size   atomic.Int64

	mu      sync.Mutex // is held to change them
	unsaved map[string]bool
}

func (ps *publishers) get(name string) *usage {
	found, _ := ps.usages.Load(name)
	u, _ := found.(*usage)
	return u
}

func (ps *publishers) paidBy(payer string) int {
	found, _ := ps.paid.Load(payer)
	n, _ := found.(int)
	return n
}

// NotePublisher notes that a party has advertised or published a type. It takes a lock only for news.
func (reg *Registry) NotePublisher(now time.Time, by *identity.Credential, eventType string) {
	ps, p := &reg.publishers, party{partyKey(by), by.FirstRoot(), now, now}
	if _, news := ps.next(eventType, by.Sponsor(), p); !news && ps.get(eventType) != nil {
		return
	}
	for name := range event.Lineage(eventType) {
		if _, news := ps.next(name, by.Sponsor(), p); news {
			ps.note(name, by.Sponsor(), p)
		}
	}
}

// next returns a name's usage once p is noted, and whether to keep that.
func (ps *publishers) next(name, payer string, p party) (_ usage, news bool) {
	if u := ps.get(name); u != nil {
		return u.with(p)
	}
	return usage{Payer: payer, Parties: [2]party{p}}, ps.size.Load() < maxPublished && ps.paidBy(payer) < maxPublishedByPayer
}

func (ps *publishers) note(name, payer string, p party) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if u, news := ps.next(name, payer, p); news {
		u.Name = strings.Clone(name) // it may be part of a frame
		ps.put(&u)
		ps.saveSoon(u.Name)
	}
}

// put needs ps.mu.
func (ps *publishers) put(u *usage) {
	if old, had := ps.usages.Swap(u.Name, u); had {
		ps.charge(old.(*usage).Payer, -1)
	}
	ps.charge(u.Payer, 1)
}

// charge needs ps.mu.
func (ps *publishers) charge(payer string, names int) {
	ps.size.Add(int64(names))
	if n := ps.paidBy(payer) + names; n > 0 {
		ps.paid.Store(payer, n)
	} else {
		ps.paid.Delete(payer)
	}
}

// saveSoon needs ps.mu.
func (ps *publishers) saveSoon(name string) {
	ps.unsaved[name] = true
	async.Wake(ps.due)
}

// others reports whether anyone but a party publishes a name, or one below it.
func (ps *publishers) others(now time.Time, name string, than *identity.Credential) bool {
	u := ps.get(name)
	return u != nil && (recent(now, u.More) || u.has(now, func(p party) bool { return p.Key != partyKey(than) }))
}

func (u *usage) has(now time.Time, match func(party) bool) bool {
	return slices.ContainsFunc(u.Parties[:], func(p party) bool { return recent(now, p.Last) && match(p) })
}

// read takes in a stored usage, and keeps what this process knows besides.
func (ps *publishers) read(_ string, stored *usage) (changed bool, _ error) {
	if stored == nil {
		return false, nil // each process prunes for itself
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if own := ps.get(stored.Name); own != nil {
		for _, p := range own.Parties {
			if merged, news := stored.with(p); news {
				*stored = merged
				ps.saveSoon(stored.Name)
			}
		}
	}
	ps.put(stored)
	return false, nil
}

// run stores what is noted, and forgets the names that nobody publishes any more, until ctx ends.
func (ps *publishers) run(ctx context.Context, db *records.DB) {
	var prune, retry <-chan time.Time
	for {
		if prune == nil && ps.size.Load() > 0 {
			prune = time.After(noteEvery)
		}
		select {
		case <-ctx.Done():
			return
		case <-ps.due:
		case <-retry:
		case <-prune:
			prune = nil
			ps.prune(time.Now())
		}
		if err := ps.save(ctx); err != nil {
			db.LogFailure(err)
			retry = time.After(retryAfter)
		}
	}
}

func (ps *publishers) prune(now time.Time) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, found := range ps.usages.Range {
		if u := found.(*usage); !recent(now, u.More) && !u.has(now, func(party) bool { return true }) {
			ps.usages.Delete(u.Name)
			ps.charge(u.Payer, -1)
			ps.saveSoon(u.Name)
		}
	}
}

func (ps *publishers) save(ctx context.Context) (err error) {
	ps.mu.Lock()
	names := ps.unsaved
	ps.unsaved = map[string]bool{}
	ps.mu.Unlock()
	for name := range names {
		if u := ps.get(name); u != nil {
			err = ps.stored.Put(keyOf(name), *u)
		} else {
			err = ps.stored.Delete(keyOf(name))
		}
		if err != nil || ctx.Err() != nil {
			break
		}
		delete(names, name)
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	maps.Copy(ps.unsaved, names)
	return err
}
