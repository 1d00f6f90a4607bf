package secretfilters

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/weir-relay/weir/filter"
)

func TestChangesAddUpToTheOverlaps(t *testing.T) {
	seeds(4, func(seed int, r *rand.Rand) {
		m := NewMapping[int, int]()
		subs, ads, told := map[int]*filter.Filter{}, map[int]*filter.Filter{}, map[int]*filter.Filter{}
		for range 2000 {
			switch sub, ad := r.IntN(150), r.IntN(30); r.IntN(5) {
			case 0:
				delete(subs, sub)
				m.Unsubscribe(sub)
			case 1:
				delete(ads, ad)
				m.Unadvertise(ad)
			case 2:
				ads[ad] = parse(t, fmt.Sprintf("x = %d AND y = %d AND s = 'k%d'", r.IntN(30), r.IntN(30), r.IntN(20)))
				m.Advertise(ad, ads[ad])
			default:
				subs[sub] = plainFilter(t, r)
				m.Subscribe(sub, subs[sub])
			}
			if r.IntN(20) > 0 {
				continue
			}
			wanted, unwanted := m.Changes()
			for _, key := range unwanted {
				if told[key] == nil || wanted[key] != nil {
					t.Fatalf("seed %d: unwanting %d is no net change", seed, key)
				}
				delete(told, key)
			}
			for key, f := range wanted {
				if told[key].String() == f.String() {
					t.Fatalf("seed %d: wanting %s is no net change", seed, f)
				}
				told[key] = f
			}
			for key := range 150 {
				want := ""
				for _, ad := range ads {
					if subs[key] != nil && subs[key].Overlaps(ad) {
						want = subs[key].String()
					}
				}
				if told[key].String() != want {
					t.Fatalf("seed %d: key %d has %q, want %q", seed, key, told[key], want)
				}
			}
		}
	})
}

func TestCostlyAdvertisementsCountAsOverlaps(t *testing.T) {
	const n = 3000
	m := NewMapping[int, int]()
	for i := range n {
		m.Subscribe(i, parse(t, fmt.Sprintf("x = %d", 2*i+1)))
	}
	if wanted, _ := m.Changes(); len(wanted) > 0 {
		t.Fatalf("%d are wanted with nothing advertised", len(wanted))
	}
	// Each spans all the subscriptions, and none overlaps any.
	for i := range n {
		m.Advertise(i, parse(t, fmt.Sprintf("x IN (0, %d)", 2*(n+i))))
	}
	if wanted, _ := m.Changes(); len(wanted) != n {
		t.Fatalf("%d are wanted, so the work was not bounded", len(wanted))
	}
	for i := range n {
		m.Unadvertise(i)
	}
	if _, unwanted := m.Changes(); len(unwanted) != n {
		t.Fatalf("only %d are unwanted once nothing is advertised", len(unwanted))
	}
}

func TestManyAdvertisementsStillPrune(t *testing.T) {
	const n = 10_000
	m := NewMapping[int, int]()
	for i := range n {
		m.Advertise(i, parse(t, fmt.Sprintf("id = 'k%d'", 2*i)))
		m.Subscribe(i, parse(t, fmt.Sprintf("id = 'k%d' AND x > 1", i)))
	}
	if wanted, _ := m.Changes(); len(wanted) != n/2 {
		t.Fatalf("%d are wanted, want %d", len(wanted), n/2)
	}
}
