package typeregistry_test

import (
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
)

func TestAClaimHeardDuringACreationStands(t *testing.T) {
	org := tb.NewOrganisation(t)
	p := start(t, org.Issue("relay", tb.Role(identity.RoleRelay)))
	owner, rival := org.Issue("owner", tb.Publish("quake")), org.Issue("rival", tb.Publish("quake"))
	var heard []byte
	p.onPut = func() {
		p.hear(rival, "quake", time.Minute)
		heard = p.record("quake")
	}
	if r := p.create(owner, "quake", []byte(`{}`)); r == nil || r.Reason != wire.Unavailable {
		t.Fatalf("the loser is told %v", r)
	}
	p.Flush()
	if stored := p.wantWrites(2)[1]; string(stored.Value) != string(heard) {
		t.Error("the store keeps the refused claim")
	}
}

func (p *process) create(owner *identity.Identity, name string, schema []byte) *wire.Refusal {
	now := time.Now()
	d := typerecord.Definition{Name: name, Version: 1, Since: now, End: now.Add(time.Hour), Discover: []string{typerecord.Anyone}, Schema: schema}
	signed, err := d.Sign(now, owner, p.relay.Credential.ID())
	tb.Check(p.t, err)
	_, r := p.Registry.Put(admin.Caller{Credential: owner.Credential, Now: now}, signed)
	return r
}

func TestASchemaIsJudgedWhileAnotherChangeIsSaved(t *testing.T) {
	relay, owner := parties(t)
	p := start(t, relay)
	p.onPut = func() {
		if r := p.create(owner, "second", []byte(`{"type":"float"}`)); r == nil || r.Reason != wire.Schema {
			t.Errorf("got %v", r)
		}
	}
	if r := p.create(owner, "first", []byte(`{}`)); r != nil {
		t.Fatal(r)
	}
}
