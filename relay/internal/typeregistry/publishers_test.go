package typeregistry_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

func (p *process) wantClaimable(by *identity.Identity, name string, want bool) {
	p.t.Helper()
	if _, r := p.Draft(admin.Caller{Credential: by.Credential, Now: time.Now()}, admin.TypeName{Name: name}); (r == nil) != want {
		p.t.Errorf("%s claims %s: %v", by.Credential.Name(), name, r)
	}
}

func TestProcessesShareWhoPublishesForAMonth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		org := tb.NewOrganisation(t)
		relay, alice, bob := org.Issue("relay", tb.Role(identity.RoleRelay)), org.Issue("alice", tb.Publish("*")), org.Issue("bob", tb.Publish("*"))
		a, b := start(t, relay), start(t, relay)
		a.NotePublisher(time.Now(), alice.Credential, "quake")
		b.NotePublisher(time.Now(), bob.Credential, "quake")
		a.wantClaimable(alice, "quake", true)
		a.Flush()
		b.apply(a.wantWrites(1)...)
		a.apply(b.wantWrites(1)...)
		a.wantWrites(0)
		a.wantClaimable(alice, "quake", false)
		b.wantClaimable(bob, "quake", false)

		defer a.run()()
		for range 32 {
			time.Sleep(24 * time.Hour)
			a.NotePublisher(time.Now(), alice.Credential, "quake")
		}
		a.wantClaimable(alice, "quake", true)
		a.wantClaimable(bob, "quake", false)
		time.Sleep(32 * 24 * time.Hour)
		a.wantClaimable(bob, "quake", true)
		if last := a.wantWrites(33)[32]; last.Value != nil {
			t.Errorf("the store keeps %s", last.Value)
		}
	})
}

func TestOneSponsorCannotFillTheTableOfPublishers(t *testing.T) {
	org, now := tb.NewOrganisation(t), time.Now()
	p, alice, bob := start(t, org.Issue("relay", tb.Role(identity.RoleRelay))), org.Issue("alice", tb.Publish("*")), org.Issue("bob", tb.Publish("*"))
	for i := range 3000 {
		p.NotePublisher(now, alice.Credential, fmt.Sprint("junk.", i))
	}
	p.NotePublisher(now, bob.Credential, "quake")
	p.Flush()
	p.wantWrites(2048 + 1)
	p.wantClaimable(alice, "quake", false)
	p.wantClaimable(bob, "junk", false)
	for _, name := range []string{"junk.1", "junk.2999"} {
		if n := testing.AllocsPerRun(100, func() { p.NotePublisher(now, alice.Credential, name) }); n != 0 {
			t.Errorf("a packet of %s allocates %v times", name, n)
		}
	}
}
