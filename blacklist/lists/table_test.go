package lists

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-relay/weir/blacklist"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// crowdedKey draws from so few addresses and names that keys often nest.
func crowdedKey(r *rand.Rand) Key {
	switch kind := r.IntN(7); kind {
	case 0:
		return Key{ID: someID[:51] + string(rune('a'+r.IntN(8)))}
	case 1, 2:
		labels := make([]string, 1+r.IntN(4))
		for i := range labels {
			labels[i] = []string{"a", "a-b", "test"}[r.IntN(3)]
		}
		return Key{Domain: strings.Join(labels, "."), Reach: Reach(r.IntN(3))}
	default:
		raw := make([]byte, []int{4, 16}[kind%2])
		for _, i := range []int{0, 1, len(raw) - 2, len(raw) - 1} {
			raw[i] = []byte{0, 1, 127, 200}[r.IntN(4)]
		}
		addr, _ := netip.AddrFromSlice(raw)
		return Key{Prefix: netip.PrefixFrom(addr, addr.BitLen()-r.IntN(1+r.IntN(addr.BitLen()+1))).Masked()}
	}
}

func crowdedListing(r *rand.Rand) Listing {
	l := Listing{Key: crowdedKey(r), Except: r.IntN(4) == 0, Code: uint8(2 + r.IntN(3))}
	if r.IntN(4) == 0 {
		l.Until = epoch.Add(time.Duration(r.IntN(20)-5) * time.Second)
	}
	return l
}

// crowdedPoint returns an address, an id or a name.
func crowdedPoint(r *rand.Rand) Key {
	k := crowdedKey(r)
	if k.Domain != "" {
		k.Reach = Exact
	}
	if addr := k.Prefix.Addr(); addr.IsValid() {
		if near := []netip.Addr{addr, addr.Next(), addr.Prev()}[r.IntN(3)]; near.IsValid() {
			addr = near
		}
		k = AddrKey(addr)
	}
	return k
}

// A model is a table that looks at every entry.
type model map[string]map[Key]Listing

var modelLists = []string{Allowed, Manual, "a", "z"}

// narrowness is how closely k covers a point; negative if it does not.
func narrowness(k, point Key) int {
	switch {
	case k.Prefix.Contains(point.Prefix.Addr()):
		return k.Prefix.Bits()
	case k.ID != "" && k.ID == point.ID:
		return 0
	case k.Domain == "":
	case k.Domain == point.Domain && k.Reach != Below, strings.HasSuffix(point.Domain, "."+k.Domain) && k.Reach != Exact:
		return 3*len(k.Domain) + int(k.Reach)
	}
	return -1
}

func (m model) find(now time.Time, point Key) (decides Found, all []Found) {
	for _, list := range modelLists {
		var covering []Found
		for k, l := range m[list] {
			if narrowness(k, point) >= 0 && (l.Until.IsZero() || l.Until.After(now)) {
				covering = append(covering, Found{l, list})
			}
		}
		slices.SortFunc(covering, func(a, b Found) int { return narrowness(b.Key, point) - narrowness(a.Key, point) })
		if decides.List == "" && len(covering) > 0 && !covering[0].Except {
			decides = covering[0]
		}
		all = append(all, covering...)
	}
	return decides, all
}

// step makes one random change to both.
func (m model) step(t *testing.T, r *rand.Rand, table *Table, now time.Time) {
	list, l := modelLists[r.IntN(len(modelLists))], crowdedListing(r)
	switch op := r.IntN(100); {
	case op == 0 || m[list] == nil:
		var listings []Listing
		m[list] = map[Key]Listing{}
		for range r.IntN(60) {
			l := crowdedListing(r)
			listings = append(listings, l)
			if old, ok := m[list][l.Key]; !ok || l.Except && !old.Except {
				m[list][l.Key] = l
			}
		}
		table.Replace(list, listings)
	case op < 5:
		want := 0
		for _, entries := range m {
			want += len(entries)
			maps.DeleteFunc(entries, func(_ Key, l Listing) bool { return !l.Until.IsZero() && !l.Until.After(now) })
			want -= len(entries)
		}
		if got := table.Expire(now); got != want {
			t.Fatalf("%d entries expired, want %d", got, want)
		}
	case op < 45:
		if _, want := m[list][l.Key]; table.Remove(list, l.Key) != want {
			t.Fatalf("removing %v did not report %v", l.Key, want)
		}
		delete(m[list], l.Key)
	case op < 55:
		add, remove := map[Key]Listing{}, []Key{l.Key, l.Key}
		for range r.IntN(8) {
			l := crowdedListing(r)
			add[l.Key], remove = l, append(remove, crowdedKey(r))
		}
		table.Change(list, slices.Collect(maps.Values(add)), remove)
		for _, k := range remove {
			delete(m[list], k)
		}
		maps.Copy(m[list], add)
	default:
		table.Put(list, l)
		m[list][l.Key] = l
	}
}

func TestTableAgreesWithAModel(t *testing.T) {
	for seed := range uint64(10) {
		r, m, table := rand.New(rand.NewPCG(seed, 0)), model{}, new(Table)
		for i := range 1500 {
			now := epoch.Add(time.Duration(i/100) * time.Second)
			m.step(t, r, table, now)
			point := crowdedPoint(r)
			want, all := m.find(now, point)
			if got, ok := table.Find(now, point); got != want || ok != (want.List != "") {
				t.Fatalf("seed %d: %v is decided by %#v, want %#v", seed, point, got, want)
			}
			if got := table.FindAll(now, point); !slices.Equal(got, all) {
				t.Fatalf("seed %d: %v is covered by %v, want %v", seed, point, got, all)
			}
		}
		for list, want := range m {
			got := map[Key]Listing{}
			for l := range table.Entries(list) {
				got[l.Key] = l
			}
			if !maps.Equal(got, want) || table.Len(list) != len(want) || slices.Contains(table.Lists(), list) != (len(want) > 0) {
				t.Fatalf("seed %d: %s holds %v, want %v", seed, list, got, want)
			}
		}
	}
}

func TestReadersKeepWhatTheyStartedWith(t *testing.T) {
	var table Table
	want := []string{"10.0.0.0/8", "10.0.0.0/24", "192.0.2.7", "2001:db8::/32", someID, "b.example", "a.b.example", "a.test"}
	for _, text := range slices.Backward(want) {
		table.Put(Manual, Listing{Key: key(t, text), Until: epoch})
	}
	entries, snapshot := table.Entries(Manual), table.Snapshot()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		table.Change(Manual, []Listing{{Key: key(t, "1.0.0.1")}}, []Key{key(t, "192.0.2.7")})
		table.Expire(epoch)
	})
	var got []string
	for l := range entries {
		got = append(got, l.String())
		if _, ok := snapshot.Find(epoch.Add(-1), l.Key); !ok {
			t.Errorf("the snapshot has lost %v", l.Key)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMatch(t *testing.T) {
	var table Table
	table.Replace("secret-feed", []Listing{
		{Key: key(t, "192.0.2.0/24"), Reason: "a\x1b[2J\nb\u202e" + strings.Repeat("é", 500)},
		{Key: key(t, "spam.example"), Until: epoch.Add(time.Hour)},
	})
	table.Put(Manual, Listing{Key: key(t, someID), Reason: "sweeping"})
	table.Put(Allowed, Listing{Key: key(t, "partner.example")})
	listed, clean := netip.MustParseAddr("::ffff:192.0.2.7"), netip.MustParseAddr("fe80::1%eth0")

	for s, want := range map[blacklist.Subject]string{
		{}:            "clean false false ",
		{Addr: clean}: "clean false false ",
		{Addr: listed, ID: someID, Domain: "a.partner.example"}: "clean false true ",
		{Addr: listed, ID: someID}:                              "listed true false the address 192.0.2.7 is on the relay's blocklist (a [2J b " + strings.Repeat("é", 95) + "é);",
		{Addr: clean, ID: someID}:                               "listed false false the identity " + someID + " is on the relay's blocklist (sweeping);",
		{Domain: "Mail.Spam.Example."}:                          "listed false false the domain mail.spam.example is on the relay's blocklist until 2030-01-01T01:00:00Z;",
	} {
		v := table.Match(epoch, s)
		if got := fmt.Sprintf("%v %v %v %s", v.Status, v.ByAddress, v.Allowed, v.Reason); !strings.HasPrefix(got, want) || strings.Contains(got, "secret-feed") {
			t.Errorf("%v:\n got %s\nwant %s", s, got, want)
		}
	}
}
