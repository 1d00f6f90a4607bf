package identity

// Stranger reports whether the holder is one that the operator did not choose: it came by a
// shared invite or a delegate, or is under another organisation's root.
func (c *Credential) Stranger() bool {
	_, foreign := c.Voucher()
	return foreign || len(c.steps) > 2 || c.steps[0].Invite != ""
}

// Sponsor names whoever can make more identities like the holder: another organisation, a
// delegate or a shared invite. A holder that is no stranger is its own sponsor. The name is
// the same for all who share a sponsor, and fit to show.
func (c *Credential) Sponsor() string {
	switch _, foreign := c.Voucher(); {
	case foreign:
		return "root:" + c.root.id.String()
	case len(c.steps) > 2:
		return "issuer:" + c.steps[len(c.steps)-2].id.String()
	case c.Stranger():
		return "invite:" + c.steps[0].Invite
	default:
		return c.signer.ID
	}
}
