package typerecord

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// An Assignment is an admin's order that gives a name to a party. Within the organisation,
// the latest one outranks every claim. An admin retires another's type by assigning it to itself.
type Assignment struct {
	Time      time.Time   `json:"time"`
	Owner     identity.ID `json:"owner"`
	OwnerName string      `json:"owner_name"`
	// Claimant is the name of the first owner, by which the types below know their parent.
	Claimant string `json:"claimant"`
}

// OwnerID returns the id of the party that the type belongs to.
func (t *Type) OwnerID() identity.ID {
	if t.Assign != nil {
		return t.Assign.Owner
	}
	return t.Owner.By.ID()
}

// OwnerName returns the name of the party that the type belongs to.
func (t *Type) OwnerName() string {
	if t.Assign != nil {
		return t.Owner.By.Prefix() + t.Assign.OwnerName
	}
	return t.Owner.By.Name()
}

// ByAdmin reports whether an admin of the owner's organisation has claimed or assigned the name.
func (t *Type) ByAdmin() bool { return t.order != nil || isAdmin(t.Owner.By) }

// isAdmin also knows another organisation's admins, who have that role for its types alone.
func isAdmin(c *identity.Credential) bool {
	return !slices.ContainsFunc(c.Steps(), func(s identity.Step) bool { return !slices.Contains(s.Roles, identity.RoleAdmin) })
}

// Following returns t, which is an owner's next version of earlier, with the admin's order that earlier rests on.
func (t *Type) Following(earlier *Type) (*Type, error) {
	next := *t
	next.order, next.Assigned = earlier.order, earlier.Assigned
	if earlier.Assign != nil {
		next.order = earlier.Owner
	}
	return &next, next.checkSize()
}

// withoutOrder also drops the confirmation, which is for the claim under that order.
func (t *Type) withoutOrder() *Type {
	return &Type{Definition: t.Definition, Owner: t.Owner, Relay: t.Relay}
}

func (a *Assignment) check(by *Signature) error {
	switch {
	case !isAdmin(by.By):
		return fmt.Errorf("%q is no admin, so it cannot assign a type; ask the operator", by.By.Name())
	case a.Time.IsZero() || a.Time.After(by.Time.Add(pla.TransitTolerance)):
		return errors.New("the assignment is dated ahead; check the clocks")
	case badAudience(a.OwnerName) || badAudience(a.Claimant):
		return errors.New("an assignment's names must have 1 to 64 characters")
	}
	return nil
}

// addOrder leaves out an order that does not hold.
func (v Verifier) addOrder(now time.Time, t *Type, order *Signature) {
	d, err := termsOf(order)
	if err == nil && t.Assign == nil && d.Assign != nil && d.Name == t.Name && d.Since.Equal(t.Since) &&
		v.identify(now, order) == nil && d.Assign.check(order) == nil && identity.SameOrganisation(order.By, t.Owner.By) {
		t.order, t.Assigned = order, *d.Assign
	}
}
