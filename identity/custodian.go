package identity

import (
	"errors"
	"slices"
	"strings"
)

// A Custodian is a relay that holds a device's key, and signs in the device's name.
type Custodian struct {
	ID ID `json:"id"`
	// Name is what the device's issuer calls the relay: "edge", or "field-team/edge" below a delegate.
	Name string `json:"name"`
}

func (c Claims) checkCustodian() error {
	parts := strings.Split(c.Custodian.Name, NameSeparator)
	switch {
	case c.Custodian == Custodian{}:
		return nil
	case c.Custodian.ID == ID{} || len(parts) > maxChainTokens || slices.ContainsFunc(parts, func(part string) bool { return checkName(givenName.Replace(part)) != nil }):
		return errors.New("a custodian needs the id and the name of a relay")
	case len(c.Roles) > 0:
		return errors.New("a device can have no role; use terms without --role")
	default:
		return nil
	}
}

// CustodianFor returns how the credentials that an issuer gives to devices name the relay c.
func (c *Credential) CustodianFor(issuer *Credential) Custodian {
	name := c.HomeName()
	switch {
	case c.ID() == issuer.ID():
		name = lastPart(name)
	case len(issuer.steps) > 1:
		name = strings.TrimPrefix(name, issuer.HomeName()+NameSeparator)
	}
	return Custodian{ID: c.ID(), Name: name}
}

// setCustodian completes the signers. The custodian's name stands in the place of the holder's given
// name, so no delegate or other organisation can name one of our relays.
func (c *Credential) setCustodian() {
	held := c.steps[0].Custodian
	if held == (Custodian{}) {
		return
	}
	beside := func(holder string) string { return strings.TrimSuffix(holder, lastPart(holder)) + held.Name }
	c.home.CustodianName, c.signer.CustodianName = beside(c.home.Name), beside(c.signer.Name)
	if len(c.steps) > 1 && held.ID == c.steps[1].id {
		c.home.CustodianName, c.signer.CustodianName = c.home.IssuerName, c.signer.IssuerName
	}
	c.portable.CustodianName = lastPart(c.home.CustodianName)
	id := held.ID.String()
	c.home.CustodianID, c.signer.CustodianID, c.portable.CustodianID = id, id, id
}
