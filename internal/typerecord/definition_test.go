package typerecord_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

type fixture struct {
	*tb.Organisation
	t             testing.TB
	now           time.Time
	relay, issuer *identity.Identity
	verifier      typerecord.Verifier
}

func newFixture(t testing.TB) *fixture {
	s := &fixture{Organisation: tb.NewOrganisation(t), t: t, now: time.Now()}
	s.relay, s.issuer = s.Issue("relay", tb.Role(identity.RoleRelay)), s.Issuer()
	s.verifier = typerecord.Verifier{
		Verify:  func(chain string) *identity.Credential { cred, _ := s.relay.Roots.Verify(chain); return cred },
		Revoked: func(*identity.Credential) bool { return false },
	}
	return s
}

func (s *fixture) claim(owner *identity.Identity, age time.Duration, version uint64, life time.Duration) *typerecord.Type {
	s.t.Helper()
	d := typerecord.Definition{Name: "quake", Version: version, Since: s.now.Add(-age), End: s.now.Add(life), Discover: []string{typerecord.Anyone}, Schema: []byte("{}")}
	request, err := d.Sign(s.now, owner, s.relay.Credential.ID())
	tb.Check(s.t, err)
	record, err := typerecord.Countersign(s.now, s.relay, request)
	tb.Check(s.t, err)
	opened, err := s.verifier.Open(s.now, record)
	tb.Check(s.t, err)
	return opened
}

func (s *fixture) confirm(by *identity.Identity, t *typerecord.Type) *typerecord.Type {
	s.t.Helper()
	confirmed, err := s.verifier.Confirm(s.now, by, t, nil)
	tb.Check(s.t, err)
	return confirmed
}

// Relays pass on what they hold, so gossip in any order must leave all with one record.
func TestGossipEndsInAgreement(t *testing.T) {
	s, chance := newFixture(t), rand.New(rand.NewPCG(1, 2))
	owners := []*identity.Identity{s.Issue("a", tb.Publish("quake")), s.Issue("b", tb.Publish("quake"))}
	var pool []*typerecord.Type
	for i := range 40 {
		claim := s.claim(owners[chance.IntN(2)], time.Duration(chance.IntN(2)), 1+chance.Uint64N(3), time.Hour)
		if i%4 == 0 {
			claim = s.confirm(s.issuer, claim)
		}
		pool = append(pool, claim)
	}
	for range 2000 {
		relays := make([]*typerecord.Type, 5)
		for i := range relays {
			relays[i] = pool[chance.IntN(len(pool))]
		}
		anyConfirmed := slices.ContainsFunc(relays, func(t *typerecord.Type) bool { return t.Issuer != nil })
		for rounds, changed := 0, true; changed; rounds++ {
			if changed = false; rounds > 20 {
				t.Fatal("the gossip does not end")
			}
			for _, pair := range chance.Perm(len(relays) * len(relays)) {
				to, from := &relays[pair/len(relays)], relays[pair%len(relays)]
				merged := typerecord.Merge(*to, from)
				*to, changed = merged, changed || merged != *to
			}
		}
		for _, held := range relays {
			if !held.Same(relays[0].Record()) || anyConfirmed != (held.Issuer != nil) {
				t.Fatalf("one relay holds %+v, and another %+v", held, relays[0])
			}
		}
	}
}

func TestAnUpdateKeepsAConfirmationThatItCrossed(t *testing.T) {
	s := newFixture(t)
	owner := s.Issue("owner", tb.Publish("quake"))
	first, second := s.confirm(s.issuer, s.claim(owner, 0, 1, time.Hour)), s.claim(owner, 0, 2, 3*time.Hour)
	record := typerecord.Merge(first, second).Record()
	merged, err := s.verifier.Open(s.now, record)
	if err != nil || merged.Version != 2 || merged.Issuer == nil || merged.FullyConfirmed() {
		t.Fatalf("got %+v, %v", merged, err)
	}
	if later, err := s.verifier.Open(s.now.Add(2*time.Hour), record); err != nil || later.Issuer != nil {
		t.Errorf("the confirmation outlasts the definition that it was for: %v", err)
	}
}

func TestAConfirmationIsOfOneClaimAndByTheIssuer(t *testing.T) {
	s := newFixture(t)
	owner, thief := s.Issue("owner", tb.Publish("quake")), s.Issue("thief", tb.Publish("quake"))
	genuine := s.confirm(s.issuer, s.claim(owner, 0, 1, time.Hour)).Record().Confirmation
	for name, claim := range map[string]*typerecord.Type{"another key": s.claim(thief, 0, 1, time.Hour), "another date": s.claim(owner, time.Minute, 1, time.Hour)} {
		record := claim.Record()
		record.Confirmation = genuine
		if opened, err := s.verifier.Open(s.now, record); err != nil || opened.Issuer != nil {
			t.Errorf("it serves %s: %v", name, err)
		}
	}
	for _, by := range []*identity.Identity{s.relay, s.Issue("delegate", tb.Role(identity.RoleIssuer), tb.Role(identity.RoleAdmin))} {
		if s.confirm(by, s.claim(thief, 0, 1, time.Hour)).Issuer != nil {
			t.Errorf("%s can confirm", by.Credential.Name())
		}
	}
}

func TestOnlyTheRelayThatWasAskedCountersigns(t *testing.T) {
	s := newFixture(t)
	request := s.claim(s.Issue("owner", tb.Publish("quake")), 0, 1, time.Hour).Record().Definition
	record, err := typerecord.Countersign(s.now, s.Issue("other", tb.Role(identity.RoleRelay)), request)
	tb.Check(t, err)
	if _, err := s.verifier.Open(s.now, record); !errors.Is(err, typerecord.ErrForged) {
		t.Errorf("got %v", err)
	}
}

func FuzzRecord(f *testing.F) {
	s := newFixture(f)
	genuine := s.confirm(s.issuer, s.claim(s.Issue("owner", tb.Publish("quake")), 0, 1, time.Hour))
	f.Add(genuine.Record().Encode())
	f.Fuzz(func(t *testing.T, text []byte) {
		record, err := typerecord.Decode(text)
		if err != nil {
			return
		}
		if opened, err := s.verifier.Open(s.now, record); err == nil && string(opened.Owner.Packet) != string(genuine.Owner.Packet) {
			t.Errorf("a definition that nobody signed is taken: %+v", opened)
		}
	})
}

// FuzzTerms signs what it is given, as a hostile owner can.
func FuzzTerms(f *testing.F) {
	s := newFixture(f)
	owner := s.Issue("owner", tb.Publish("quake"))
	f.Add([]byte(`{"since":"2000-01-01T00:00:00Z","discover":["site"],"parents":[{"name":"quake","since":"2000-01-01T00:00:00Z"}],"schema":{}}`))
	f.Fuzz(func(t *testing.T, terms []byte) {
		h := pla.Header{Kind: pla.KindDefinition, Ingress: s.relay.Credential.ID(), Type: "quake.deep", First: 1, Time: s.now, Expiry: s.now.Add(time.Hour)}
		n, err := wire.SignNotice(owner.Key, owner.Credential, h, terms)
		if err != nil {
			return
		}
		record, err := typerecord.Countersign(s.now, s.relay, typerecord.Signed{Credential: n.Chain, Packet: n.Packet})
		tb.Check(t, err)
		opened, err := s.verifier.Open(s.now, record)
		if errors.Is(err, typerecord.ErrForged) || err == nil && (opened.Name != h.Type || len(opened.Parents) > 1 || opened.Check(s.now) != nil) {
			t.Errorf("got %+v, %v", opened, err)
		}
	})
}
