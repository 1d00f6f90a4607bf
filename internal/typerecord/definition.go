package typerecord

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

const (
	// MaxLife is how far after its signing a definition may end, if it has an end.
	MaxLife = 3650 * 24 * time.Hour
	// Warning is how long before a type's end its owner and the operators are warned.
	Warning = 30 * 24 * time.Hour
	// MaxDescription is in bytes.
	MaxDescription = 1 << 10

	maxTerms    = 80 << 10
	maxDiscover = 64
)

// Never is the End of a type that has none, and the last time that a packet can state.
var Never = time.Unix(0, math.MaxInt64).UTC()

// The audiences that a definition can name, besides ids and names.
const (
	Granted      = "granted" // whoever may publish or receive some of the type
	Organisation = "site"    // the owner's organisation
	Anyone       = "anyone"  // whom a relay admits
	OwnerOnly    = "owner"   // but the owner
)

// A Definition is what an owner signs. The first three fields travel in the packet's header.
type Definition struct {
	Name    string    `json:"-"`
	Version uint64    `json:"-"`
	End     time.Time `json:"-"`

	// Since is when the name was claimed, and is the same in every version.
	Since       time.Time      `json:"since"`
	Start       time.Time      `json:"start,omitzero"`
	Retired     bool           `json:"retired,omitzero"`
	Description string         `json:"description,omitempty"`
	Discover    []string       `json:"discover"`
	Parents     []Parent       `json:"parents,omitempty"`
	Schema      jsontext.Value `json:"schema"`
	// Assign makes the definition an admin's order.
	Assign *Assignment `json:"assign,omitzero"`
	// Kept says that this version or an earlier one has no end. That one never expires, so the
	// record that outranks it is kept for good, and counts as retired after its own end.
	Kept bool `json:"kept,omitzero"`
}

// terms are a definition as its packet's leaf has it.
type terms struct {
	Definition
	// Endless overrides the packet's expiry, which is at most MaxLife away.
	Endless bool `json:"endless,omitzero"`
}

// Ends reports whether the type has an end.
func (d *Definition) Ends() bool { return !d.End.Equal(Never) }

// KeptUntil returns when relays delete the record.
func (d *Definition) KeptUntil() time.Time {
	if d.Kept {
		return Never
	}
	return d.End
}

// A Parent is a type whose schema a definition builds on. Since the definition names it, no type that
// is made above it later, or is dated back, can change what it accepts.
type Parent struct {
	Name  string    `json:"name"`
	Since time.Time `json:"since"`
	Owner string    `json:"owner"` // its name, which a new key keeps
}

// AsParent returns how a definition below t names it.
func (t *Type) AsParent() Parent {
	return Parent{t.Name, t.Since, cmp.Or(t.Assigned.Claimant, t.Owner.By.GivenName())}
}

// Equal reports whether both name one claim.
func (p Parent) Equal(q Parent) bool {
	return p.Name == q.Name && p.Since.Equal(q.Since) && p.Owner == q.Owner
}

// Live reports whether the type can be found at the time now. It may not have started.
func (d *Definition) Live(now time.Time) bool { return !d.Retired && now.Before(d.End) }

// Check reports why d cannot be signed at a time.
func (d *Definition) Check(at time.Time) error {
	if err := event.CheckType(d.Name); err != nil {
		return err
	}
	switch {
	case !d.End.After(at) || !d.End.After(d.Start):
		return errors.New("the type would end before now, or before its start; give a later end")
	case d.Ends() && d.End.Sub(at) > MaxLife:
		return errors.New("an end can be at most 3650 days from now; give an earlier one, or `--end never`")
	case d.Since.After(at.Add(pla.TransitTolerance)):
		return errors.New("the claim to the name is dated ahead; check the clocks")
	case len(d.Description) > MaxDescription || !utf8.ValidString(d.Description):
		return fmt.Errorf("a description is up to %d bytes of UTF-8; give a shorter one", MaxDescription)
	case len(d.Discover) == 0 || len(d.Discover) > maxDiscover || slices.ContainsFunc(d.Discover, badAudience):
		return fmt.Errorf("say who may discover the type with 1 to %d of granted, site, anyone, owner, ids and names", maxDiscover)
	case d.Schema.Kind() != '{':
		return errors.New("the type has no schema; give a JSON Schema of an object")
	}
	above := ""
	for _, p := range d.Parents {
		if len(p.Name) <= len(above) || p.Name == d.Name || p.Name == event.AnyType || !event.Includes(p.Name, d.Name) {
			return errors.New("a type's parents must lie above it, the highest first")
		}
		above = p.Name
	}
	return nil
}

func badAudience(text string) bool { return text == "" || utf8.RuneCountInString(text) > 64 }

// Sign returns the definition as its owner's request to the one relay that may countersign it.
func (d *Definition) Sign(now time.Time, owner *identity.Identity, relay identity.ID) (Signed, error) {
	if err := d.Check(now); err != nil {
		return Signed{}, err
	}
	expiry := d.End
	if !d.Ends() {
		expiry = now.Add(MaxLife)
	}
	text, err := json.Marshal(terms{*d, !d.Ends()})
	if err != nil {
		return Signed{}, err
	}
	if len(text) > maxTerms {
		return Signed{}, fmt.Errorf("the schema and the rest take %d bytes, and the limit is %d; list fewer attributes or values", len(text), maxTerms)
	}
	return sign(owner, pla.Header{Kind: pla.KindDefinition, Ingress: relay, Type: d.Name, First: d.Version, Time: now, Expiry: expiry}, text)
}

// MayOwn reports why a party cannot own a name. A schema binds all who publish the type,
// so a grant for some of its events is not enough.
func MayOwn(c *identity.Credential, name string) error {
	switch scope, granted := c.PublishScope(name); {
	case c.Has(identity.RoleRelay):
		return fmt.Errorf("%q is a relay, whose grants say only what it carries; create types from a publisher's home", c.Name())
	case !granted:
		return fmt.Errorf("%q has no publish grant for %s; choose a name inside its grants, which `weir id --json` shows", c.Name(), name)
	case !scope.Covers(nil):
		return fmt.Errorf("%q may publish only some events of %s, and an owner's schema binds them all; ask the operator for a grant without a filter", c.Name(), name)
	}
	return nil
}
