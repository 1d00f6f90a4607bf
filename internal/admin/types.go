package admin

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/typerecord"
	"github.com/weir-relay/weir/internal/wire"
)

// The calls about owned types, which any party may make.
const (
	TypeDraft Method[TypeName, Draft]                      = "type.draft"
	TypePut   Method[typerecord.Signed, typerecord.Record] = "type.put"
	TypeFind  Method[TypeQuery, TypeSummary]               = "type.find"
	// TypeShow answers with the type, and then those that it inherits from.
	TypeShow Method[TypeName, typerecord.Record] = "type.show"
)

// MaxFound is the most types in one answer.
const MaxFound = 1000

// A TypeName names a type. For a draft, Unique has the relay add a label to it.
type TypeName struct {
	Name   string `json:"name"`
	Unique bool   `json:"unique,omitzero"`
}

// A Draft is the part of a new deed that only the relay knows.
type Draft struct {
	Name    string              `json:"name"`
	Version uint64              `json:"version"`
	Since   time.Time           `json:"since"`
	Parents []typerecord.Parent `json:"parents,omitempty"`
	// Reserved is when the caller's retired type of that name ends. The new one may not end sooner.
	Reserved time.Time `json:"reserved,omitzero"`
}

// A TypeQuery asks for the types that meet all that it states, in the order of their names.
type TypeQuery struct {
	// Words must each occur in the name or the description, in either case.
	Words string `json:"words,omitempty"`
	Owner string `json:"owner,omitempty"` // an id or a name
	// From and Until are a span of time, at some point of which the type is in force.
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Created is the earliest time of its claim.
	Created time.Time `json:"created,omitzero"`
	After   string    `json:"after,omitempty"` // a name, to go on from
	Limit   int       `json:"limit,omitzero"`
}

// A TypeSummary is what a search says of a type.
type TypeSummary struct {
	Name        string      `json:"name"`
	Description string      `json:"description"`
	Owner       identity.ID `json:"owner"`
	OwnerName   string      `json:"owner_name"`
	Version     uint64      `json:"version"`
	Created     time.Time   `json:"created"`
	Start       time.Time   `json:"start"`
	End         time.Time   `json:"end"`
	Confirmed   bool        `json:"confirmed"`
	Retired     bool        `json:"retired,omitzero"`
}

// Summarise returns what a search would say of t.
func Summarise(t *typerecord.Type) TypeSummary {
	s := TypeSummary{
		Name: t.Name, Description: t.Description, Owner: t.Owner.By.ID(), OwnerName: t.Owner.By.Name(), Version: t.Version,
		Created: t.Since.UTC(), Start: t.Start.UTC(), End: t.End, Confirmed: t.Issuer != nil, Retired: t.Retired,
	}
	if s.Start.IsZero() {
		s.Start = s.Created
	}
	return s
}

// FindTypes asks for one answer after another, until it has the query's limit or, with none, all.
func FindTypes(ctx context.Context, c *Conn, q TypeQuery) (all []TypeSummary, _ error) {
	for limit := q.Limit; ; q.After = all[len(all)-1].Name {
		if q.Limit = MaxFound; limit > 0 {
			q.Limit = min(MaxFound, limit-len(all))
		}
		found, err := Do(ctx, c, TypeFind, q)
		if all = append(all, found...); err != nil || len(found) < q.Limit || len(all) == limit {
			return all, err
		}
	}
}

// ShowType returns a type and then its parents, the highest first. It verifies them by the
// caller's own roots and revocations.
func ShowType(ctx context.Context, c *Conn, name string) (lineage []*typerecord.Type, _ error) {
	records, err := Do(ctx, c, TypeShow, TypeName{Name: name})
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
	drafts, err := Do(ctx, c, TypeDraft, TypeName{d.Name, unique})
	if err != nil {
		return nil, err
	}
	if len(drafts) != 1 || !drafts[0].isFor(d.Name, unique) {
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

func (d *Draft) isFor(name string, unique bool) bool {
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
		return nil, NotOwner(lineage[0])
	}
	d := lineage[0].Definition
	d.Version++
	change(&d)
	return c.putType(ctx, &d)
}

// NotOwner refuses a change to another's type.
func NotOwner(t *typerecord.Type) *wire.Refusal {
	return wire.Refuse(wire.NotGranted, "%s belongs to %q (%s); choose another name. If that is an earlier key of yours, "+
		"change the type once at the relay that has the issuer", t.Name, t.Owner.By.Name(), t.Owner.By.ID())
}

func (c *Conn) putType(ctx context.Context, d *typerecord.Definition) (*typerecord.Type, error) {
	request, err := d.Sign(time.Now(), &identity.Identity{Key: c.key, Credential: c.Credential()}, c.greeting.Relay.ID())
	if err != nil {
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	}
	records, err := Do(ctx, c, TypePut, request)
	if err != nil {
		return nil, err
	}
	if len(records) != 1 || string(records[0].Definition.Packet) != string(request.Packet) {
		return nil, errOtherType
	}
	return c.openType(records[0])
}
