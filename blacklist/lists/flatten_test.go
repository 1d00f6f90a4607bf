package lists

import (
	"math/rand/v2"
	"strings"
	"testing"
)

// A zoneFile answers by the rules of RFC 4592, as a secondary does.
type zoneFile struct {
	records map[string]Listing
	exists  map[string]bool
}

func load(t *testing.T, table *Table, zone Zone) zoneFile {
	z := zoneFile{map[string]Listing{}, map[string]bool{"": true}}
	for l := range table.Flatten(epoch, zone) {
		for _, owner := range l.Owners() {
			if _, twice := z.records[owner]; twice {
				t.Fatalf("%s is given twice", owner)
			}
			z.records[owner] = l
			for name := owner; !z.exists[name]; _, name, _ = strings.Cut(name, ".") {
				z.exists[name] = true
			}
		}
	}
	return z
}

func (z zoneFile) lookup(name string) (Listing, Presence) {
	if !z.exists[name] {
		for !z.exists[name] {
			_, name, _ = strings.Cut(name, ".")
		}
		name = strings.TrimSuffix("*."+name, ".")
	}
	switch l, ok := z.records[name]; {
	case ok && !l.Except:
		return l, Listed
	case z.exists[name]:
		return Listing{}, Empty
	}
	return Listing{}, Absent
}

func TestAZoneFileAnswersLikeTheTable(t *testing.T) {
	seeds := uint64(150)
	if testing.Short() {
		seeds = 15
	}
	seen := map[Presence]int{}
	for seed := range seeds {
		r, table := rand.New(rand.NewPCG(seed, 1)), new(Table)
		for _, list := range modelLists {
			for range r.IntN(1 + int(seed)%40) {
				table.Put(list, crowdedListing(r))
			}
		}
		files := map[Zone]zoneFile{}
		for _, zone := range Zones() {
			files[zone] = load(t, table, zone)
		}
		for range 400 {
			point := crowdedPoint(r)
			name, zone := point.Owners()[0], point.Zone()
			labels := strings.Split(name, ".")
			ours, presence := table.Lookup(epoch, zone, labels)
			if theirs, p := files[zone].lookup(name); p != presence || termsOf(ours) != termsOf(theirs) {
				t.Fatalf("seed %d: for %v the table gives %v %+v, and the file %v %+v", seed, point, presence, termsOf(ours), p, termsOf(theirs))
			}
			if found, _ := table.Find(epoch, point); !point.IsTestPoint() && found.Lists() != (presence == Listed) {
				t.Fatalf("seed %d: %v is enforced by %v but served as %v", seed, point, found, presence)
			}
			// A resolver that minimises its queries stops at the first absent name.
			for i := 1; presence != Absent && i < len(labels); i++ {
				if _, p := table.Lookup(epoch, zone, labels[i:]); p == Absent {
					t.Fatalf("seed %d: %q is absent, but %s exists", seed, labels[i:], name)
				}
			}
			seen[presence]++
		}
	}
	if len(seen) < 3 {
		t.Errorf("not every kind of answer came up: %v", seen)
	}
}

func TestOverlapsWithoutHolesStaySmall(t *testing.T) {
	var table Table
	table.Put("a", Listing{Key: key(t, "10.0.0.0/8")})
	table.Put(Manual, Listing{Key: key(t, "10.1.2.3"), Reason: "worse"})
	if got := load(t, &table, IP4).records; len(got) != 5 { // the address, three wildcards and the test point
		t.Errorf("the zone has %d names", len(got))
	}
}
