package authority_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/records"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

func inheritNothing(time.Time, identity.ID, identity.ID) *wire.Refusal { return nil }

func (f *fixture) issuer() *identity.Identity {
	id, err := f.home.Issuer()
	tb.Check(f.t, err)
	return id
}

func (f *fixture) connect(cred *identity.Credential) *identity.Credential {
	f.t.Helper()
	known, r := f.Authenticate(f.now, cred, false)
	f.want("", r)
	return known.Credential
}

func TestAHolderOfASingleUseInviteIsNamedEvenIfItsCredentialDoesNotSaySo(t *testing.T) {
	for _, tc := range []struct {
		name              string
		uses              int
		invites, auditLog bool // whether the relay still has them
		stranger          bool
	}{
		{"gauge-1", 1, true, false, false},
		{"gauge-1", 1, false, true, false},
		{"gauge", 1, false, false, false},
		{"gauge-1", 1, false, false, true},
		{"gauge", 2, true, true, true},
		{"gauge", 2, false, true, true},
		{"gauge", 2, false, false, true},
	} {
		f := newFixture(t)
		cred, r := f.enrol(f.invite(tc.name, tc.uses), tb.NewKey(t))
		f.want("", r)
		if cred.Stranger() != (tc.uses > 1) {
			t.Errorf("%+v: a new holder is a stranger: %t", tc, cred.Stranger())
		}
		steps := cred.Steps()[:1]
		steps[0].SingleUse = false
		silent, err := f.issuer().Reissue(steps)
		tb.Check(t, err)
		unsaid := regexp.MustCompile(`"(invite_uses|stranger|last_sponsor)":[^,]*,`)
		items, err := records.Backup(f.store)
		tb.Check(t, err)
		f.store = new(memoryStore)
		for _, item := range items {
			if item.Key == "" && tc.auditLog {
				tb.Check(t, f.store.Append(item.Value))
			} else if item.Key != "" && (tc.invites || !strings.HasPrefix(item.Key, "invite.")) {
				tb.Check(t, f.store.Put(item.Key, unsaid.ReplaceAll(item.Value, nil)))
			}
		}
		f.restart()
		listed := func() bool {
			all := f.Holders(f.now)
			return all[slices.IndexFunc(all, func(h admin.Holder) bool { return h.ID == cred.ID() })].Stranger
		}
		before := listed()
		if got := f.connect(silent); got.Stranger() != tc.stranger || before != tc.stranger || listed() != tc.stranger || got.Sponsor() != cred.Sponsor() {
			t.Errorf("%+v: stranger: %t, listed as %t and then %t; sponsor: %s", tc, got.Stranger(), before, listed(), got.Sponsor())
		}
	}
}

func TestADelegateCannotMakeAHolderOfASharedInviteNamed(t *testing.T) {
	f, key := newFixture(t), tb.NewKey(t)
	delegate, r := f.enrol(f.invite("delegate", 1, identity.RoleIssuer), key)
	f.want("", r)
	shared, r := f.enrol(f.invite("fleet", 2), tb.NewKey(t))
	f.want("", r)
	claims := shared.Claims()
	claims.Name, claims.SingleUse = "chosen", true
	posing, err := (&identity.Identity{Key: key, Credential: delegate}).Issue(shared.Key(), claims)
	tb.Check(t, err)
	for _, cred := range []*identity.Credential{posing, shared} {
		known, r := f.Authenticate(f.now, cred, true)
		f.want("", r)
		if !known.Credential.Stranger() {
			t.Errorf("%q is named after a renewal", cred.Name())
		}
	}
}

func TestANewKeyIsNoNewSponsor(t *testing.T) {
	f := newFixture(t)
	for _, first := range []*identity.Credential{f.home.Credential(), f.member("admin", identity.RoleAdmin)} {
		cred := first
		for range 3 {
			var r *wire.Refusal
			cred, r = f.rotate(cred, inheritNothing)
			f.want("", r)
			if cred.Sponsor() != first.Sponsor() || cred.Stranger() {
				t.Errorf("%q went from %s to %s", cred.Name(), first.Sponsor(), cred.Sponsor())
			}
		}
	}
}
