package mesh

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/secretfilters"
)

// spareFor is how long an advertisement stays with a neighbour once another covers it,
// in case some relay further on refuses that one.
const spareFor = 5 * time.Second

// telling is the advertisements that one side has been sent: those that no other covers.
type telling struct {
	outdated bool
	recheck  time.Time // when a spare one is due to go
	forests  map[string]*secretfilters.Forest[*advert]
	planted  map[*advert]bool
	told     map[adKey]*told
}

type told struct {
	notice  *wire.Notice
	covered time.Time
}

// repeat has everything sent again.
func (t *telling) repeat() {
	for _, sent := range t.told {
		sent.notice = nil
	}
	t.outdated = true
}

// advertise brings each side's advertisements up to date.
func (f *family) advertise(now time.Time) {
	for _, s := range f.sides {
		t := &s.telling
		if (t.outdated || !t.recheck.IsZero() && !now.Before(t.recheck)) && s.link.flush() {
			f.tell(now, s)
		}
	}
}

// reaching returns the advertisements whose events could leave by a side.
func (f *family) reaching(to *side) map[adKey]*advert {
	ads := map[adKey]*advert{}
	if !to.onTree {
		return ads
	}
	maps.Copy(ads, f.own)
	for _, s := range f.sides {
		for key, ad := range s.offered {
			if s != to && f.draws(s, ad) {
				ads[key] = ad
			}
		}
	}
	maps.DeleteFunc(ads, func(_ adKey, ad *advert) bool { return !to.link.touches(ad.eventType) })
	return ads
}

func (f *family) tell(now time.Time, s *side) {
	t, ads := &s.telling, f.reaching(s)
	needed := t.cover(ads)
	for _, ad := range bySerial(slices.Collect(maps.Keys(needed))) {
		key := keyOf(ad.Notice)
		if sent := t.told[key]; sent == nil || sent.notice != ad.Notice {
			s.link.enqueue(f.name, ad.Notice)
		}
		t.told[key] = &told{notice: ad.Notice}
	}
	// What takes an advertisement's place must arrive before that goes.
	if t.outdated = !s.link.flush(); t.outdated {
		return
	}
	var retracted [][]byte
	t.recheck = time.Time{}
	for key, sent := range t.told {
		ad := ads[key]
		if needed[ad] {
			continue
		}
		if sent.covered.IsZero() {
			sent.covered = now
		}
		if ad != nil && now.Sub(sent.covered) < spareFor {
			t.recheck = now.Add(choresEvery)
			continue
		}
		delete(t.told, key)
		retracted = append(retracted, key.leaf(wire.OpRetract))
	}
	slices.SortFunc(retracted, bytes.Compare)
	s.link.sendRoutes(now, f.name, retracted)
}

// cover returns those of ads that are bare, or that no other of their type covers.
func (t *telling) cover(ads map[adKey]*advert) map[*advert]bool {
	if t.planted == nil {
		t.forests, t.planted, t.told = map[string]*secretfilters.Forest[*advert]{}, map[*advert]bool{}, map[adKey]*told{}
	}
	needed := map[*advert]bool{}
	var fresh []*advert
	for _, ad := range ads {
		if ad.bare {
			needed[ad] = true
		} else if !t.planted[ad] {
			fresh = append(fresh, ad)
		}
	}
	for _, ad := range bySerial(fresh) {
		if t.forests[ad.eventType] == nil {
			t.forests[ad.eventType] = secretfilters.NewForest[*advert]()
		}
		t.forests[ad.eventType].Add(ad, ad.reach)
		t.planted[ad] = true
	}
	for ad := range t.planted {
		if ad.bare || ads[keyOf(ad.Notice)] != ad {
			t.forests[ad.eventType].Remove(ad)
			delete(t.planted, ad)
		}
	}
	maps.DeleteFunc(t.forests, func(_ string, forest *secretfilters.Forest[*advert]) bool { return forest.Len() == 0 })
	for _, forest := range t.forests {
		for ad := range forest.Roots() {
			needed[ad] = true
		}
	}
	return needed
}

func bySerial(ads []*advert) []*advert {
	slices.SortFunc(ads, func(a, b *advert) int { return cmp.Compare(a.serial, b.serial) })
	return ads
}
