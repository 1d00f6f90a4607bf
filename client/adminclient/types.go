package adminclient

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
)

// FindTypes asks for one answer after another, until it has the query's limit or, with none, all.
func FindTypes(ctx context.Context, c *Conn, q admin.TypeQuery) (all []admin.TypeSummary, _ error) {
	for limit := q.Limit; ; q.After = all[len(all)-1].Name {
		q.Limit = admin.MaxFound
		if limit > 0 {
			q.Limit = min(admin.MaxFound, limit-len(all))
		}
		found, err := Do(ctx, c, admin.TypeFind, q)
		all = append(all, found...)
		if err != nil || len(found) < q.Limit || len(all) == limit {
			return all, err
		}
	}
}

// ShowType returns a type and then its parents, the highest first. It verifies them by the
// caller's own roots and revocations.
func ShowType(ctx context.Context, c *Conn, name string) (lineage []*typerecord.Type, _ error) {
	records, err := Do(ctx, c, admin.TypeShow, admin.TypeName{Name: name})
	if err != nil {
		return nil, err
	}
	for i, r := range records {
		t, err := c.openType(r)
		if err != nil {
			return nil, err
		}
		if t.Retired || i == 0 && t.Name != name || i > 0 && !slices.ContainsFunc(lineage[0].Parents, t.AsParent().Equal) {
			return nil, errOtherType
		}
		lineage = append(lineage, t)
	}
	if len(lineage) == 0 {
		return nil, errOtherType
	}
	return lineage, nil
}

var errOtherType = wire.Refuse(wire.Untrusted, "the relay answered with another type than the one asked for; use another relay")

func (c *Conn) openType(r typerecord.Record) (*typerecord.Type, error) {
	judge := typerecord.Verifier{
		Verify:  func(chain string) *identity.Credential { cred, _ := c.self.Roots().Verify(chain); return cred },
		Revoked: func(cred *identity.Credential) bool { return c.self.Revoked().Check(cred) != nil },
	}
	t, err := judge.Open(time.Now(), r)
	if err != nil {
		return nil, wire.Refuse(wire.Untrusted, "this client cannot verify what the relay showed: %v", err)
	}
	return t, nil
}

// CreateType claims the name in d, or with unique one below it that the relay chooses.
func CreateType(ctx context.Context, c *Conn, d typerecord.Definition, unique bool) (*typerecord.Type, error) {
	draft, err := draftType(ctx, c, admin.TypeName{Name: d.Name, Unique: unique})
	if err != nil {
		return nil, err
	}
	d.Name, d.Version, d.Since, d.Parents, d.Assign, d.Kept = draft.Name, draft.Version, draft.Since, draft.Parents, draft.Assign, draft.Kept
	switch {
	case draft.Kept, !draft.Reserved.After(d.End):
	case draft.Assigned || draft.Assign != nil:
		d.End = draft.Reserved // the end was another owner's choice
	default:
		return nil, wire.Refuse(wire.Invalid, "the retired type of that name lasts until %s, and a new one cannot end sooner; give a later end",
			draft.Reserved.UTC().Format(time.RFC3339))
	}
	return c.putType(ctx, &d)
}

func draftType(ctx context.Context, c *Conn, asked admin.TypeName) (admin.Draft, error) {
	drafts, err := Do(ctx, c, admin.TypeDraft, asked)
	if err != nil {
		return admin.Draft{}, err
	}
	if len(drafts) != 1 || !isFor(drafts[0], asked.Name, asked.Unique) {
		return admin.Draft{}, errOtherType
	}
	draft := drafts[0]
	if asked.To != "" && draft.Assign == nil {
		return draft, wire.Refuse(wire.NotGranted, "this relay cannot reassign types; upgrade it")
	}
	// An admin must not be made to sign a name away to another party than it meant.
	to := cmp.Or(asked.To, c.Credential().ID().String())
	if a := draft.Assign; a != nil && to != a.OwnerName && !strings.EqualFold(to, a.Owner.String()) {
		return draft, errOtherType
	}
	return draft, nil
}

func isFor(d admin.Draft, name string, unique bool) bool {
	if !unique {
		return d.Name == name
	}
	label, below := strings.CutPrefix(d.Name, name+".")
	return below && !strings.Contains(label, ".") && event.CheckType(d.Name) == nil
}

// ChangeType signs the next version of one of the caller's types.
func ChangeType(ctx context.Context, c *Conn, name string, change func(*typerecord.Definition)) (*typerecord.Type, error) {
	lineage, err := ShowType(ctx, c, name)
	if err != nil {
		return nil, err
	}
	// A party keeps its name when it replaces its key. Whether it did is for the relay to say.
	t, self := lineage[0], c.Credential()
	if t.OwnerID() != self.ID() && (t.OwnerName() != self.Name() || !identity.SameOrganisation(t.Owner.By, self)) {
		return nil, admin.NotOwner(t)
	}
	d := t.Definition
	d.Version, d.Assign = d.Version+1, nil
	change(&d)
	return c.putType(ctx, &d)
}

// RetireType ends one of the caller's types. An admin can also end any other of its organisation,
// whose name is then kept for the admins.
func RetireType(ctx context.Context, c *Conn, name string) (*typerecord.Type, error) {
	t, refusal := ChangeType(ctx, c, name, func(d *typerecord.Definition) { d.Retired = true })
	if _, refused := errors.AsType[*wire.Refusal](refusal); !refused || !c.Credential().Has(identity.RoleAdmin) {
		return t, refusal
	}
	draft, err := draftType(ctx, c, admin.TypeName{Name: name, To: c.Credential().ID().String()})
	switch {
	case err != nil:
		return nil, err
	case draft.Reserved.IsZero():
		return nil, refusal
	default:
		return c.putOrder(ctx, draft, reservation())
	}
}

// ReassignType has an admin give a type to a party, named by its name or its id. If no type of
// that name is in force, the party may create it.
func ReassignType(ctx context.Context, c *Conn, name, to string) (*typerecord.Type, error) {
	draft, err := draftType(ctx, c, admin.TypeName{Name: name, To: to})
	if err != nil {
		return nil, err
	}
	if !draft.Live {
		return c.putOrder(ctx, draft, reservation())
	}
	lineage, err := ShowType(ctx, c, name)
	if err != nil {
		return nil, err
	}
	return c.putOrder(ctx, draft, lineage[0].Definition)
}

// reservationLife is how long a name that had no type is kept for the party that it is given to.
const reservationLife = 30 * 24 * time.Hour

// reservation returns the terms that keep a name, and bind nobody.
func reservation() typerecord.Definition {
	return typerecord.Definition{Retired: true, Discover: []string{typerecord.Granted}, Schema: []byte("{}")}
}

func (c *Conn) putOrder(ctx context.Context, draft admin.Draft, d typerecord.Definition) (*typerecord.Type, error) {
	d.Name, d.Version, d.Since, d.End, d.Assign, d.Kept = draft.Name, draft.Version, draft.Since, draft.Reserved, draft.Assign, draft.Kept
	if d.End.IsZero() {
		d.End = time.Now().Add(reservationLife)
	}
	return c.putType(ctx, &d)
}

func (c *Conn) putType(ctx context.Context, d *typerecord.Definition) (*typerecord.Type, error) {
	request, err := d.Sign(time.Now(), &identity.Identity{Key: c.key, Credential: c.Credential()}, c.greeting.Relay.ID())
	if err != nil {
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	}
	records, err := Do(ctx, c, admin.TypePut, request)
	if err != nil {
		return nil, err
	}
	if len(records) != 1 || string(records[0].Definition.Packet) != string(request.Packet) {
		return nil, errOtherType
	}
	return c.openType(records[0])
}
