package mesh_test

import (
	"crypto/ed25519"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/gossip"
	"github.com/weir-relay/weir/relay/internal/topology"
)

func TestAThousandNamedRelaysFitBesideAllThatStrangersMake(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	w := unlinked(t, 1, 1)
	notices := gossip.NewNotices(checker{w, w.relays[0]})
	offer := func(count int, invite string) (kept int) {
		for range count {
			key := ed25519.NewKeyFromSeed(new(w.seed())[:])
			cred, err := identity.IssueFromRoot(w.root, key.Public().(ed25519.PublicKey), identity.Claims{
				Name: "relay", Roles: []identity.Role{identity.RoleRelay}, Invite: invite, IssuedAt: w.now, Expires: w.now.Add(time.Hour),
			})
			testbed.Check(t, err)
			w.chains[cred.String()] = cred
			h := pla.Header{Kind: pla.KindLinkState, Type: event.AnyType, Ingress: cred.ID(), First: 1, Time: w.now, Expiry: w.now.Add(time.Minute)}
			signed, err := wire.SignNotice(key, cred, h, topology.State{}.Encode())
			testbed.Check(t, err)
			if ignore, reject := notices.Receive(w.now, signed, identity.ID{}); ignore == nil && reject == nil {
				kept++
			}
		}
		return kept
	}
	if strangers, named := offer(1030, "shared"), offer(1000, ""); strangers != 1024 || named != 1000 {
		t.Errorf("%d strangers' link states are kept, and %d of named relays", strangers, named)
	}
}
