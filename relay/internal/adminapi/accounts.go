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

// censusRest is how long a census serves for each unit of time that it took, so that a page
// left open on a large relay cannot take the processor from packets.
const censusRest = 30

// A census of up to smallCensus identities is not worth being out of date for.
const smallCensus = 1000

// A census is every identity, in the order of the page. Only the choice of rows comes from
// it; what they say is read afresh.
type census struct {
	mu    sync.Mutex
	heads []head
	ends  time.Time
}

type head struct {
	id        identity.ID
	words     string // its name, domain and id, in lower case
	standing  string
	flagged   bool
	connected bool
}

func (h *head) in(group string) bool {
	return group == "" || group == h.standing || group == "flagged" && h.flagged || group == "connected" && h.connected
}

// rank puts first what an operator is likeliest to look for.
func (h *head) rank() int {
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
	text, account := strings.ToLower(q.Text), rt.accounts(caller.Now)
	// A whole id needs no census, and finds no party that has only named itself after it.
	if id, err := identity.ParseID(text); err == nil && q.In == "" && q.Offset == 0 {
		if h := rt.Authority.Party(caller.Now, id).Holder; h.Name != "" {
			page.Rows, page.Total = []admin.Account{account(h)}, 1
		}
		return []admin.Page[admin.Account]{page}, nil
	}
	heads := rt.heads()
	for i := range heads {
		if h := &heads[i]; h.in(q.In) && strings.Contains(h.words, text) {
			if page.Total++; page.Total > q.Offset && len(page.Rows) < admin.PageSize {
				page.Rows = append(page.Rows, account(rt.Authority.Party(caller.Now, h.id).Holder))
			}
		}
	}
	return []admin.Page[admin.Account]{page}, nil
}

func (rt *Router) accounts(now time.Time) func(admin.Holder) admin.Account {
	return func(h admin.Holder) admin.Account {
		a := admin.Account{Holder: h, Usage: rt.Gate.Usage(now, h.ID)}
		var latest *admin.Verdict
		if a.Standing, latest = rt.Lists.Standing(now, &h); latest != nil {
			a.Flagged = latest.Rule
		}
		return a
	}
}

func (rt *Router) heads() []head {
	rt.census.mu.Lock()
	defer rt.census.mu.Unlock()
	began := time.Now()
	if began.Before(rt.census.ends) {
		return rt.census.heads
	}
	holders := rt.Authority.Holders(began)
	heads, account := make([]head, len(holders)), rt.accounts(began)
	for i, h := range holders {
		a := account(h)
		heads[i] = head{h.ID, strings.ToLower(h.Name + "\n" + h.Domain + "\n" + h.ID.String()), a.Standing, a.Flagged != "", a.Connections > 0}
	}
	slices.SortFunc(heads, func(a, b head) int { return cmp.Or(a.rank()-b.rank(), strings.Compare(a.words, b.words)) })
	if rt.census.heads = nil; len(heads) > smallCensus {
		rt.census.heads, rt.census.ends = heads, time.Now().Add(censusRest*time.Since(began))
	}
	return heads
}
