package lists

import (
	"iter"
	"net/netip"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
)

// Flatten yields a zone as it is at the call, test points included, as listings
// whose [Key.Owners] can be put together in a zone file. In DNS a name hides
// the wildcards above it, so they are repeated where needed, and a prefix with
// a hole becomes the prefixes around the hole. A domain's hole is yielded with
// Except set: that name must exist, with some record other than A and TXT.
func (t *Table) Flatten(now time.Time, zone Zone) iter.Seq[Listing] {
	t = t.Snapshot()
	paths := t.paths(zone)
	return func(yield func(Listing) bool) {
		f := flattener{table: t, now: now, yield: yield}
		switch zone {
		case IP4:
			f.addresses(netip.PrefixFrom(netip.IPv4Unspecified(), 0), paths)
		case IP6:
			f.addresses(netip.PrefixFrom(netip.IPv6Unspecified(), 0), paths)
		case IDs:
			for _, p := range paths {
				f.emitServed(p.key())
			}
		case Domains:
			f.domains(paths)
		}
	}
}

// paths returns, in order, every key at which a zone's answer can change.
func (t *Table) paths(zone Zone) []path {
	var paths []path
	for point := range testPoints {
		if point.Zone() == zone {
			paths = append(paths, pathOf(point))
		}
	}
	kind := paths[0][:1]
	for _, l := range t.lists {
		start, _ := search(l.sorted, kind)
		for _, e := range l.sorted[start:] {
			if e.path[:1] != kind {
				break
			}
			paths = append(paths, e.path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// A flattener walks a table that nobody else has, so it takes no lock.
type flattener struct {
	table   *Table
	now     time.Time
	yield   func(Listing) bool
	emitted int
	stopped bool
}

// An answer is the terms on which something is listed; a hole's if it is not.
type answer = terms

var unlisted = answer{except: true}

func (f *flattener) answer(k Key) answer {
	if l, listed := f.table.served(f.now, k); listed {
		return termsOf(l)
	}
	return unlisted
}

func (f *flattener) emit(k Key, a answer) {
	f.emitted++
	f.stopped = f.stopped || !f.yield(a.listing(k))
}

func (f *flattener) emitServed(k Key) bool {
	a := f.answer(k)
	if a != unlisted {
		f.emit(k, a)
	}
	return a != unlisted
}

// domains gives each name, and each of its ancestors, its own records and wildcard.
func (f *flattener) domains(paths []path) {
	previous := ""
	for _, p := range paths {
		domain := p.key().Domain
		for name := domain; name != "" && name != previous && !isBelow(previous, name); _, name, _ = strings.Cut(name, ".") {
			exact := Key{Domain: name, Reach: Exact}
			if !f.emitServed(exact) && f.table.underWildcard(f.now, name) {
				f.emit(exact, unlisted)
			}
			f.emitServed(Key{Domain: name, Reach: Below})
		}
		previous = domain
		if f.stopped {
			return
		}
	}
}

func (f *flattener) addresses(all netip.Prefix, paths []path) {
	f.name(all, f.answer(Key{Prefix: all}), paths)
}

// name flattens all that is below the name for a prefix, where paths may
// depart from the usual answer. A wildcard serves the rest, unless it would
// also match a label that has no names.
func (f *flattener) name(whole netip.Prefix, usual answer, paths []path) {
	var (
		rest   []netip.Prefix // the parts with the usual answer
		gap    bool
		divide func(part netip.Prefix, a answer, paths []path)
	)
	divide = func(part netip.Prefix, a answer, paths []path) {
		if len(paths) > 0 && int(paths[0].shape()) == part.Bits() {
			a, paths = f.answer(Key{Prefix: part}), paths[1:]
		}
		before := f.emitted
		switch {
		case f.stopped:
		case len(paths) == 0 && a == usual:
			rest = append(rest, part)
			return
		case len(paths) == 0 && a != unlisted:
			f.emit(Key{Prefix: part}, a)
		case len(paths) == 0:
		case len(paths) == 1 && a == unlisted && usual == unlisted: // spares a walk down every bit
			f.emitServed(paths[0].key())
		case part.Bits() == whole.Bits()+dnstext.LabelBits(part.Addr()):
			f.name(part, a, paths)
		default:
			low, high := halves(part)
			first := pathOf(Key{Prefix: high})
			i := sort.Search(len(paths), func(i int) bool { return paths[i] >= first })
			divide(low, a, paths[:i])
			divide(high, a, paths[i:])
			return
		}
		gap = gap || f.emitted == before
	}
	divide(whole, usual, paths)
	if usual == unlisted {
		return
	}
	if !gap {
		rest = []netip.Prefix{whole}
	}
	for _, part := range rest {
		f.emit(Key{Prefix: part}, usual)
	}
}
