package link

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/relay/internal/overlay"
	"github.com/weir-relay/weir/relay/internal/topology"
)

const (
	// maxContacts bounds those of our own organisation's named relays, and likewise all others.
	maxContacts = overlay.MaxLinks
	contactsKey = "all"
	saveEvery   = time.Second
)

// contacts are the members with which this relay has had links, the latest first. It dials
// them when they are out of reach, as after its own restart.
type contacts struct {
	db      *records.DB
	table   records.Table[[]contact]
	unsaved chan struct{}

	mu   sync.Mutex
	list []contact
}

type contact struct {
	ID      identity.ID `json:"id"`
	Address string      `json:"address"` // as it has signed it
	Sponsor string      `json:"sponsor,omitempty"`
	Partner identity.ID `json:"partner,omitzero"` // its root, if that is another organisation's
}

// loadContacts nudges changed when another process has written some.
func loadContacts(db *records.DB, changed chan struct{}) *contacts {
	c := &contacts{db: db, table: records.NewTable[[]contact](db, "contacts."), unsaved: make(chan struct{}, 1)}
	take := c.table.Reader(func(_ string, list *[]contact) (bool, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.list = nil
		if list != nil {
			c.list = *list
		}
		async.Wake(changed)
		return false, nil
	})
	db.LoadOrSkip("the relays with which this one had links are forgotten", take)
	db.Follow(nil, take)
	return c
}

func (c *contacts) empty() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.list) == 0
}

// relays leaves out those under a root that is no longer trusted.
func (c *contacts) relays(roots identity.Roots) (relays []*overlay.Relay) {
	trusted := roots.Types()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, k := range c.list {
		foreign := k.Partner != identity.ID{}
		if _, still := trusted[k.Partner]; still || !foreign {
			relays = append(relays, &overlay.Relay{ID: k.ID, Sponsor: k.Sponsor, Foreign: foreign, Member: topology.Member{Address: k.Address}})
		}
	}
	return relays
}

// update takes the present neighbours, and the relays to forget.
func (c *contacts) update(neighbours []contact, barred []identity.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	isBarred := func(k contact) bool { return slices.Contains(barred, k.ID) }
	isNew := func(k contact) bool { return !slices.Contains(c.list, k) }
	if !slices.ContainsFunc(neighbours, isNew) && !slices.ContainsFunc(c.list, isBarred) {
		return
	}
	var list []contact
	counts, seen := map[bool]int{}, map[identity.ID]bool{}
	for _, k := range slices.Concat(neighbours, c.list) {
		if named := k.Sponsor == ""; !seen[k.ID] && !isBarred(k) && counts[named] < maxContacts {
			list, seen[k.ID] = append(list, k), true
			counts[named]++
		}
	}
	if !slices.Equal(list, c.list) {
		c.list = list
		async.Wake(c.unsaved)
	}
}

// keepSaved writes the list after each change, the last of them once ctx has ended.
func (c *contacts) keepSaved(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-c.unsaved:
			c.save()
			async.Sleep(ctx, saveEvery)
		}
	}
	if len(c.unsaved) > 0 {
		c.save()
	}
}

func (c *contacts) save() {
	c.mu.Lock()
	list := c.list
	c.mu.Unlock()
	if err := c.table.Put(contactsKey, list); err != nil {
		c.db.LogFailure(err)
		async.Wake(c.unsaved)
	}
}
