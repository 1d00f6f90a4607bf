package adminapi

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
)

// pageOf stops once the page is full, since there may be millions of rows.
func pageOf[Row any](rows iter.Seq[Row], offset int) (page admin.Page[Row]) {
	for row := range rows {
		if len(page.Rows) == admin.PageSize {
			page.Total = -1
			break
		}
		page.Total++
		if page.Total > offset {
			page.Rows = append(page.Rows, row)
		}
	}
	return page
}

// contains reports whether a field has the text, which is in lower case.
func contains(text string, fields ...string) bool {
	return text == "" || slices.ContainsFunc(fields, func(f string) bool { return strings.Contains(strings.ToLower(f), text) })
}

func (rt *Router) findListed(caller admin.Caller, q admin.Search) ([]admin.Page[admin.Listing], *wire.Refusal) {
	table, names := rt.Lists.Table(), []string{q.In}
	if q.In == "" {
		names = table.Lists()
	}
	page := pageOf(rt.listed(caller.Now, names, strings.ToLower(q.Text)), q.Offset)
	if q.Text == "" {
		page.Total = 0
		for _, name := range names {
			page.Total += table.Len(name)
		}
	}
	return []admin.Page[admin.Listing]{page}, nil
}

// listed yields the entries that cover a text, as an address's prefix or a domain's parent does.
// Then come those that have the text in them, or lie within it.
func (rt *Router) listed(now time.Time, names []string, text string) iter.Seq[admin.Listing] {
	var covering []lists.Found
	table := rt.Lists.Table()
	key, err := lists.ParseKey(text)
	if err == nil {
		covering = table.FindAll(now, key)
	}
	return func(yield func(admin.Listing) bool) {
		for _, f := range covering {
			if slices.Contains(names, f.List) && !yield(rt.listing(now, f.List, f.Listing)) {
				return
			}
		}
		for _, name := range names {
			for l := range table.Entries(name) {
				row := rt.listing(now, name, l)
				matches := key.Prefix.Overlaps(l.Prefix) || contains(text, row.Key, row.Name, row.Reason, row.PublicReason)
				shown := slices.ContainsFunc(covering, func(f lists.Found) bool { return f.List == name && f.Key == l.Key })
				if matches && !shown && !yield(row) {
					return
				}
			}
		}
	}
}

func (rt *Router) listing(now time.Time, list string, l lists.Listing) admin.Listing {
	row := admin.Listing{List: list, Key: l.String(), Domain: l.Domain != "", Except: l.Except, Reasons: l.Reasons(), Until: l.Until}
	if l.ID == "" {
		return row
	}
	if id, err := identity.ParseID(l.ID); err == nil {
		row.Name = rt.Authority.Party(now, id).Name
	}
	return row
}

// findAudit reads further back only while the page is not full.
func (rt *Router) findAudit(_ admin.Caller, q admin.Search) ([]admin.Page[admin.AuditEntry], *wire.Refusal) {
	text := strings.ToLower(q.Text)
	for depth := records.MaxAudit / 100; ; depth *= 10 {
		entries, err := rt.Records.AuditLog(depth)
		if err != nil {
			return nil, rt.Records.Refusal(err)
		}
		whole := len(entries) < depth || depth == records.MaxAudit
		entries = slices.DeleteFunc(entries, func(e admin.AuditEntry) bool { return !contains(text, e.Action, e.Name, e.Address, e.Detail) })
		slices.Reverse(entries)
		page := pageOf(slices.Values(entries), q.Offset)
		if whole {
			page.Total = len(entries)
		}
		if whole || page.Total < 0 {
			return []admin.Page[admin.AuditEntry]{page}, nil
		}
	}
}
