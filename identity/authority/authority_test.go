package authority_test

import (
	"crypto/ed25519"
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
)

// A memoryStore outlasts a restart, and fails when it is told to.
type memoryStore struct {
	records.Memory
	fault error
}

func (s *memoryStore) Put(key string, value []byte) error {
	if s.fault != nil {
		return s.fault
	}
	return s.Memory.Put(key, value)
}

// A fixture is the authority of a home that `weir init` has made.
type fixture struct {
	*authority.Authority
	t       *testing.T
	home    *home.Home
	store   *memoryStore
	now     time.Time
	changes int
}

func newFixture(t *testing.T) *fixture {
	key, err := age.GenerateX25519Identity()
	tb.Check(t, err)
	lock := home.Lock{AgeIdentity: filepath.Join(t.TempDir(), "age-identity")}
	tb.Check(t, os.WriteFile(lock.AgeIdentity, []byte(key.String()), 0o600))
	f := &fixture{t: t, store: new(memoryStore), now: time.Now()}
	f.home, err = home.Init(t.TempDir(), home.InitOptions{Lock: lock, Now: f.now.Add(-time.Hour)})
	tb.Check(t, err)
	f.restart()
	return f
}

func (f *fixture) restart() {
	log := slog.New(slog.DiscardHandler)
	db, err := records.Open(f.store, log)
	tb.Check(f.t, err)
	f.Authority, err = authority.New(f.now, authority.Setup{Home: f.home, Records: db, Log: log, Policy: async.NewPointer(policies.Default()), Changed: func() { f.changes++ }})
	tb.Check(f.t, err)
	db.Started()
}

func (f *fixture) as(cred *identity.Credential) admin.Caller {
	return admin.Caller{Credential: cred, Now: f.now}
}

func (f *fixture) operator() admin.Caller { return f.as(f.home.Credential()) }

// invite returns a token whose credentials last an hour, and renew for a day.
func (f *fixture) invite(name string, uses int, roles ...identity.Role) (token admin.Token) {
	f.t.Helper()
	copy(token.Secret[:], name)
	terms := admin.Terms{Name: name, Roles: roles, Publish: []string{"quake"}, TTL: 3600, Renewable: 24 * 3600}
	_, r := f.Invite(f.operator(), admin.Invitation{Terms: terms, SecretHash: token.SecretHash(), Uses: uses, Lasts: 3600})
	f.want("", r)
	return token
}

func (f *fixture) enrol(token admin.Token, key ed25519.PrivateKey) (*identity.Credential, *wire.Refusal) {
	return f.Enrol(f.now, netip.IPv6Loopback(), key.Public().(ed25519.PublicKey), &wire.Enrolment{Secret: token.Secret[:]})
}

func (f *fixture) member(name string, roles ...identity.Role) *identity.Credential {
	f.t.Helper()
	cred, r := f.enrol(f.invite(name, 1, roles...), tb.NewKey(f.t))
	f.want("", r)
	return cred
}

func (f *fixture) rotate(old *identity.Credential, inherit authority.Inherit) (*identity.Credential, *wire.Refusal) {
	key := tb.NewKey(f.t)
	request := admin.Rotation{Key: key.Public().(ed25519.PublicKey), Proof: ed25519.Sign(key, admin.RotationMessage(old.ID())), Overlap: 60}
	issued, r := f.Rotate(f.as(old), request, inherit)
	if r != nil {
		return nil, r
	}
	return f.Verify(issued[0].Credential), nil
}

// want takes "" for no refusal.
func (f *fixture) want(reason wire.Reason, r *wire.Refusal) {
	f.t.Helper()
	if r == nil && reason != "" || r != nil && r.Reason != reason {
		f.t.Fatalf("got %v, want %q", r, reason)
	}
}

func (f *fixture) wantAccess(reason wire.Reason, cred *identity.Credential) *identity.Credential {
	f.t.Helper()
	known, r := f.Authenticate(f.now, cred, false)
	f.want(reason, r)
	return known.Credential
}

func TestAnInviteCountsItsUsesAcrossARestart(t *testing.T) {
	f := newFixture(t)
	token, key := f.invite("buoy", 2), tb.NewKey(t)
	first, r := f.enrol(token, key)
	f.want("", r)
	f.restart()
	again, r := f.enrol(token, key)
	f.want("", r)
	if again.Hash() != first.Hash() {
		t.Error("a key that asked again got another credential")
	}
	_, r = f.enrol(token, tb.NewKey(t))
	f.want("", r)
	_, r = f.enrol(token, tb.NewKey(t))
	f.want(wire.Expired, r)
}

func TestAChangeThatTheStoreRefusesHasNoEffect(t *testing.T) {
	f := newFixture(t)
	token, sensor := f.invite("buoy", 1), f.member("sensor")
	f.store.fault = errors.New("the disk is full")
	_, r := f.enrol(token, tb.NewKey(t))
	f.want(wire.Unavailable, r)
	_, r = f.Revoke(f.operator(), admin.Target{Target: "sensor"})
	f.want(wire.Unavailable, r)

	f.store.fault = nil
	f.wantAccess("", sensor)
	_, r = f.enrol(token, tb.NewKey(t))
	f.want("", r)
}

func TestACredentialRenewsUntilItsLastDate(t *testing.T) {
	f := newFixture(t)
	sensor := f.member("sensor")
	f.now = f.now.Add(2 * time.Hour)
	tb.Check(t, f.wantAccess("", sensor).ValidAt(f.now))
	f.now = f.now.Add(24 * time.Hour)
	f.wantAccess(wire.Expired, sensor)
	_, r := f.Extend(f.operator(), admin.Extension{Target: "sensor", Renewable: 3600})
	f.want("", r)
	f.wantAccess("", sensor)
}

func TestARevocationCoversEveryKeyOfAParty(t *testing.T) {
	f := newFixture(t)
	old, other := f.member("sensor"), f.member("other")
	next, r := f.rotate(old, func(time.Time, identity.ID, identity.ID) *wire.Refusal { return nil })
	f.want("", r)
	before := f.changes
	_, r = f.Revoke(f.operator(), admin.Target{Target: old.ID().String()})
	f.want("", r)
	if f.changes != before+1 {
		t.Errorf("live connections were told %d times", f.changes-before)
	}
	f.restart()
	f.wantAccess(wire.Revoked, old)
	f.wantAccess(wire.Revoked, next)
	f.wantAccess("", other)
}

func TestAKeyIsReplacedOnlyOnceItsListingsHavePassedOn(t *testing.T) {
	f := newFixture(t)
	old := f.member("sensor")
	_, r := f.rotate(old, func(time.Time, identity.ID, identity.ID) *wire.Refusal {
		return wire.Defer(wire.Unavailable, 0, "not now")
	})
	f.want(wire.Unavailable, r)
	next, r := f.rotate(old, func(time.Time, identity.ID, identity.ID) *wire.Refusal { return nil })
	f.want("", r)
	f.wantAccess("", old)
	f.now = f.now.Add(time.Minute)
	f.wantAccess(wire.Revoked, old)
	f.wantAccess("", next)
}

func TestARevokedAdminChangesNothing(t *testing.T) {
	f := newFixture(t)
	eve := f.member("eve", identity.RoleAdmin)
	for _, self := range []string{"operator", f.Trust().Self.ID().String()} {
		_, r := f.Revoke(f.operator(), admin.Target{Target: self})
		f.want(wire.Invalid, r)
	}
	_, r := f.Revoke(f.operator(), admin.Target{Target: "eve"})
	f.want("", r)
	_, r = f.Revoke(f.as(eve), admin.Target{Target: "operator"})
	f.want(wire.Revoked, r)
}

func TestAPartnerCountsOnlyWhileItsRootIsTrusted(t *testing.T) {
	f, partner := newFixture(t), tb.NewOrganisation(t)
	ours, theirs, theirAdmin := f.member("sensor"), partner.Issue("buoy").Credential, partner.Issue("admin", tb.Role(identity.RoleAdmin)).Credential
	_, r := f.AddTrust(f.operator(), admin.Trusted{Name: "partner", Key: partner.Issuer().Roots.Keys()[0], Types: []string{"quake"}})
	f.want("", r)
	f.wantAccess("", f.Verify(theirs.String()))

	f.LearnRevocations(f.now, f.Verify(theirAdmin.String()), []string{theirs.ID().String(), ours.ID().String()})
	f.wantAccess(wire.Revoked, f.Verify(theirs.String()))
	f.wantAccess("", ours)

	_, r = f.RemoveTrust(f.operator(), admin.Target{Target: "partner"})
	f.want("", r)
	if f.Verify(theirs.String()) != nil {
		t.Error("a remembered chain outlasts the trust in its root")
	}
}

func TestOnlyHoldersOnRecordSurviveAStolenIssuer(t *testing.T) {
	f := newFixture(t)
	issuer, err := f.home.Issuer()
	tb.Check(t, err)
	sensor, token := f.member("sensor"), f.invite("buoy", 1)
	forged := tb.NewOrganisation(t).Below(issuer).Issue("forged", tb.Renewing(time.Hour, time.Hour)).Credential
	_, err = f.home.RotateIssuer(home.Rotation{Now: f.now, Stolen: true})
	tb.Check(t, err)
	f.restart()

	if f.wantAccess("", sensor).Sponsors()[0].ID == issuer.Credential.ID() {
		t.Error("the holder is still under the stolen issuer")
	}
	f.wantAccess(wire.Revoked, forged)
	_, r := f.enrol(token, tb.NewKey(t))
	f.want(wire.Revoked, r)
}
