package lists

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/weir-relay/weir/blacklist"
)

// A workload makes keys of one kind. Listed ones are drawn from the lower half
// of their space, so that the upper half gives misses.
type workload struct {
	name string
	key  func(r *rand.Rand, half byte) Key
}

var workloads = []workload{
	{"ip4", func(r *rand.Rand, half byte) Key { return randomPrefix(r, 4, half, 32) }},
	{"ip4-mixed", func(r *rand.Rand, half byte) Key { return randomPrefix(r, 4, half, 32-r.IntN(1+r.IntN(17))) }},
	{"ip6-mixed", func(r *rand.Rand, half byte) Key {
		return randomPrefix(r, 16, half, []int{32, 40, 48, 56, 64, 128}[r.IntN(6)])
	}},
	{"domain", func(r *rand.Rand, half byte) Key {
		return Key{Domain: fmt.Sprintf("d%d-%x.example", half, r.Uint64()>>16)}
	}},
}

func randomPrefix(r *rand.Rand, size int, half byte, bits int) Key {
	raw := make([]byte, size)
	for i := range raw {
		raw[i] = byte(r.Uint32())
	}
	raw[0] = raw[0]>>1 | half<<7
	addr, _ := netip.AddrFromSlice(raw)
	return Key{Prefix: netip.PrefixFrom(addr, bits).Masked()}
}

func (w workload) listings(n int) []Listing {
	r := rand.New(rand.NewPCG(1, 1))
	listings := make([]Listing, n)
	for i := range listings {
		listings[i] = Listing{Key: w.key(r, 0), Reason: "spam"}
	}
	return listings
}

// BenchmarkLookup reports what a lookup costs among a thousand and among a
// million listings. The keys are spread evenly over the list, which is the
// worst case for the processor's caches, and the two sizes take turns, so that
// a busy machine slows both.
func BenchmarkLookup(b *testing.B) {
	const batch = 1 << 17
	now := time.Now()
	for _, w := range workloads {
		var (
			tables       [2]Table
			hits, misses [2][]Key
		)
		r := rand.New(rand.NewPCG(2, 2))
		for size, n := range []int{1000, 1_000_000} {
			listings := w.listings(n)
			tables[size].Replace("big", listings)
			for range batch {
				hits[size] = append(hits[size], member(listings[r.IntN(n)].Key))
				misses[size] = append(misses[size], member(w.key(r, 1)))
			}
		}
		run := func(name string, keys [2][]Key, want bool, listed func(*Table, Key) bool) {
			b.Run(w.name+"/"+name, func(b *testing.B) {
				best := [2]time.Duration{time.Hour, time.Hour}
				for b.Loop() {
					for size := range tables {
						start := time.Now()
						for _, k := range keys[size] {
							if listed(&tables[size], k) != want {
								b.Fatalf("%v: listed is %v", k, !want)
							}
						}
						best[size] = min(best[size], time.Since(start))
					}
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(best[0])/batch, "ns@1k")
				b.ReportMetric(float64(best[1])/batch, "ns@1M")
				b.ReportMetric(float64(best[1])/float64(best[0]), "ratio")
			})
		}
		find := func(t *Table, k Key) bool {
			_, ok := t.Find(now, k)
			return ok
		}
		match := func(t *Table, k Key) bool {
			return t.Match(now, blacklist.Subject{Addr: k.Prefix.Addr(), Domain: k.Domain}).Status == blacklist.Listed
		}
		run("find/hit", hits, true, find)
		run("find/miss", misses, false, find)
		run("match/hit", hits, true, match)
		run("match/miss", misses, false, match)
	}
}

// member returns an address or a name that k covers.
func member(k Key) Key {
	if k.Domain != "" {
		return Key{Domain: "mail." + k.Domain}
	}
	return AddrKey(k.Prefix.Addr())
}

func BenchmarkLoadMillion(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			var table Table
			listings := w.listings(1_000_000)
			before := heap()
			for b.Loop() {
				table.Replace("big", listings)
			}
			b.ReportMetric((heap()-before)/float64(table.Len("big")), "B/listing")
			runtime.KeepAlive(listings)
		})
	}
}

func BenchmarkFlattenMillion(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			var table Table
			listings := w.listings(1_000_000)
			table.Replace("big", listings)
			names := 0
			for b.Loop() {
				names = 0
				for l := range table.Flatten(time.Now(), listings[0].Zone()) {
					names += l.OwnerCount()
				}
			}
			b.ReportMetric(float64(names), "names")
		})
	}
}
