package topology

import "github.com/weir-relay/weir/event"

const (
	// spareCost is above that of any path, and below partCost.
	spareCost = 50 * MaxCost
	// maxListed bounds the text of the families in a relay's own state, so that it fits a notice beside its logs.
	maxListed = 40 << 10
)

// A Member is what a relay says of itself in a mesh whose relays choose their links.
type Member struct {
	// Address is where others may dial it, if anywhere.
	Address string `json:"address,omitempty"`
	// Dials says that it chooses links too, and does not only take them.
	Dials bool `json:"dials,omitzero"`
}

func (l *Link) ownCost() int {
	if l.Spare {
		return l.Cost + spareCost
	}
	return l.Cost
}

// Shorten cuts the lists of families until the state can be signed and read. A link whose lists
// are cut is said to carry part of every family.
func (s *State) Shorten() {
	for most := MaxFamilies; most > 0; most /= 2 {
		size := 0
		for i := range s.Links {
			l := &s.Links[i]
			if max(len(l.Whole), len(l.Partly)) > most {
				l.Whole, l.Partly = l.Whole[:min(len(l.Whole), most)], []string{event.AnyType}
			}
			size += textSize(l.Whole) + textSize(l.Partly)
		}
		if size <= maxListed {
			return
		}
	}
}

func textSize(families []string) (size int) {
	for _, family := range families {
		size += len(family) + len(`"",`)
	}
	return size
}
