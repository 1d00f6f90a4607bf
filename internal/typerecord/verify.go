package typerecord

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/pla"
)

// ErrEnded is the error of a record that is past its end.
var ErrEnded = errors.New("the type has ended")

// A Verifier is whom a party trusts.
type Verifier struct {
	// Verify returns the credential in a chain, or nil if its root is not trusted.
	Verify  func(chain string) *identity.Credential
	Revoked func(*identity.Credential) bool
}

// A Type is a verified record. It is immutable.
type Type struct {
	Definition
	// Owner is the signature of the definition, which is an admin's if that has Assign.
	Owner, Relay *Signature
	// Assigned is the admin's order that the claim rests on, or zero.
	Assigned Assignment
	order    *Signature // that has it, unless Owner does
	// Issuer is nil until the owner's issuer has confirmed the claim.
	Issuer    *Signature
	confirmed [32]byte // the hash of the definition that it saw
}

// Record returns t as it is sent and stored.
func (t *Type) Record() Record {
	return Record{t.Owner.signed(), t.Relay.signed(), t.Issuer.signed(), t.order.signed()}
}

// Same reports whether r has the packets of t.
func (t *Type) Same(r Record) bool {
	return bytes.Equal(t.Owner.Packet, r.Definition.Packet) && bytes.Equal(t.Relay.Packet, r.Countersignature.Packet) &&
		bytes.Equal(t.Issuer.signed().Packet, r.Confirmation.Packet) && bytes.Equal(t.order.signed().Packet, r.Order.Packet)
}

// Open verifies a record. Credentials count as of the signed times, and revocations as of
// now. A confirmation or an order that does not hold is left out.
func (v Verifier) Open(now time.Time, r Record) (_ *Type, err error) {
	t := new(Type)
	if t.Owner, err = r.Definition.open(pla.KindDefinition); err != nil {
		return nil, err
	}
	if t.Relay, err = r.Countersignature.open(pla.KindCountersignature); err != nil {
		return nil, err
	}
	if hash := sha256.Sum256(r.Definition.Packet); !bytes.Equal(t.Relay.Body, hash[:]) || t.Relay.SignerID() != t.Owner.Ingress {
		return nil, fmt.Errorf("%w: its countersignature is for another definition, or not by the relay that was asked", ErrForged)
	}
	if t.Definition, err = termsOf(t.Owner); err != nil {
		return nil, err
	}
	if err := v.check(now, t); err != nil {
		return nil, err
	}
	if r.Order.Packet != nil {
		order, err := r.Order.open(pla.KindDefinition)
		if err != nil {
			return nil, err
		}
		v.addOrder(now, t, order)
	}
	if err := t.checkSize(); err != nil {
		return nil, err
	}
	if r.Confirmation.Packet != nil {
		issuer, err := r.Confirmation.open(pla.KindConfirmation)
		if err != nil {
			return nil, err
		}
		v.addConfirmation(now, t, issuer)
	}
	// Only the issuer can say that another key is that of the party in the order.
	if t.order != nil && t.Assigned.Owner != t.OwnerID() && t.Issuer == nil {
		t = t.withoutOrder()
	}
	return v.Review(now, t)
}

func termsOf(s *Signature) (Definition, error) {
	var d terms
	// Terms that this version cannot take may be those of a later one, so they are no forgery.
	if len(s.Body) > maxTerms || json.Unmarshal(s.Body, &d) != nil {
		return Definition{}, errors.New("the type's terms cannot be read; upgrade weir")
	}
	d.Name, d.Version, d.End = s.Type, s.First, s.Expiry.UTC()
	if d.Endless {
		d.End, d.Kept = Never, true
	}
	return d.Definition, nil
}

func (t *Type) checkSize() error {
	if t.Record().Size() > maxUnconfirmed {
		return errors.New("the type is too large together with its credentials; shorten the schema, or use a credential with fewer grants")
	}
	return nil
}

func (v Verifier) check(now time.Time, t *Type) error {
	if err := t.Check(t.Owner.Time); err != nil {
		return err
	}
	for _, s := range []*Signature{t.Owner, t.Relay} {
		if err := v.identify(now, s); err != nil {
			return err
		}
	}
	if err := t.Owner.Fresh(t.Relay.Time, pla.IngressTolerance); err != nil {
		return err
	}
	if relay := t.Relay.By; !relay.Has(identity.RoleRelay) || !identity.SameOrganisation(t.Owner.By, relay) {
		return fmt.Errorf("%q is no relay of the organisation of %q; create and change types at one that is", relay.Name(), t.Owner.By.Name())
	}
	if t.Assign != nil {
		t.Assigned = *t.Assign
		return t.Assign.check(t.Owner)
	}
	return MayOwn(t.Owner.By, t.Name)
}

// identify finds the credential of a signature.
func (v Verifier) identify(now time.Time, s *Signature) error {
	by := v.Verify(s.Chain)
	switch {
	case by == nil || by.Hash() != s.Credential || by.ID() != s.SignerID():
		return errors.New("the type is signed under a root that is not trusted here; see `weir trust`")
	case s.Time.After(now.Add(pla.TransitTolerance)):
		return errors.New("the type's record is dated ahead; check the clocks")
	}
	s.By, s.Chain = by, by.String() // so that many records share the text
	return by.ValidAt(s.Time)
}

func (v Verifier) addConfirmation(now time.Time, t *Type, issuer *Signature) {
	var c confirmation
	if json.Unmarshal(issuer.Body, &c) != nil || issuer.Type != t.Name || issuer.Ingress != t.OwnerID() || !c.Since.Equal(t.Since) ||
		!c.Assigned.Equal(t.Assigned.Time) || v.identify(now, issuer) != nil {
		return
	}
	steps := issuer.By.Steps()
	if len(steps) == 1 && slices.Contains(steps[0].Roles, identity.RoleIssuer) && slices.Contains(steps[0].Roles, identity.RoleAdmin) && identity.SameOrganisation(t.Owner.By, issuer.By) {
		t.Issuer, t.confirmed = issuer, c.Definition
	}
}

// Review applies what time and revocations have changed since t was opened, and checks no
// signature. It returns t itself if that is nothing.
func (v Verifier) Review(now time.Time, t *Type) (*Type, error) {
	if t.order != nil && v.Revoked(t.order.By) {
		t = t.withoutOrder()
	}
	if t.Issuer != nil && (!now.Before(t.Issuer.Expiry) || v.Revoked(t.Issuer.By)) {
		t = t.withConfirmationOf(new(Type))
	}
	if t.Kept && !t.Retired && !now.Before(t.End) {
		ended := *t
		ended.Retired = true
		t = &ended
	}
	switch {
	case !now.Before(t.KeptUntil()):
		return nil, ErrEnded
	case v.Revoked(t.Owner.By):
		return nil, fmt.Errorf("the type's owner %q is revoked", t.Owner.By.Name())
	case v.Revoked(t.Relay.By) && !t.FullyConfirmed():
		return nil, fmt.Errorf("the relay %q, which countersigned the type, is revoked", t.Relay.By.Name())
	}
	return t, nil
}

// FullyConfirmed reports whether the issuer has confirmed this very definition, and not only an earlier one.
func (t *Type) FullyConfirmed() bool { return t.Issuer != nil && t.confirmed == [32]byte(t.Relay.Body) }
