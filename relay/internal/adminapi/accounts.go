package adminapi

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// indexRest is how long an index serves for each unit of time that it took, so that a page
// left open on a large relay cannot take the processor from packets.
const indexRest = 30

// An index of up to smallIndex identities is not worth being out of date for.
const smallIndex = 1000

// An accountIndex is every identity, in the order of the page. Only the choice of rows comes from
// it; what they say is read afresh.
type accountIndex struct {
	mu      sync.Mutex
	entries []indexEntry
	ends    time.Time
}

type indexEntry struct {
	id        identity.ID
	words     string // its name, domain and id, in lower case
	standing  string
	flagged   bool
	connected bool
}

func (h *indexEntry) in(group string) bool {
	return group == "" || group == h.standing || group == "flagged" && h.flagged || group == "connected" && h.connected
}

// rank puts first what an operator is likeliest to look for.
func (h *indexEntry) rank() int {
	switch {
	case h.flagged:
		return 0
	case h.standing == admin.EffectListed:
		return 1
	case h.connected:
		return 2
	}
	return 3
}

func (rt *Router) findParties(caller admin.Caller, q admin.Search) ([]admin.Page[admin.Account], *wire.Refusal) {
	var page admin.Page[admin.Account]
	text := strings.ToLower(q.Text)
	// A whole id needs no index, and finds no party that has only named itself after it.
	if id, err := identity.ParseID(text); err == nil && q.In == "" && q.Offset == 0 {
		if h := rt.Authority.Party(caller.Now, id).Holder; h.Name != "" {
			page.Rows, page.Total = []admin.Account{rt.account(caller.Now, h)}, 1
		}
		return []admin.Page[admin.Account]{page}, nil
	}
	entries := rt.indexEntries()
	for i := range entries {
		if h := &entries[i]; h.in(q.In) && strings.Contains(h.words, text) {
			page.Total++
			if page.Total > q.Offset && len(page.Rows) < admin.PageSize {
				page.Rows = append(page.Rows, rt.account(caller.Now, rt.Authority.Party(caller.Now, h.id).Holder))
			}
		}
	}
	return []admin.Page[admin.Account]{page}, nil
}

func (rt *Router) account(now time.Time, h admin.Holder) admin.Account {
	standing, verdict := rt.Lists.Standing(now, &h)
	a := admin.Account{Holder: h, Usage: rt.Gate.Usage(now, h.ID), Standing: standing}
	if verdict != nil {
		a.Flagged = verdict.Rule
	}
	return a
}

func (rt *Router) indexEntries() []indexEntry {
	rt.index.mu.Lock()
	defer rt.index.mu.Unlock()
	began := time.Now()
	if began.Before(rt.index.ends) {
		return rt.index.entries
	}
	holders := rt.Authority.Holders(began)
	entries := make([]indexEntry, len(holders))
	for i, h := range holders {
		a := rt.account(began, h)
		entries[i] = indexEntry{h.ID, strings.ToLower(h.Name + "\n" + h.Domain + "\n" + h.ID.String()), a.Standing, a.Flagged != "", a.Connections > 0}
	}
	slices.SortFunc(entries, func(a, b indexEntry) int { return cmp.Or(a.rank()-b.rank(), strings.Compare(a.words, b.words)) })
	rt.index.entries = nil
	if len(entries) > smallIndex {
		rt.index.entries, rt.index.ends = entries, time.Now().Add(indexRest*time.Since(began))
	}
	return entries
}
