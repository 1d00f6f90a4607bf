package lists

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
)

// A Presence is what a zone holds at a name.
type Presence uint8

// The presences.
const (
	Absent Presence = iota // no records, and none below: NXDOMAIN
	Empty                  // no records, but the name exists: NODATA
	Listed
)

// testPoints are what RFC 5782 has a zone list (true) and not list, whatever it holds.
var testPoints = map[Key]bool{
	{Prefix: netip.MustParsePrefix("127.0.0.2/32")}:      true,
	{Prefix: netip.MustParsePrefix("127.0.0.1/32")}:      false,
	{Prefix: netip.MustParsePrefix("::ffff:7f00:2/128")}: true,
	{Prefix: netip.MustParsePrefix("::ffff:7f00:1/128")}: false,
	{ID: "test"}:                      true,
	{ID: "invalid"}:                   false,
	{Domain: "test", Reach: Exact}:    true,
	{Domain: "invalid", Reach: Exact}: false,
}

// IsTestPoint reports whether the zones' answer about k is fixed by RFC 5782.
func (k Key) IsTestPoint() bool {
	_, ok := testPoints[k]
	return ok
}

// served returns the listing that the zones give for k. The caller holds t.mu.
func (t *Table) served(now time.Time, k Key) (Listing, bool) {
	if listed, ok := testPoints[k]; ok {
		return Listing{Key: k, Reason: "test entry"}, listed
	}
	found, _ := t.find(now, k)
	found.Note = ""
	return found.Listing, found.Lists()
}

func (t *Table) serves(now time.Time, k Key) bool {
	_, listed := t.served(now, k)
	return listed
}

// Lookup returns what a zone holds at a name, given as its lower-case labels
// below the zone. For every address, id and domain it agrees with a server
// that has loaded [Table.Flatten].
func (t *Table) Lookup(now time.Time, zone Zone, labels []string) (Listing, Presence) {
	if len(labels) == 0 {
		return Listing{}, Empty
	}
	k, whole, ok := keyAt(zone, labels)
	if !ok {
		return Listing{}, Absent
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	l, listed := t.served(now, k)
	switch {
	case listed && whole:
		return l, Listed
	case listed, !whole && t.servesInside(now, k), k.Reach == Exact && t.domainExists(now, k.Domain):
		return Listing{}, Empty
	}
	return Listing{}, Absent
}

// keyAt returns what a name asks about, and false for whole if that is only
// the start of an address.
func keyAt(zone Zone, labels []string) (k Key, whole, ok bool) {
	switch zone {
	case IDs:
		return Key{ID: labels[0]}, true, len(labels) == 1
	case Domains:
		// A wildcard matches any label, even one that no listing could hold.
		for i, label := range slices.Backward(labels) {
			if strings.ContainsFunc(label, dnstext.NotInLabel) {
				return Key{Domain: strings.Join(labels[i+1:], "."), Reach: Below}, true, i+1 < len(labels)
			}
		}
		return Key{Domain: strings.Join(labels, "."), Reach: Exact}, true, true
	}
	wild := labels[0] == "*"
	if wild {
		labels = labels[1:]
	}
	p, ok := parseReversed(zone, strings.Join(labels, "."))
	return Key{Prefix: p}, wild || p.IsSingleIP(), ok && (!wild || !p.IsSingleIP())
}

// domainExists reports whether an unlisted name has listings below it, or
// must exist to keep its parent's wildcard from matching it.
func (t *Table) domainExists(now time.Time, name string) bool {
	below := Key{Domain: name, Reach: Below}
	return t.serves(now, below) || t.servesInside(now, below) || t.underWildcard(now, name)
}

func (t *Table) underWildcard(now time.Time, name string) bool {
	_, parent, ok := strings.Cut(name, ".")
	return ok && t.serves(now, Key{Domain: parent, Reach: Below})
}

// maxInside bounds the entries of a list that one query examines. Past it the
// name is taken to exist, which hides no listing.
const maxInside = 16

// servesInside reports whether something narrower than a prefix or a Below key is listed.
func (t *Table) servesInside(now time.Time, wide Key) bool {
	for point, listed := range testPoints {
		if listed && wide.holds(point) {
			return true
		}
	}
	for _, l := range t.lists {
		start, _ := search(l.sorted, pathOf(wide))
		for i, e := range l.sorted[start:] {
			k := e.path.key()
			if !wide.holds(k) {
				break
			}
			if i == maxInside || t.serves(now, k) || k.Domain != "" && t.serves(now, Key{Domain: k.Domain, Reach: Below}) {
				return true
			}
		}
	}
	return false
}

// holds reports whether a prefix or a Below key covers all of inner.
func (k Key) holds(inner Key) bool {
	if k.Prefix.IsValid() {
		return k.Prefix.Contains(inner.Prefix.Addr()) && k.Prefix.Bits() <= inner.Prefix.Bits()
	}
	return k == inner || isBelow(inner.Domain, k.Domain)
}

func isBelow(name, ancestor string) bool {
	rest, ok := strings.CutSuffix(name, ancestor)
	return ok && strings.HasSuffix(rest, ".")
}
