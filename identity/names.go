package identity

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir-relay/weir/filter"
)

// A party's name is a path: the other organisation, if any, then each delegate, then the name that it was given.
// So it depends on who reads it. The last part is the same everywhere, and the part after the organisation is its home name.

// NameSeparator joins the parts of a name.
const NameSeparator = "/"

// namePart keeps a separator in one part from making two, and so from naming another party.
var namePart = strings.NewReplacer(NameSeparator, "%2F", "%2F", "%252F", "%25", "%2525")

// givenName undoes namePart.
var givenName = strings.NewReplacer("%2F", NameSeparator, "%25", "%")

// NamePart returns how a given name is written within a party's name.
func NamePart(given string) string { return namePart.Replace(given) }

// Name returns what the holder is called here: "usgs" if our own issuer or root named it so, and
// "coastguard/usgs" if it is under the delegate or the other organisation that we call coastguard.
func (c *Credential) Name() string { return c.signer.Name }

// HomeName returns what the holder's own organisation calls it.
func (c *Credential) HomeName() string { return c.home.Name }

// GivenName returns the name in the holder's own step, which tells it from nobody under another issuer.
func (c *Credential) GivenName() string { return c.steps[0].Name }

// Prefix returns how the names of the holder's organisation start here: "coastguard/", or "" for our own.
func (c *Credential) Prefix() string { return c.root.prefix() }

// Signer returns the holder and its issuer as this organisation's filters see them, which the
// caller must not change. A root has an id but no name.
func (c *Credential) Signer() *filter.Signer { return &c.signer }

// PortableSigner is [Credential.Signer] with the last part of each name, for matching the results of [Portable].
func (c *Credential) PortableSigner() *filter.Signer { return &c.portable }

// Portable returns a filter that any organisation's relay can match in place of f, and lose no event by.
func Portable(f *filter.Filter) *filter.Filter {
	return f.Rename(func(name string) []string { return []string{lastPart(name)} })
}

func lastPart(name string) string { return name[strings.LastIndex(name, NameSeparator)+1:] }

// LocalFilter takes a filter in the names of the holder's organisation, and returns one in ours that matches
// at least its events. What that organisation calls others is not known here, so "x/usgs" may be anyone's usgs.
func (c *Credential) LocalFilter(f *filter.Filter) *filter.Filter {
	own := c.Prefix()
	if own == "" {
		return f
	}
	return f.Rename(func(name string) []string {
		names := []string{own + name}
		if _, homeName, qualified := strings.Cut(name, NameSeparator); qualified {
			names = append(names, homeName)
			for _, other := range c.prefixes {
				if other != own {
					names = append(names, other+homeName)
				}
			}
		}
		return names
	})
}

// prefix is the id of the first root where the vouch has no name. No given name has that form.
func (a *anchor) prefix() string {
	switch {
	case a.limit == nil || a.former:
		return ""
	case isLabel(a.name):
		return NamePart(a.name) + NameSeparator
	default:
		return a.first.String() + NameSeparator
	}
}

// prefixes returns those of the other organisations.
func (r Roots) prefixes() (prefixes []string) {
	for i := range r.anchors {
		if p := r.anchors[i].prefix(); p != "" {
			prefixes = append(prefixes, p)
		}
	}
	return prefixes
}

// A Naming is what a party's name and its issuer's are made from.
type Naming struct {
	Root       ID     `json:"root"`
	Name       string `json:"name"` // the home names
	IssuerName string `json:"issuer_name,omitempty"`
	// Delegate is the first key of the topmost delegate in the chain, which may be the holder.
	Delegate ID `json:"delegate,omitzero"`
}

// Given is [Credential.GivenName].
func (n *Naming) Given() string { return givenName.Replace(lastPart(n.Name)) }

// Naming returns what [Roots.Names] needs of c.
func (c *Credential) Naming() Naming {
	n := Naming{Root: c.root.id, Name: c.home.Name, IssuerName: c.home.IssuerName}
	if len(c.steps) > 2 {
		s := &c.steps[len(c.steps)-2]
		n.Delegate = cmp.Or(s.FirstID, s.id)
	}
	return n
}

// Trusts reports whether chains may end at a root.
func (r Roots) Trusts(root ID) bool { return r.find(root) >= 0 }

// Prefix is [Credential.Prefix] for the parties under a root. One that is not trusted goes by its id.
func (r Roots) Prefix(root ID) string {
	if i := r.find(root); i >= 0 {
		return r.anchors[i].prefix()
	}
	return root.String() + NameSeparator
}

// Names returns what a party and its issuer are called here.
func (r Roots) Names(n Naming) (name, issuer string) {
	var taken []string
	if n.Delegate != (ID{}) {
		taken = r.prefixes()
	}
	return n.localNames(r.Prefix(n.Root), taken)
}

// localNames calls our own delegate by its id where another organisation has its name.
func (n *Naming) localNames(prefix string, taken []string) (name, issuer string) {
	delegate, below, delegated := strings.Cut(n.Name, NameSeparator)
	if prefix != "" || !delegated || !slices.Contains(taken, delegate+NameSeparator) {
		return prefix + n.Name, prefix + n.IssuerName
	}
	name, issuer = n.Delegate.String()+NameSeparator+below, n.IssuerName
	if _, below, deeper := strings.Cut(issuer, NameSeparator); deeper {
		issuer = n.Delegate.String() + NameSeparator + below
	}
	return name, issuer
}

// setNames fills in the three ways to see the holder.
func (c *Credential) setNames() {
	c.home.ID = c.root.id.String()
	for i, s := range slices.Backward(c.steps) {
		name := NamePart(s.Name)
		if i < len(c.steps)-2 { // the root and the issuer below it speak for the organisation
			name = c.home.Name + NameSeparator + name
		}
		c.home = filter.Signer{ID: s.id.String(), Name: name, IssuerID: c.home.ID, IssuerName: c.home.Name}
	}
	c.signer, c.portable = c.home, c.home
	c.portable.Name, c.portable.IssuerName = lastPart(c.home.Name), lastPart(c.home.IssuerName)
	naming := c.Naming()
	c.signer.Name, c.signer.IssuerName = naming.localNames(c.Prefix(), c.prefixes)
	if c.unprovenIssuer(0) {
		c.signer.IssuerID = c.steps[len(c.steps)-1].id.String()
	}
	c.setCustodian()
}
