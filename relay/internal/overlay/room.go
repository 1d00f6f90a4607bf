package overlay

import (
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
)

const (
	// MaxLinks bounds the links of a relay, other than those that operators ask for.
	MaxLinks = 32
	// visit is how long a relay that joins may need its first link.
	visit = 10 * time.Second
)

// A Link is one of this relay's.
type Link struct {
	Peer    identity.ID
	Sponsor string  // the peer's
	Purpose Purpose // for which it was made
	Dialled bool    // by this relay
	Began   time.Time
	InUse   bool // events may be crossing it
}

// guest reports whether the other end made the link to find the mesh. It may have kept it since.
func (l *Link) guest() bool { return !l.Dialled && l.Purpose.Temporary() }

func (l *Link) visiting(now time.Time) bool { return l.guest() && now.Sub(l.Began) < visit }

// Room shares out a relay's links.
type Room struct {
	Sponsor string // this relay's
	Most    int    // at most MaxLinks
}

// share scales a number of links to the relay's limit.
func (r Room) share(ofMaxLinks int) int { return max(1, ofMaxLinks*r.Most/MaxLinks) }

// outsider reports whether a sponsor is neither our operator nor this relay's own.
func (r Room) outsider(sponsor string) bool { return sponsor != "" && sponsor != r.Sponsor }

// chordLimit leaves the rest for the links that connect the mesh.
func (r Room) chordLimit() int { return r.share(24) }

// fits reports whether l may be added to links.
func (r Room) fits(now time.Time, links []Link, l Link) bool {
	var chosen, visiting, visitingAlike, outsiders, sameSponsor int
	for i := range links {
		other := &links[i]
		if other.Purpose != Peer {
			chosen++
		}
		if other.visiting(now) {
			visiting++
			if other.Sponsor == l.Sponsor {
				visitingAlike++
			}
		}
		if r.outsider(other.Sponsor) {
			outsiders++
		}
		if other.Sponsor == l.Sponsor {
			sameSponsor++
		}
	}
	// Each bound leaves some room for those that join.
	mostOutsiders, mostOfSponsor := r.share(14), r.share(10)
	if l.guest() {
		mostOutsiders, mostOfSponsor = r.share(16), r.share(12)
	}
	asked := l.Dialled && (l.Purpose == Peer || l.Purpose == Join)
	switch staying := chosen - visiting; {
	case r.outsider(l.Sponsor) && !asked && (outsiders >= mostOutsiders || sameSponsor >= mostOfSponsor):
		return false
	case l.Purpose == Peer:
		return true
	case chosen >= r.Most:
		return false
	case l.guest():
		return visitingAlike < r.share(12)
	case l.Purpose == Chord:
		return staying < r.chordLimit()
	case l.Dialled:
		return staying < r.share(30)
	default:
		return staying < r.share(28)
	}
}

// Admit reports whether a new link may be added, and which link must then end, if any. Only a
// relay that joins takes the place of another, so none is turned away for good.
func (r Room) Admit(now time.Time, links []Link, l Link) (displaced *Link, ok bool) {
	if r.fits(now, links, l) {
		return nil, true
	}
	if !l.guest() {
		return nil, false
	}
	// While others are only visiting, their places will soon be free at no cost.
	soon := slices.ContainsFunc(links, func(other Link) bool { return other.visiting(now) && other.Sponsor == l.Sponsor })
	for i := range links {
		other := &links[i]
		yields := !other.visiting(now) && (!other.InUse || !soon)
		if r.outsider(other.Sponsor) != r.outsider(l.Sponsor) {
			yields = r.outsider(other.Sponsor)
		}
		if other.guest() && yields && other.goesBefore(displaced) && r.fits(now, slices.Concat(links[:i], links[i+1:]), l) {
			displaced = other
		}
	}
	return displaced, displaced != nil
}

// goesBefore prefers a link that carries nothing, and then the oldest. other may be nil.
func (l *Link) goesBefore(other *Link) bool {
	if other == nil {
		return true
	}
	if l.InUse != other.InUse {
		return other.InUse
	}
	return l.Began.Before(other.Began)
}
