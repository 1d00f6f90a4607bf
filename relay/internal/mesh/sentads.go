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

const (
	// coveredLinger is how long an advertisement stays with a neighbour once another covers it,
	// in case some relay further on refuses that one.
	coveredLinger = 5 * time.Second
	// An update goes over all of a family's advertisements, so the next waits this long for each, up
	// to a tick. Many changes then take time in proportion to their number.
	pausePerAd = 20 * time.Microsecond
)

// sentAds is the advertisements that one neighbour has been sent: those that no other covers.
type sentAds struct {
	outdated  bool
	recheck   time.Time // when a spare one is due to go
	pauseEnd  time.Time
	forests   map[string]*secretfilters.Forest[*advert]
	inForest  map[*advert]bool
	byKey     map[adKey]*sentAd
	published map[adKey]bool // the refused ones whose events it has yet to hear of
}

type sentAd struct {
	notice  *wire.Notice
	covered time.Time
}

// resendAll has everything sent again.
func (t *sentAds) resendAll() {
	for _, sent := range t.byKey {
		sent.notice = nil
	}
	t.outdated = true
}

// sendAds brings each neighbour's advertisements up to date, and reports whether some must wait for a pause to end.
func (f *family) sendAds(now time.Time) (postponed bool) {
	for _, e := range f.edges {
		switch t := &e.sentAds; {
		case !t.outdated && (t.recheck.IsZero() || now.Before(t.recheck)):
		case now.Before(t.pauseEnd):
			postponed = true
		case e.link.flush():
			f.sendAdsTo(now, e)
		}
	}
	return postponed
}

// adsFor returns the advertisements whose events could leave by an edge.
func (f *family) adsFor(to *edge) map[adKey]*advert {
	ads := map[adKey]*advert{}
	if !to.onTree {
		return ads
	}
	maps.Copy(ads, f.own)
	for _, e := range f.edges {
		for key, ad := range e.receivedAds {
			if e != to && f.attracts(e, ad) {
				ads[key] = ad
			}
		}
	}
	maps.DeleteFunc(ads, func(_ adKey, ad *advert) bool { return !to.link.touches(ad.eventType) })
	return ads
}

func (f *family) sendAdsTo(now time.Time, e *edge) {
	t, ads := &e.sentAds, f.adsFor(e)
	t.pauseEnd = now.Add(min(time.Duration(len(ads))*pausePerAd, tickEvery))
	needed := t.cover(ads)
	for _, ad := range bySerial(slices.Collect(maps.Keys(needed))) {
		if sent := t.byKey[ad.key]; sent == nil || sent.notice != ad.Notice {
			e.link.enqueue(f.key(), ad.Notice)
		}
		t.byKey[ad.key] = &sentAd{notice: ad.Notice}
	}
	// What takes an advertisement's place must arrive before that goes.
	t.outdated = !e.link.flush()
	if t.outdated {
		return
	}
	var retracted [][]byte
	t.recheck = time.Time{}
	for key, sent := range t.byKey {
		ad := ads[key]
		if needed[ad] {
			continue
		}
		if sent.covered.IsZero() {
			sent.covered = now
		}
		if ad != nil && now.Sub(sent.covered) < coveredLinger || t.published[key] {
			t.recheck = now.Add(maintainEvery)
			continue
		}
		delete(t.byKey, key)
		retracted = append(retracted, key.leaf(wire.OpRetract))
	}
	slices.SortFunc(retracted, bytes.Compare)
	e.link.sendRoutes(now, f.root, f.name, retracted)
}

// cover returns those of ads that some relay refuses, or that no other of their type covers.
func (t *sentAds) cover(ads map[adKey]*advert) map[*advert]bool {
	needed := map[*advert]bool{}
	var fresh []*advert
	for _, ad := range ads {
		if ad.refused {
			needed[ad] = true
		} else if !t.inForest[ad] {
			fresh = append(fresh, ad)
		}
	}
	for _, ad := range bySerial(fresh) {
		if t.forests[ad.eventType] == nil {
			t.forests[ad.eventType] = secretfilters.NewForest[*advert]()
		}
		t.forests[ad.eventType].Add(ad, ad.scope)
		t.inForest[ad] = true
	}
	for ad := range t.inForest {
		if ad.refused || ads[ad.key] != ad {
			t.forests[ad.eventType].Remove(ad)
			delete(t.inForest, ad)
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
