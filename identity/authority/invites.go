package authority

import (
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/names"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	maxInvites = 10_000
	maxUses    = 100_000
)

// An invite's uses are counted from the holders that it enrolled, so that one write
// both makes a credential and spends a use.
type invite struct {
	admin.Invited
	SecretHash []byte `json:"secret_hash"`
	Cancelled  bool   `json:"cancelled,omitzero"`
	// Restored says that it was cancelled by the restore of a backup.
	Restored bool `json:"restored,omitzero"`
	// Before is the number after which its holders' are counted, so that no two have one name.
	Before int `json:"before,omitzero"`
	// Ours says that its maker is an admin on record, so that its holders are too.
	Ours bool `json:"ours,omitzero"`

	number int         // below which no name of its own is free
	looks  names.Looks // of its name, once they are needed
}

var errNoIssuer = wire.Refuse(wire.NotGranted, "this relay's home has no issuer; ask the relay of the home that `weir init` made")

// Invite makes an invite. A repeated request gets the same one.
func (a *Authority) Invite(c admin.Caller, request admin.Invitation) ([]admin.Invited, *wire.Refusal) {
	unlock, r := a.lockFor(c)
	defer unlock()
	if r != nil {
		return nil, r
	}
	t, id := a.Trust(), admin.InviteID(request.SecretHash)
	switch {
	case t.issuer == nil:
		return nil, errNoIssuer
	case a.invites[id] != nil:
		return a.describeInvites(c.Now, a.invites[id]), nil
	case len(request.SecretHash) != sha256.Size || request.Uses < 1 || request.Uses > maxUses || request.Lasts <= 0:
		return nil, wire.Refuse(wire.Invalid, "an invite needs a secret, from 1 to %d uses, and some time to last", maxUses)
	case len(a.invites) >= maxInvites:
		return nil, wire.Refuse(wire.TooLarge, "the relay holds its limit of %d invites; use one with --uses for a fleet", maxInvites)
	}
	i := &invite{SecretHash: request.SecretHash, Ours: a.onRecord(c)}
	i.Invited = admin.Invited{Terms: request.Terms, ID: id, Uses: request.Uses, Expires: c.Now.Add(request.Lasts.Duration()).UTC()}
	last := i.Name
	if i.Uses > 1 {
		i.Before = a.lastNumber(c.Now, i.Name)
		last = i.numbered(i.Before + i.Uses)
	}
	if r := a.checkChosenName(c.Now, last, identity.ID{}); r != nil {
		return nil, r
	}
	// A trial finds now what would otherwise fail for the invited.
	trial, _, _ := ed25519.GenerateKey(nil)
	if _, err := i.issue(c.Now, t, newcomer{key: trial}, last); err != nil {
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	}
	if r := a.db.Refusal(a.tables.invites.Put(id, *i)); r != nil {
		return nil, r
	}
	a.invites[id] = i
	a.db.Audit(c.Entry("invite", fmt.Sprintf("%q, %s, for %d; publish %q, subscribe %q, roles %q", i.Name, id, i.Uses, i.Publish, i.Subscribe, i.Roles)))
	return a.describeInvites(c.Now, i), nil
}

// lastNumber returns the highest N for which name-N is one of our holders, or an invite may yet give it or may have since a backup.
func (a *Authority) lastNumber(now time.Time, name string) (last int) {
	for _, h := range a.register.where(func(h *holder) bool { return h.Share == "" && strings.HasPrefix(h.Name, name+"-") }) {
		if n, err := strconv.ParseUint(h.Name[len(name)+1:], 10, 30); err == nil {
			last = max(last, int(n))
		}
	}
	for _, i := range a.invites {
		if i.Name == name && i.Uses > 1 && (i.Restored || i.state(now, a.Trust()) == "open") {
			last = max(last, i.Before+i.Uses)
		}
	}
	return last
}

// claims returns the invite's terms, with any that `weir grant` has changed.
func (i *invite) claims(now time.Time, t *Trust) (identity.Claims, error) {
	claims, err := i.Claims(now)
	claims.Allowance = claims.Allowance.WithDefaults()
	t.amendments.amend(&claims, []string{inviteEntry(i.ID)}, true)
	return claims, err
}

// issue makes the credential of a holder.
func (i *invite) issue(now time.Time, t *Trust, n newcomer, name string) (*identity.Credential, error) {
	claims, err := i.claims(now, t)
	if err != nil {
		return nil, err
	}
	claims.Name, claims.Invite, claims.SingleUse, claims.Custodian = name, i.ID, i.Uses == 1, n.custodian
	return t.issuer.Issue(n.key, claims)
}

func (i *invite) state(now time.Time, t *Trust) string {
	switch {
	case t.revoked.Has(inviteEntry(i.ID)):
		return "revoked"
	case i.Used >= i.Uses:
		return "spent"
	case i.Cancelled:
		return "cancelled"
	case !now.Before(i.Expires):
		return "expired"
	default:
		return "open"
	}
}

func (a *Authority) describeInvites(now time.Time, invites ...*invite) (list []admin.Invited) {
	t := a.Trust()
	for _, i := range invites {
		shown := i.Invited
		if claims, err := i.claims(now, t); err == nil && claims.Revision > 0 {
			shown.Terms = admin.TermsOf(&claims)
		}
		shown.State, shown.Root, shown.Address = i.state(now, t), t.Self.Root(), a.setup.Public
		list = append(list, shown)
	}
	return list
}

// Invites returns every invite, in the order in which they end.
func (a *Authority) Invites(now time.Time) []admin.Invited {
	a.writing.Lock()
	defer a.writing.Unlock()
	return a.describeInvites(now, slices.SortedFunc(maps.Values(a.invites), func(x, y *invite) int { return x.Expires.Compare(y.Expires) })...)
}

// findInvite takes an id, or a name that one invite has, or else one open invite.
func (a *Authority) findInvite(target string) (*invite, *wire.Refusal) {
	if i := a.invites[target]; i != nil {
		return i, nil
	}
	named := slices.DeleteFunc(slices.Collect(maps.Values(a.invites)), func(i *invite) bool { return i.Name != target })
	if len(named) > 1 {
		named = slices.DeleteFunc(named, func(i *invite) bool { return i.state(time.Now(), a.Trust()) != "open" })
	}
	if len(named) != 1 {
		return nil, wire.Refuse(wire.Invalid, "no one invite is called %.80q; give an id from `weir invites`", target)
	}
	return named[0], nil
}

// CancelInvite ends an invite, and leaves alone those who have used it.
func (a *Authority) CancelInvite(c admin.Caller, target admin.Target) ([]admin.Invited, *wire.Refusal) {
	unlock, r := a.lockFor(c)
	defer unlock()
	if r != nil {
		return nil, r
	}
	i, r := a.findInvite(target.Target)
	if r == nil {
		r = a.cancel(i)
	}
	if r != nil {
		return nil, r
	}
	a.db.Audit(c.Entry("cancel", fmt.Sprintf("the invite %q, %s", i.Name, i.ID)))
	return a.describeInvites(c.Now, i), nil
}

func (a *Authority) cancel(i *invite) *wire.Refusal {
	cancelled := *i
	cancelled.Cancelled = true
	r := a.db.Refusal(a.tables.invites.Put(i.ID, cancelled))
	if r == nil {
		i.Cancelled = true
	}
	return r
}
