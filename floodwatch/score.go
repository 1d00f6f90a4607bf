package floodwatch

// A sign is one of the ways in which a sweep shows.
type sign uint8

const (
	frozen    sign = iota // a few attributes move around a body that stands still
	scattered             // values are spread evenly, where honest ones bunch
	unlinked              // values that belong together were picked apart
	signs
)

// limits are the evidence that brings a verdict. Honest publishers with odd pairs of
// values are common, so that sign needs the most.
var limits = [signs]evidence{frozen: {22, 14}, scattered: {22, 11}, unlinked: {50, 30}}

// A score sums evidence, and never goes below a floor: Page's CUSUM.
type score [signs]evidence

// add returns the sign that is nearest its limit, among those that this evidence raised,
// and how near; 1 is at it. The floor is trust times the limit below nothing.
func (sc *score) add(found *[signs]evidence, trust float64) (top sign, level float64) {
	for i := range signs {
		sum, limit := &sc[i], limits[i]
		// Neither reading runs so far ahead that it could not be won back.
		sum.others = max(-trust*limit.others, min(sum.others+found[i].others, 2*limit.others))
		sum.own = max(-trust*limit.own, min(sum.own+found[i].own, 2*limit.own))
		if l := min(sum.others/limit.others, sum.own/limit.own); l > level && found[i].others > 0 {
			top, level = i, l
		}
	}
	return top, level
}

// ease brings every sign down to half its limit.
func (sc *score) ease() {
	for i, limit := range limits {
		sc[i] = evidence{min(sc[i].others, limit.others/2), min(sc[i].own, limit.own/2)}
	}
}

// underWay reports whether a pool's score shows a sweep, and by which sign. Each member
// has still to answer for its own past, so the pool's counts for less.
func (sc *score) underWay() (sign, bool) {
	for _, i := range []sign{frozen, scattered} {
		if sc[i].others >= limits[i].others && sc[i].own >= limits[i].own*0.4 {
			return i, true
		}
	}
	return 0, false
}
