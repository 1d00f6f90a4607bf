package text

import "strings"

// An array is one passage, so that an advert cannot hide as a word in each element. But a handful of
// tags or links is no text, however unfamiliar, so each term notes what kind of string it is from.

// A role is the kind of string in an array that a term is from.
type role uint8

const (
	inText  role = iota
	inTag        // a name that is an element
	inLabel      // a name that is a member of an object, and so is like any short attribute
	inURL        // a link with no words around it
)

// handful is the most words in an array that are taken for tags.
const handful = 24

// assignRoles takes the terms of one string of an array.
func assignRoles(terms []term, s string, isMember bool) {
	for i := range terms {
		switch t := &terms[i]; {
		case t.contact && strings.Contains(s, "://") && !strings.Contains(s, " "):
			t.role = inURL
		case t.contact || !isName(s):
		case isMember:
			t.role = inLabel
		default:
			t.role = inTag
		}
	}
}

// isName holds for a string that is too short to be an advert, and is no link.
func isName(s string) bool {
	return len(s) <= 2*longestWord && strings.Count(s, " ") < 2 && !strings.Contains(s, "://")
}

// isListed reports whether an unfamiliar term is only an item of a list. Tags change from one event
// to the next, where the words of an advert stay. It needs the watcher's lock.
func (c *check) isListed(t sighted, p *passage, n norms) bool {
	if t.role == inText || n.unusual || t.sighting == nil || p.to-p.from > handful {
		return false
	}
	switch t.role {
	case inURL:
		return n.lists && !t.shared
	case inLabel:
		return true
	}
	if !c.listing {
		c.listing = true
		c.sponsor.lists++
	}
	if t.list != c.sponsor.lists {
		if t.list+1 != c.sponsor.lists {
			t.streak = 0
		}
		t.list, t.streak = c.sponsor.lists, min(t.streak+1, spreadCells)
	}
	return t.streak < spreadCells && !t.shared
}
