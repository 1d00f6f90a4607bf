package authority_test

import (
	"crypto/ed25519"
	"errors"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/names"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

func newPublic(t *testing.T) ed25519.PublicKey { return tb.NewKey(t).Public().(ed25519.PublicKey) }

func proving(token admin.Token, key ed25519.PublicKey, name string) *wire.Enrolment {
	return &wire.Enrolment{Invite: admin.InviteID(token.SecretHash()), Proof: token.Proof(key, name), Name: name}
}

// ask enrols a new key, and returns the name that it got.
func (f *fixture) ask(want wire.Reason, token admin.Token, name string) string {
	f.t.Helper()
	key := newPublic(f.t)
	cred, r := f.Enrol(f.now, netip.IPv6Loopback(), key, proving(token, key, name))
	if r == nil && want != "" || r != nil && r.Reason != want {
		f.t.Fatalf("asking for %q: got %v, want %q", name, r, want)
	}
	if r != nil {
		return ""
	}
	return cred.Name()
}

// issueReserves does what `weir issue` does first, as another process.
func (f *fixture) issueReserves(name string) bool {
	f.t.Helper()
	issuer, err := f.home.Issuer()
	revoked, other := f.home.Revoked()
	tb.Check(f.t, errors.Join(err, other))
	_, err = names.New(f.home.NamesPath()).Reserve(name, "out", names.Standing{Now: f.now, Revoked: revoked, Issuer: issuer.Credential})
	if _, taken := errors.AsType[names.TakenError](err); !taken {
		tb.Check(f.t, err)
	}
	return err == nil
}

func TestAProofServesOnlyItsOwnKeyAndName(t *testing.T) {
	f := newFixture(t)
	token, key, thief := f.invite("buoy", 5), newPublic(t), newPublic(t)
	seen := proving(token, key, "north")
	renamed, fromStore := *seen, admin.Token{}
	renamed.Name = "south"
	copy(fromStore.Secret[:], token.SecretHash())
	for _, c := range []struct {
		key     ed25519.PublicKey
		request *wire.Enrolment
	}{
		{thief, seen}, {key, &renamed}, {thief, &wire.Enrolment{Secret: seen.Proof}}, {thief, &wire.Enrolment{Invite: seen.Invite}},
		{thief, &wire.Enrolment{Invite: seen.Invite, Proof: fromStore.Proof(thief, "")}},
	} {
		_, r := f.Enrol(f.now, netip.IPv6Loopback(), c.key, c.request)
		f.want(wire.Untrusted, r)
	}
	cred, r := f.Enrol(f.now, netip.IPv6Loopback(), key, seen)
	if f.want("", r); cred.Name() != "north" {
		t.Errorf("the name is %q", cred.Name())
	}
}

func TestASharedInviteGivesOnlyNamesThatAreWorthNothing(t *testing.T) {
	f := newFixture(t)
	fleet, other := f.invite("buoy", 50), f.invite("kite", 20)
	f.invite("promised", 1)
	for _, name := range []string{"usgs", "alice", "lost"} {
		f.member(name)
	}
	_, r := f.Revoke(f.operator(), admin.Target{Target: "lost"})
	f.want("", r)
	_, r = f.AddTrust(f.operator(), admin.Trusted{Name: "coastguard", Key: newPublic(t), Types: []string{"quake"}})
	f.want("", r)
	for _, name := range []string{
		"usgs", "USGS", "u\u0455gs", "ｕｓｇｓ", "usgs\ufe0f", "AIice", "ALICE", "a1ice", "lost", "Lost", "promised", "prornised", "issuer", "ISSUER", "Relay", "0perator",
		"coastguard", "Coastguard", "buoy", "kite", "kite-10", "kite-l0", "open", "oidc-ci", admin.InviteID(other.SecretHash()),
	} {
		f.ask(wire.NotGranted, fleet, name)
	}
	f.ask(wire.Invalid, fleet, "coastguard/usgs")
	f.ask(wire.Invalid, fleet, "10.0.0.1")
	var got []string
	for _, name := range []string{"buoy-2", "", "", "mail", "mall", "kite-21"} {
		got = append(got, f.ask("", fleet, name))
	}
	if want := []string{"buoy-2", "buoy-3", "buoy-4", "mail", "mall", "kite-21"}; !slices.Equal(got, want) {
		t.Errorf("the names are %q, want %q", got, want)
	}
	f.restart()
	f.ask(wire.NotGranted, other, "mail")
}

func TestANameIsFreeOnceItsHolderIsGone(t *testing.T) {
	f := newFixture(t)
	invite := func(want wire.Reason, name, secret string) (token admin.Token) {
		t.Helper()
		copy(token.Secret[:], secret)
		terms := admin.Terms{Name: name, TTL: 3600, Renewable: 7200}
		_, r := f.Invite(f.operator(), admin.Invitation{Terms: terms, SecretHash: token.SecretHash(), Uses: 1, Lasts: 3600})
		f.want(want, r)
		return token
	}
	spare := invite("", "sensor", "spare")
	old := f.member("sensor")
	f.ask(wire.NotGranted, spare, "")
	_, r := f.rotate(old, func(time.Time, identity.ID, identity.ID) *wire.Refusal { return nil })
	f.want("", r)
	f.now = f.now.Add(2 * time.Hour) // the old key is refused, and the new one can renew
	for _, name := range []string{"sensor", "relay", "a/b"} {
		invite(wire.Invalid, name, "early")
		_, r = f.AddTrust(f.operator(), admin.Trusted{Name: name, Key: newPublic(t), Types: []string{"quake"}})
		f.want(wire.Invalid, r)
	}
	_, r = f.Revoke(f.operator(), admin.Target{Target: "sensor"})
	f.want("", r)
	second, r := f.enrol(invite("", "sensor", "second"), tb.NewKey(t))
	f.want("", r)

	f.now = f.now.Add(3 * time.Hour)
	f.ask("", invite("", "sensor", "third"), "")
	_, r = f.Extend(f.operator(), admin.Extension{Target: second.ID().String(), Renewable: 3600})
	f.want(wire.Invalid, r)
}

func TestIssueAndTheRelayKnowEachOthersNames(t *testing.T) {
	f := newFixture(t)
	fleet := f.invite("buoy", 5)
	f.ask("", fleet, "north")
	if f.issueReserves("north") || !f.issueReserves("south") {
		t.Fatal("issue takes a name that has been given, or refuses a free one")
	}
	f.ask(wire.NotGranted, fleet, "south")

	// A crash cuts a line short, and then the file is lost.
	text, err := os.ReadFile(f.home.NamesPath())
	tb.Check(t, errors.Join(err, os.WriteFile(f.home.NamesPath(), append(text, `{"name":"cut`...), 0o600)))
	f.ask("", fleet, "east")
	if f.issueReserves("east") {
		t.Error("the name after a broken line is lost")
	}
	tb.Check(t, os.Remove(f.home.NamesPath()))
	f.restart()
	f.Maintain(f.now)
	if f.issueReserves("north") {
		t.Error("the names are not written again from the store")
	}
}
