package gossip

import (
	"encoding/binary"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/retention"
)

func (g *Gossip) retentionPages() (announcements []announcement) {
	for number, body := range g.setup.Retention.Announced() {
		if body != nil {
			announcements = append(announcements, fixed(page(number), nil, body))
		}
	}
	return announcements
}

func (g *Gossip) applyRetention(now time.Time, n *wire.Notice, by *identity.Credential) (keep bool, _ *wire.Refusal) {
	number := int(binary.BigEndian.Uint32(n.Stream[12:]) % retention.Pages)
	switch {
	case !by.Has(identity.RoleRelay) || !validNow(now, by):
		return false, nil
	case n.Stream != page(number) || !g.setup.Retention.Hear(by, number, n):
		return false, unreadable("retention")
	case by.ID() == g.setup.Authority.Trust().Self.ID():
		g.restore(n)
	}
	return true, nil
}
