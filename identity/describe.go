package identity

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json"
)

// MarshalJSON describes the credential for people and scripts. The grants are
// those of the holder's own step; all else is as narrowed by the chain. The
// description proves nothing and cannot be read back: use [Credential.String].
func (c *Credential) MarshalJSON() ([]byte, error) {
	own := c.steps[0]
	return json.Marshal(struct {
		ID            ID        `json:"id"`
		Name          string    `json:"name"`
		Domain        string    `json:"domain,omitzero"`
		Issuer        string    `json:"issuer"`
		IssuerName    string    `json:"issuer_name,omitzero"`
		Custodian     string    `json:"custodian,omitzero"`
		CustodianName string    `json:"custodian_name,omitzero"`
		Root          ID        `json:"root"`
		Roles         []Role    `json:"roles"`
		Publish       []string  `json:"publish"`
		Subscribe     []string  `json:"subscribe"`
		Wide          bool      `json:"wide"`
		Rate          float64   `json:"rate"`
		Burst         int       `json:"burst"`
		ByteRate      float64   `json:"byte_rate"`
		ByteBurst     int       `json:"byte_burst"`
		Invite        string    `json:"invite,omitzero"`
		Stranger      bool      `json:"stranger"`
		Sponsor       string    `json:"sponsor"`
		IssuedAt      time.Time `json:"issued_at"`
		Expires       time.Time `json:"expires"`
		RenewUntil    time.Time `json:"renew_until,omitzero"`
	}{
		ID: own.id, Name: c.Name(), Domain: c.domain,
		Issuer: c.signer.IssuerID, IssuerName: c.signer.IssuerName, Root: c.root.id,
		Custodian: c.signer.CustodianID, CustodianName: c.signer.CustodianName,
		Roles: c.roles, Publish: grantTexts(own.Publish), Subscribe: grantTexts(own.Subscribe), Wide: c.Wide(),
		Rate: c.allowance.Events, Burst: c.allowance.Burst, ByteRate: c.allowance.Bytes, ByteBurst: c.allowance.ByteBurst,
		Invite: own.Invite, Stranger: c.stranger, Sponsor: c.sponsor,
		IssuedAt: own.IssuedAt, Expires: c.expires, RenewUntil: own.RenewUntil,
	})
}

// Wide reports whether some grant of the holder is wide, as narrowed by the chain.
func (c *Credential) Wide() bool {
	own := &c.steps[0]
	return slices.ContainsFunc(own.Publish, c.wideIn(publishing)) || slices.ContainsFunc(own.Subscribe, c.wideIn(subscribing))
}

func (c *Credential) wideIn(d direction) func(Grant) bool {
	return func(g Grant) bool {
		s, _ := c.scope(d, g.Type)
		return s.Wide()
	}
}

func grantTexts(grants []Grant) []string {
	texts := make([]string, len(grants))
	for i, g := range grants {
		texts[i] = g.String()
	}
	return texts
}
