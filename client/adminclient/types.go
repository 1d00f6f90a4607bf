package adminclient

import (
	"context"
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
	drafts, err := Do(ctx, c, admin.TypeDraft, admin.TypeName{Name: d.Name, Unique: unique})
	if err != nil {
		return nil, err
	}
	if len(drafts) != 1 || !isFor(drafts[0], d.Name, unique) {
		return nil, errOtherType
	}
	draft := drafts[0]
	d.Name, d.Version, d.Since, d.Parents = draft.Name, draft.Version, draft.Since, draft.Parents
	if draft.Reserved.After(d.End) {
		return nil, wire.Refuse(wire.Invalid, "the retired type of that name lasts until %s, and a new one cannot end sooner; give a later end",
			draft.Reserved.UTC().Format(time.RFC3339))
	}
	return c.putType(ctx, &d)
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
	owner, self := lineage[0].Owner.By, c.Credential()
	if owner.ID() != self.ID() && (owner.Name() != self.Name() || !typerecord.SameOrganisation(owner, self)) {
		return nil, admin.NotOwner(lineage[0])
	}
	d := lineage[0].Definition
	d.Version++
	change(&d)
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
