// Package names keeps the names that an issuer has given, in a file of its home that the
// relay and `weir issue` share.
//
// It is part of weir's implementation, and its API may change in any release.
package names

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/mtibben/confusables"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/weir-relay/weir/identity"
)

// An Entry says who has a name. A later one for the same name and holder replaces it.
type Entry struct {
	Name string `json:"name"`
	// Holder is an id, or "invite:" and a label for all who share the name under an OIDC rule.
	Holder   string    `json:"holder"`
	Invite   string    `json:"invite,omitempty"`
	Until    time.Time `json:"until,omitzero"` // when it has expired for good
	Replaced bool      `json:"replaced,omitzero"`
}

// EntryOf returns the entry for a credential as it was issued.
func EntryOf(c *identity.Credential) Entry {
	own := c.Claims()
	e := Entry{Name: own.Name, Holder: c.ID().String(), Invite: own.Invite, Until: c.Expires()}
	if own.RenewUntil.After(e.Until) {
		e.Until = own.RenewUntil
	}
	return e
}

// Revoked reports whether the holder, or its invite, is revoked.
func (e Entry) Revoked(revoked identity.Revocations) bool {
	return revoked.Has(e.Holder) || e.Invite != "" && revoked.Has("invite:"+e.Invite)
}

// Live reports whether the holder has, or can renew, a credential with the name.
func (e Entry) Live(now time.Time, revoked identity.Revocations) bool {
	return now.Before(e.Until) && !e.Revoked(revoked)
}

// Own are the names that `weir init` gives.
var Own = []string{"issuer", "relay", "operator"}

// CheckForm refuses what no new name may look like.
func CheckForm(name string) error {
	if strings.Contains(name, "/") {
		return fmt.Errorf("the name %.80q has a slash, which marks a partner's or a delegate's party; choose one without", name)
	}
	return nil
}

// A Standing is what, beside the entries, decides whether a name is free.
type Standing struct {
	Now     time.Time
	Revoked identity.Revocations
	// Issuer is the one that gives the names.
	Issuer   *identity.Credential
	Partners []string
}

// CheckFree judges a name that the operator chose. It passes over the entries of self.
func (b *Book) CheckFree(name, self string, s Standing) error {
	if err := CheckForm(name); err != nil {
		return err
	}
	switch {
	case slices.Contains(Own, name) && len(s.Issuer.Sponsors()) == 0:
		return fmt.Errorf("the name %q is taken by the organisation's own %[1]s; choose another", name)
	case slices.Contains(s.Partners, name):
		return fmt.Errorf("the name %q is taken by a trusted organisation; choose another", name)
	}
	for _, e := range b.Like(name) {
		switch {
		case e.Name != name || e.Holder == self || !e.Live(s.Now, s.Revoked):
		case strings.HasPrefix(e.Holder, issuingPrefix):
			return fmt.Errorf("the name %q is taken by a `weir issue` that has not finished; run that again, or wait until %s", name, e.Until.Format(time.RFC3339))
		default:
			return fmt.Errorf("the name %q is taken; choose another, or to replace its holder first run `weir revoke %s`", name, strings.TrimPrefix(e.Holder, "invite:"))
		}
	}
	return nil
}

// Duplicates returns the names that several live parties have, in order.
func (b *Book) Duplicates(s Standing) (found []string) {
	holders := map[string]int{}
	for _, name := range s.Partners {
		holders[name]++
	}
	for _, e := range b.entries {
		if e.Live(s.Now, s.Revoked) && !e.Replaced && !strings.HasPrefix(e.Holder, issuingPrefix) {
			holders[e.Name]++
		}
	}
	for name, n := range holders {
		if n > 1 {
			found = append(found, name)
		}
	}
	slices.Sort(found)
	return found
}

// Looks are the forms under which a reader could take one name for another. There are two,
// since "I" passes for both "i" and "l", which do not pass for each other.
type Looks [2]string

// LooksOf leaves out case, invisible characters and the differences between look-alike letters.
func LooksOf(name string) Looks {
	name = strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector) {
			return -1
		}
		return r
	}, norm.NFKC.String(name))
	fold := cases.Fold()
	look := func(s string) string {
		return strings.Join(strings.Fields(confusables.Skeleton(fold.String(confusables.Skeleton(s)))), " ")
	}
	shown := look(name)
	if folded := fold.String(name); folded != name {
		return Looks{shown, look(folded)}
	}
	return Looks{shown, shown}
}

// Like reports whether the two names could be taken for each other.
func (l Looks) Like(other Looks) bool {
	return slices.Contains(l[:], other[0]) || slices.Contains(l[:], other[1])
}

// CutPrefix returns what follows a start that looks like prefix, as it looks.
func (l Looks) CutPrefix(prefix Looks) (rest string, found bool) {
	for _, whole := range l {
		for _, start := range prefix {
			if rest, found := strings.CutPrefix(whole, start); found {
				return rest, true
			}
		}
	}
	return "", false
}
