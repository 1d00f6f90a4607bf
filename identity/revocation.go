package identity

import (
	"errors"
	"fmt"
	"slices"
)

// ErrRevoked is wrapped by errors about a credential that has been taken back.
var ErrRevoked = errors.New("credential revoked")

// Revocations is an immutable set of revoked parties and invites. An entry is an id,
// "invite:" and an invite's label, or one made by [RevokedUnder]. The zero Revocations is empty.
type Revocations struct {
	entries []string // in order, so that adding to many and listing them are both a copy
}

// RevokedUnder returns the entry for another organisation's own revocation, which covers
// only chains with that [Credential.FirstRoot]. Half of the root's id, 130 bits, keeps the entry short.
func RevokedUnder(root ID, entry string) string { return root.String()[:idLength/2] + "/" + entry }

// With returns r with more entries.
func (r Revocations) With(entries ...string) Revocations {
	all, rest := make([]string, 0, len(r.entries)+len(entries)), r.entries
	for _, entry := range slices.Compact(slices.Sorted(slices.Values(entries))) {
		i, known := slices.BinarySearch(rest, entry)
		all, rest = append(all, rest[:i]...), rest[i:]
		if !known {
			all = append(all, entry)
		}
	}
	return Revocations{append(all, rest...)}
}

// Len returns the number of entries.
func (r Revocations) Len() int { return len(r.entries) }

// List returns the entries in order.
func (r Revocations) List() []string { return slices.Clone(r.entries) }

// Has reports whether r has the entry.
func (r Revocations) Has(entry string) bool {
	_, ok := slices.BinarySearch(r.entries, entry)
	return ok
}

// Check fails if any party or invite in c's chain is revoked, or its root or first root, or the
// issuer that vouches for its root.
func (r Revocations) Check(c *Credential) error {
	if len(r.entries) == 0 {
		return nil
	}
	if err := r.check(c, ""); err != nil || c.root.limit == nil {
		return err
	}
	if r.Check(c.root.voucher) != nil || r.Has(c.FirstRoot().String()) {
		return errRootRevoked(c)
	}
	return r.check(c, RevokedUnder(c.FirstRoot(), ""))
}

// check looks for the entries that start with scope.
func (r Revocations) check(c *Credential, scope string) error {
	for i := range c.steps {
		switch s := &c.steps[i]; {
		case i == 0 && r.Has(scope+c.signer.ID):
			return fmt.Errorf("%w: that of %q was taken back; ask the relay's operator", ErrRevoked, s.Name)
		case i > 0 && r.Has(scope+s.id.String()):
			return fmt.Errorf("%w: that of %q was taken back with its issuer %q; ask the relay's operator for a new one", ErrRevoked, c.Name(), s.Name)
		case s.Invite != "" && r.Has(scope+"invite:"+s.Invite):
			return fmt.Errorf("%w: that of %q was taken back with the invite %s; ask the relay's operator for a new one", ErrRevoked, c.Name(), s.Invite)
		}
	}
	if r.Has(scope + c.root.id.String()) {
		return errRootRevoked(c)
	}
	return nil
}

func errRootRevoked(c *Credential) error {
	return fmt.Errorf("%w: the root of %q is no longer trusted; ask the relay's operator", ErrRevoked, c.Name())
}
