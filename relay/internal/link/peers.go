package link

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/overlay"
)

// shownFor is how long a neighbour that dialled us is still shown after its link has ended.
const shownFor = 15 * time.Minute

func (l *link) describe() admin.Peer {
	p := admin.Peer{
		Peer: l.id.String(), Name: l.creds.current().Name(), Address: l.address, State: admin.PeerLinking, Since: l.began.UTC(),
		Version: fmt.Sprintf("%.64s", l.offer.Software), Protocol: l.offer.Version,
	}
	if attached := l.attached.Load(); attached != nil {
		attached.Describe(&p)
	}
	return p
}

// describeEnded describes a link as it last stood.
func (l *link) describeEnded() *admin.Peer {
	p, cause := l.describe(), l.Cause()
	p.State, p.Since, p.Why, p.Relays, p.Filters, p.Advertisements = admin.PeerDown, time.Now().UTC(), cause.Error(), 0, 0, 0
	if remote, ok := errors.AsType[remoteClose](cause); ok {
		cause, p.Why = remote.error, fmt.Sprintf("the neighbour closed the link: %.600v", remote.error)
	}
	switch r, _ := errors.AsType[*wire.Refusal](cause); {
	case r != nil && !r.Temporary:
		p.State = admin.PeerRefused
	case errors.Is(cause, os.ErrDeadlineExceeded):
		p.Why = fmt.Sprintf("the neighbour was silent, or read nothing, for %v", l.readTimeout())
	case errors.Is(cause, io.EOF):
		p.Why = "the neighbour hung up"
	}
	return &p
}

// wasLetGo reports whether either end has ended the link on purpose.
func (l *link) wasLetGo() bool {
	cause := l.Cause()
	if remote, ok := errors.AsType[remoteClose](cause); ok {
		cause = remote.error
	}
	r, ok := errors.AsType[*wire.Refusal](cause)
	return ok && (r.Message == errLetGo.Message || r.Message == errDisplaced.Message)
}

// Peers describes each neighbour, those lately lost, and each address that has none.
func (m *Manager) Peers() (peers []admin.Peer) {
	byID := map[identity.ID]admin.Peer{}
	m.mu.Lock()
	for _, id := range m.history.Keys() {
		if past, ok := m.history.Peek(id); ok && past.last != nil && time.Since(past.last.Since) < shownFor {
			byID[id] = *past.last
		}
	}
	for id, l := range m.links {
		p := l.describe()
		p.Purpose = l.describePurpose()
		byID[id] = p
	}
	m.mu.Unlock()
	unanswered, stored := map[string]admin.Peer{}, m.answerers.all()
	for _, d := range m.givenDialers() {
		p := d.describe()
		if d.purpose == overlay.Join && p.Why == "" {
			continue
		}
		relay, answered := d.answerer(stored)
		if !answered {
			unanswered[d.address] = p
			continue
		}
		p.Peer, p.Name = relay.ID.String(), relay.Name
		known, ok := byID[relay.ID]
		if !ok {
			known = p
		} else if known.Why != "" && p.Why != "" {
			known.State, known.Why = p.State, p.Why
		}
		known.Address = d.address
		byID[relay.ID] = known
	}
	peers = slices.Collect(maps.Values(unanswered))
	for id, p := range byID {
		p.CutOff = m.setup.Node.CutOff(id, func(other identity.ID) bool { return byID[other].Peer != "" })
		peers = append(peers, p)
	}
	slices.SortFunc(peers, func(a, b admin.Peer) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Peer, b.Peer)) })
	return peers
}

func (d *dialer) describe() admin.Peer {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := admin.Peer{Peer: d.address, Address: d.address, State: admin.PeerDown, Since: d.since.UTC(), Purpose: string(d.purpose)}
	if d.failure != nil {
		p.Why = fmt.Sprintf("%.700v", d.failure)
		if !d.failure.Temporary {
			p.State = admin.PeerRefused
		}
	}
	return p
}
