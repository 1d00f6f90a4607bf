package authority_test

import (
	"crypto/ed25519"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

func TestTheHoldersOfADemotedDelegateAreShownAsUntrusted(t *testing.T) {
	f := newFixture(t)
	delegate := &identity.Identity{Key: tb.NewKey(t)}
	var r *wire.Refusal
	delegate.Credential, r = f.enrol(f.invite("team", 2, identity.RoleIssuer), delegate.Key)
	f.want("", r)
	sensor, err := delegate.Issue(tb.NewKey(t).Public().(ed25519.PublicKey), identity.Claims{Name: "sensor", IssuedAt: f.now, Expires: f.now.Add(time.Minute)})
	tb.Check(t, err)
	f.wantAccess("", sensor)

	id, invite := delegate.Credential.ID().String(), delegate.Credential.Steps()[0].Invite
	for _, c := range []struct {
		target  string
		roles   []identity.Role
		refusal wire.Reason
		state   string
	}{
		{id, nil, wire.Expired, "untrusted"},
		{invite, []identity.Role{identity.RoleIssuer}, "", "valid"},
		{invite, nil, wire.Expired, "untrusted"},
		{id, []identity.Role{identity.RoleIssuer}, "", "valid"},
	} {
		_, r = f.Grant(f.operator(), admin.Amendment{Target: c.target, Terms: admin.Terms{Roles: c.roles}, Named: []string{"roles"}})
		f.want("", r)
		f.wantAccess(c.refusal, sensor)
		states := map[identity.ID]string{}
		for _, h := range f.Holders(f.now) {
			states[h.ID] = h.State
		}
		if own, below := states[delegate.Credential.ID()], states[sensor.ID()]; own != "valid" || below != c.state {
			t.Errorf("after %+v, the delegate is %q and its holder %q", c, own, below)
		}
	}
}
