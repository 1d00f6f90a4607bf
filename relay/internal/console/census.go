package console

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/authority"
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

func (c *Console) findParties(caller authority.Caller, q admin.Search) ([]admin.Page[admin.Account], *wire.Refusal) {
	var page admin.Page[admin.Account]
	text, account := strings.ToLower(q.Text), c.accounts(caller.Now)
	// A whole id needs no census, and finds no party that has only named itself after it.
	if id, err := identity.ParseID(text); err == nil && q.In == "" && q.Offset == 0 {
		if h := c.setup.Authority.Party(caller.Now, id).Holder; h.Name != "" {
			page.Rows, page.Total = []admin.Account{account(h)}, 1
		}
		return []admin.Page[admin.Account]{page}, nil
	}
	heads, r := c.heads(caller)
	if r != nil {
		return nil, r
	}
	for i := range heads {
		if h := &heads[i]; h.in(q.In) && strings.Contains(h.words, text) {
			if page.Total++; page.Total > q.Offset && len(page.Rows) < admin.PageSize {
				page.Rows = append(page.Rows, account(c.setup.Authority.Party(caller.Now, h.id).Holder))
			}
		}
	}
	return []admin.Page[admin.Account]{page}, nil
}

func (c *Console) accounts(now time.Time) func(admin.Holder) admin.Account {
	standing := c.setup.Desk.Standings(now)
	return func(h admin.Holder) admin.Account {
		a := admin.Account{Holder: h, Usage: c.setup.Gate.Usage(now, h.ID)}
		var latest *admin.Verdict
		if a.Standing, latest = standing(&h); latest != nil {
			a.Flagged = latest.Rule
		}
		return a
	}
}

func (c *Console) heads(caller authority.Caller) ([]head, *wire.Refusal) {
	c.census.mu.Lock()
	defer c.census.mu.Unlock()
	began := time.Now()
	if began.Before(c.census.ends) {
		return c.census.heads, nil
	}
	items, r := c.ask(caller, admin.Call{Method: string(admin.Holders), Request: jsontext.Value("{}")})
	if r != nil {
		return nil, r
	}
	heads, account := make([]head, len(items)), c.accounts(began)
	for i, item := range items {
		var h admin.Holder
		if err := json.Unmarshal(item, &h); err != nil {
			return nil, c.setup.Authority.StoreFault(err)
		}
		a := account(h)
		heads[i] = head{h.ID, strings.ToLower(h.Name + "\n" + h.Domain + "\n" + h.ID.String()), a.Standing, a.Flagged != "", a.Connections > 0}
	}
	slices.SortFunc(heads, func(a, b head) int { return cmp.Or(a.rank()-b.rank(), strings.Compare(a.words, b.words)) })
	if c.census.heads = nil; len(heads) > smallCensus {
		c.census.heads, c.census.ends = heads, time.Now().Add(censusRest*time.Since(began))
	}
	return heads, nil
}
