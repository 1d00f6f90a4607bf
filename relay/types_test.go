package relay_test

import (
	"crypto/ed25519"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/typerecord"
)

func (a *ally) dialAdmin(id *identity.Identity) *adminclient.Conn {
	a.t.Helper()
	conn, err := adminclient.Dial(a.Reach(""), "relay.test:7460", nil, id)
	tb.Check(a.t, err)
	return conn
}

func TestATypeWithNoEndOutlastsEveryKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := startAlly(t, nil, nil)
		owner := hub.Issue("owner", tb.Publish("quake"), tb.Renewing(day, 9*day))
		conn := hub.dialAdmin(owner)
		_, err := adminclient.CreateType(t.Context(), conn, typerecord.Definition{
			Name: "quake", End: typerecord.Never, Discover: []string{typerecord.Organisation}, Schema: []byte(`{"required":["mag"]}`),
		}, false)
		tb.Check(t, err)
		conn.Close()
		for range 2 {
			key := tb.NewKey(t)
			issued, err := tb.CallAs(hub.Bed, owner, admin.Rotate, admin.Rotation{
				Key: key.Public().(ed25519.PublicKey), Proof: ed25519.Sign(key, admin.RotationMessage(owner.Credential.ID())),
			})
			tb.Check(t, err)
			owner = &identity.Identity{Key: key, Roots: owner.Roots}
			owner.Credential, err = owner.Roots.Verify(issued[0].Credential)
			tb.Check(t, err)
			time.Sleep(2 * time.Hour)
		}
		h, _ := tb.OpenHome(t, hub.Home)
		_, err = h.RotateRoot(home.Rotation{Overlap: time.Minute, Now: time.Now()})
		tb.Check(t, err)
		time.Sleep(45 * day) // the relay forgets the owner's keys

		// These know only the new root, as if they had enrolled.
		h, _ = tb.OpenHome(t, hub.Home)
		issuer, err := h.Issuer()
		tb.Check(t, err)
		issuer.Roots = identity.NewRoots(issuer.Roots.Keys()[1])
		hub.Organisation = hub.Below(issuer)
		branch := startAlly(t, hub, hub)
		letLink()
		if found := order(hub, admin.TypeFind, admin.TypeQuery{}); len(found) != 1 || found[0].End != nil || !found[0].Confirmed {
			t.Errorf("the issuer's relay has %+v", found)
		}
		found, err := tb.CallAs(branch.Bed, hub.Issue("reader"), admin.TypeFind, admin.TypeQuery{})
		if err != nil || len(found) != 1 || !found[0].Confirmed {
			t.Errorf("a relay under the new root has %+v, %v", found, err)
		}

		claims := owner.Credential.Claims()
		claims.IssuedAt, claims.Expires, claims.RenewUntil = time.Now(), time.Now().Add(day), time.Time{}
		owner.Credential, err = issuer.Issue(owner.Credential.Key(), claims)
		tb.Check(t, err)
		owner.Roots = issuer.Roots
		found, err = tb.CallAs(hub.Bed, owner, admin.TypeFind, admin.TypeQuery{Owner: owner.Credential.ID().String()})
		if err != nil || len(found) != 1 {
			t.Errorf("its owner has %+v, %v", found, err)
		}
	})
}
