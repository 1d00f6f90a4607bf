package link

import (
	"maps"
	"sync"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/records"
)

// answerers are the relays that last answered at the operator's addresses. They are stored, so
// that after a restart a peer that is down is still known as one relay, by address and by name.
type answerers struct {
	db    *records.DB
	table records.Table[map[string]answerer]

	saving    sync.Mutex
	mu        sync.Mutex
	byAddress map[string]answerer // replaced, and never changed
}

type answerer struct {
	ID   identity.ID `json:"id"`
	Name string      `json:"name"`
}

func loadAnswerers(db *records.DB) *answerers {
	a := &answerers{db: db, table: records.NewTable[map[string]answerer](db, "answerers.")}
	take := a.table.Reader(func(_ string, stored *map[string]answerer) (bool, error) {
		if stored != nil {
			a.set(*stored)
		}
		return false, nil
	})
	db.LoadOrSkip("the names of the peers are unknown until they answer", take)
	db.Follow(nil, take)
	return a
}

func (a *answerers) all() map[string]answerer {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.byAddress
}

func (a *answerers) set(byAddress map[string]answerer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.byAddress = byAddress
}

// update takes what the dialers have found, and forgets the addresses that none of them has.
func (a *answerers) update(dialers []*dialer) {
	a.saving.Lock()
	defer a.saving.Unlock()
	before, now := a.all(), map[string]answerer{}
	for _, d := range dialers {
		if found, ok := d.answerer(before); ok {
			now[d.address] = found
		}
	}
	if !maps.Equal(before, now) {
		a.set(now)
		a.db.LogFailure(a.table.Put("all", now))
	}
}

// answerer returns the relay that has last answered a dialer, or else the one that is stored for its address.
func (d *dialer) answerer(stored map[string]answerer) (answerer, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.relay != nil {
		return answerer{d.relay.ID(), d.relay.Name()}, true
	}
	found, ok := stored[d.address]
	return found, ok
}
