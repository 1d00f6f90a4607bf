package link

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/overlay"
)

var (
	errLetGo     = wire.Defer(wire.Unavailable, 0, "the link is no longer needed")
	errDisplaced = wire.Defer(wire.Unavailable, time.Second, "the link has made room for a relay that joins")
	errNoRoom    = wire.Defer(wire.Unavailable, time.Second, "the relay has no room for another such link at present")
	errNoMember  = wire.Defer(wire.Unavailable, time.Second, "the relay takes no chosen links, since it has not joined a mesh and no relay has joined through it; give it --join")
)

// purposeOf takes an offer that names no purpose, or an unknown one, as an operator's.
func purposeOf(offer *wire.LinkOffer) overlay.Purpose {
	purpose := overlay.Purpose(offer.Purpose)
	if slices.Contains([]overlay.Purpose{overlay.Join, overlay.Rejoin, overlay.Ring, overlay.Bridge, overlay.Chord}, purpose) {
		return purpose
	}
	return overlay.Peer
}

func (m *Manager) offerFor(purpose overlay.Purpose) *wire.LinkOffer {
	offer := m.offer
	offer.Purpose = string(purpose)
	return &offer
}

// isMember reports whether this relay is part of a mesh that links itself.
func (m *Manager) isMember() bool { return m.hosted.Load() || m.dials() }

// dials reports whether this relay chooses links. One that has only peers does not, even if others join through it.
func (m *Manager) dials() bool {
	return len(m.setup.Join) > 0 || len(*m.peers.Load()) == 0 && (m.hostedOwn.Load() || !m.contacts.empty())
}

// room is what mesh.links leaves beside the peers among links.
func (m *Manager) room(links []overlay.Link) overlay.Room {
	most := m.setup.Policy.Load().Mesh.Links
	for _, l := range links {
		if l.Purpose == overlay.Peer {
			most--
		}
	}
	return overlay.Room{Sponsor: overlay.SponsorOf(m.setup.Authority.Trust().Self), Most: max(1, min(overlay.MaxLinks, most))}
}

// planned returns the links that have not ended. It needs m.mu.
func (m *Manager) planned() (links []overlay.Link) {
	inUse := m.setup.Node.LinksInUse()
	for _, l := range m.links {
		if l.Cause() == nil {
			link := l.planned()
			link.InUse = inUse[l.id]
			links = append(links, link)
		}
	}
	return links
}

func (l *link) planned() overlay.Link {
	link := overlay.Link{Peer: l.id, Sponsor: overlay.SponsorOf(l.creds.current()), Purpose: l.purpose, Dialled: l.dialled, Began: l.began}
	if l.manager.namesAsPeer(l.id) {
		link.Purpose = overlay.Peer
	}
	return link
}

// makeRoom returns the link that must end before a new one may begin, if any. It needs m.mu.
func (m *Manager) makeRoom(l *link) (displaced *link, _ *wire.Refusal) {
	if !m.isMember() && l.purpose != overlay.Join {
		if l.purpose == overlay.Peer {
			return nil, nil
		}
		return nil, errNoMember
	}
	others := slices.DeleteFunc(m.planned(), func(other overlay.Link) bool { return other.Peer == l.id })
	switch other, ok := m.room(others).Admit(time.Now(), others, l.planned()); {
	case !ok:
		return nil, errNoRoom
	case other != nil:
		return m.links[other.Peer], nil
	default:
		return nil, nil
	}
}

// noteJoin makes this relay a member once another has joined through it.
func (m *Manager) noteJoin(l *link) {
	if l.purpose != overlay.Join || l.dialled {
		return
	}
	m.hosted.Store(true)
	if l.creds.current().OfOwnOrganisation() {
		m.hostedOwn.Store(true)
	}
	async.Wake(m.joined)
}

// describePurpose says why the link exists. It needs the manager's lock.
func (l *link) describePurpose() string {
	switch purpose, plan := l.planned().Purpose, &l.manager.plan; {
	case purpose == overlay.Peer && (l.dialled || l.manager.namesAsPeer(l.id)):
		return string(purpose)
	case purpose != overlay.Peer && plan.Wanted[l.id] != "":
		return plan.Wanted[l.id]
	case !l.dialled:
		return "their " + string(purpose)
	case purpose.Temporary():
		return string(purpose)
	default:
		return "former " + string(purpose)
	}
}
