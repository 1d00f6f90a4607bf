package console

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/authority"
)

// maxSample is the bytes of each half of a picture, which must fit a frame.
const maxSample = 200 << 10

func (c *Console) traffic(caller authority.Caller, q admin.TrafficQuery) ([]admin.History, *wire.Refusal) {
	return []admin.History{c.setup.Monitor.History(caller.Now, q.Span.Duration())}, nil
}

func (c *Console) graph(authority.Caller, admin.None) ([]admin.Vertex, *wire.Refusal) {
	return c.setup.Mesh.Graph(), nil
}

func (c *Console) zones(authority.Caller, admin.None) (zones []admin.Zone, _ *wire.Refusal) {
	for _, z := range c.setup.Outside.Health() {
		zones = append(zones, admin.Zone{Name: z.Name, Healthy: z.Healthy, Cause: z.Cause, Note: z.Note})
	}
	return zones, nil
}

// findListed stops once the page is full, since a list may have millions of entries.
func (c *Console) findListed(caller authority.Caller, q admin.Search) ([]admin.Page[admin.Listing], *wire.Refusal) {
	var page admin.Page[admin.Listing]
	table, text := c.setup.Desk.Table(), strings.ToLower(q.Text)
	for l := range table.Entries(q.In) {
		row := admin.Listing{Key: l.String(), Domain: l.Domain != "", Except: l.Except, Reason: l.Reason, Until: l.Until}
		if id, err := identity.ParseID(l.ID); l.ID != "" && err == nil {
			row.Name = c.setup.Authority.Party(caller.Now, id).Name
		}
		if !contains(text, row.Key, row.Name, row.Reason) {
			continue
		}
		if len(page.Rows) == admin.PageSize {
			if page.Total = -1; text == "" {
				page.Total = table.Len(q.In)
			}
			break
		}
		if page.Total++; page.Total > q.Offset {
			page.Rows = append(page.Rows, row)
		}
	}
	return []admin.Page[admin.Listing]{page}, nil
}

// contains reports whether a field has the text, which is in lower case.
func contains(text string, fields ...string) bool {
	return text == "" || slices.ContainsFunc(fields, func(f string) bool { return strings.Contains(strings.ToLower(f), text) })
}

func (c *Console) portrait(caller authority.Caller, t admin.Target) ([]admin.Picture, *wire.Refusal) {
	id, err := identity.ParseID(t.Target)
	if err != nil {
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	}
	v, ok := c.setup.Ladder.Verdict(caller.Now, id)
	if !ok {
		return nil, nil
	}
	own, usual := c.setup.Gate.Compare(v.Type, id)
	if len(own) == 0 {
		return nil, nil
	}
	return []admin.Picture{{Own: sample(own), Usual: sample(usual)}}, nil
}

func sample(events []event.Event) (texts []jsontext.Value) {
	room := maxSample
	for _, e := range events {
		text := e.String()
		if room -= len(text); room < 0 {
			break
		}
		texts = append(texts, jsontext.Value(text))
	}
	return texts
}
