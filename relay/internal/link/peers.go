package link

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// recalled is how long a neighbour that dialled us is still shown after its link has ended.
const recalled = 15 * time.Minute

func (c *link) describe() admin.Peer {
	p := admin.Peer{
		Peer: c.id.String(), Name: c.standing.credential().Name(), Address: c.address, State: admin.PeerLinking, Since: c.began.UTC(),
		Version: fmt.Sprintf("%.64s", c.offer.Software), Protocol: min(c.offer.Version, wire.LinkVersion),
	}
	if link := c.link.Load(); link != nil {
		link.Describe(&p)
	}
	return p
}

// ending describes a link as it last stood.
func (c *link) ending() *admin.Peer {
	p, cause := c.describe(), c.Cause()
	p.State, p.Since, p.Why, p.Relays, p.Filters, p.Advertisements = admin.PeerDown, time.Now().UTC(), cause.Error(), 0, 0, 0
	if remote, ok := errors.AsType[remoteClose](cause); ok {
		cause, p.Why = remote.error, fmt.Sprintf("the neighbour closed the link: %.600v", remote.error)
	}
	switch r, _ := errors.AsType[*wire.Refusal](cause); {
	case r != nil && !r.Temporary:
		p.State = admin.PeerRefused
	case errors.Is(cause, os.ErrDeadlineExceeded):
		p.Why = fmt.Sprintf("the neighbour was silent, or read nothing, for %v", c.patience())
	case errors.Is(cause, io.EOF):
		p.Why = "the neighbour hung up"
	}
	return &p
}

// Peers describes each neighbour, those lately lost, and each address that has none.
func (k *Keeper) Peers() (peers []admin.Peer) {
	byID := map[identity.ID]admin.Peer{}
	k.mu.Lock()
	for _, id := range k.past.Keys() {
		if past, ok := k.past.Peek(id); ok && past.last != nil && time.Since(past.last.Since) < recalled {
			byID[id] = *past.last
		}
	}
	k.mu.Unlock()
	for _, c := range k.all() {
		byID[c.id] = c.describe()
	}
	for _, s := range k.seats {
		relay, p := s.describe()
		if relay == nil {
			peers = append(peers, p)
			continue
		}
		known, ok := byID[relay.ID()]
		if !ok {
			known = p
		} else if known.Why != "" && p.Why != "" {
			known.State, known.Why = p.State, p.Why
		}
		known.Address = s.address
		byID[relay.ID()] = known
	}
	for id, p := range byID {
		p.CutOff = k.setup.Node.CutOff(id, func(other identity.ID) bool { return byID[other].Peer != "" })
		peers = append(peers, p)
	}
	slices.SortFunc(peers, func(a, b admin.Peer) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Peer, b.Peer)) })
	return peers
}

func (s *seat) describe() (*identity.Credential, admin.Peer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := admin.Peer{Peer: s.address, Address: s.address, State: admin.PeerDown, Since: s.since.UTC()}
	if s.relay != nil {
		p.Peer, p.Name = s.relay.ID().String(), s.relay.Name()
	}
	if s.failure != nil {
		if p.Why = fmt.Sprintf("%.700v", s.failure); !s.failure.Temporary {
			p.State = admin.PeerRefused
		}
	}
	return s.relay, p
}
