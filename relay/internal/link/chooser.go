package link

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/overlay"
	"github.com/weir-relay/weir/relay/internal/topology"
)

// A chooser makes and ends links as an [overlay.Planner] says. It belongs to one goroutine.
type chooser struct {
	*Manager
	planner  *overlay.Planner
	view     *overlay.View
	address  string
	dialling sync.WaitGroup
	outcomes chan outcome
}

type outcome struct {
	overlay.Want
	failure *wire.Refusal
}

// choose runs from when this relay is a member of a mesh that links itself.
func (m *Manager) choose(ctx context.Context, listening net.Addr) {
	for !m.isMember() {
		select {
		case <-ctx.Done():
			return
		case <-m.joined:
		}
	}
	c := &chooser{Manager: m, planner: overlay.NewPlanner(), outcomes: make(chan outcome)}
	defer c.dialling.Wait()
	members, changed := m.setup.Node.Members(), m.setup.Node.WatchLinks()
	rounds := time.NewTicker(overlay.Round)
	defer rounds.Stop()
	for outdated := true; ; outdated = c.await(ctx, rounds.C, changed) {
		if ctx.Err() != nil {
			return
		}
		dials := m.dials()
		c.address = m.ownAddress(listening, c.address)
		m.setup.Node.SetMember(topology.Member{Address: c.address, Dials: dials})
		var barred []identity.ID
		if outdated {
			c.view, barred = members.View()
		}
		if dials && m.setup.Cluster.Lead() == nil {
			c.round(ctx)
			c.remember(barred)
		}
	}
}

// await waits for the next round, and reports whether the view is outdated by then.
func (c *chooser) await(ctx context.Context, round <-chan time.Time, linksChanged <-chan struct{}) (outdated bool) {
	for {
		select {
		case <-ctx.Done():
			return false
		case <-round:
			return outdated
		case <-linksChanged:
			outdated = true
		case <-c.rejudged:
			outdated = true
		case <-c.reloaded:
			c.planner.Forget()
		case o := <-c.outcomes:
			c.note(o)
		}
	}
}

func (c *chooser) note(o outcome) {
	result := overlay.Linked
	if r := o.failure; r != nil && !r.Temporary && r.Reason != wire.Expired { // a renewal needs no operator
		result = overlay.Refused
	} else if r != nil && r.Message != errTwice.Message {
		result = overlay.Failed
	}
	if c.planner.Dialled(time.Now(), o.Want, result) {
		level := slog.LevelDebug
		if result == overlay.Refused {
			level = slog.LevelWarn
		}
		c.setup.Log.Log(context.Background(), level, "cannot link to a member of the mesh, and will choose another",
			"id", o.ID, "address", o.Address, "code", o.failure.Reason, "why", o.failure.Message)
	}
}

func (c *chooser) round(ctx context.Context) {
	trust := c.setup.Authority.Trust()
	c.mu.Lock()
	links, planned := maps.Clone(c.links), c.planned()
	c.mu.Unlock()
	plan := c.planner.Plan(time.Now(), trust.Self.ID(), c.room(planned), c.view, planned, c.contacts.relays(trust.Roots))
	for _, w := range plan.Dial {
		c.dialling.Go(func() {
			_, r := c.dial(ctx, &dialer{address: w.Address, purpose: w.Purpose, expected: w.Relay})
			select {
			case c.outcomes <- outcome{w, r}:
			case <-ctx.Done():
			}
		})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.plan = plan
	for id, l := range links {
		if c.links[id] == l && l.purpose != overlay.Peer {
			c.setup.Node.SetSpare(id, slices.Contains(plan.Spare, id))
		}
	}
	for _, id := range plan.Close {
		links[id].End(errLetGo)
	}
}

func (c *chooser) remember(barred []identity.ID) {
	var neighbours []contact
	for _, l := range c.all() {
		r := c.view.Member(l.id)
		if r == nil || r.Address == "" {
			continue
		}
		k := contact{ID: r.ID, Address: r.Address, Sponsor: r.Sponsor}
		if r.Foreign {
			k.Partner = l.creds.current().Root()
		}
		neighbours = append(neighbours, k)
	}
	slices.SortFunc(neighbours, func(a, b contact) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	c.contacts.update(neighbours, barred)
}
