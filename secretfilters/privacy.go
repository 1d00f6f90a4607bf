package secretfilters

import (
	"maps"
	"time"
)

// A Level names a trade between secrecy and unwanted traffic.
type Level string

// The levels, from the most open.
const (
	Exact  Level = "exact"  // covers and merges, but shows values and bounds
	Coarse Level = "coarse" // a fine grid, many buckets and brief lingering, with no decoys
	Hidden Level = "hidden" // the default
	Opaque Level = "opaque" // for a neighbour that is expected to spam
)

// Privacy returns the level's settings. An unknown level counts as [Hidden].
func (l Level) Privacy() Privacy {
	switch l {
	case Exact:
		return Privacy{Entries: defaultEntries}
	case Coarse:
		return Privacy{Entries: defaultEntries, Linger: 10 * time.Second, Grid: 8, Buckets: 4096}
	case Opaque:
		return Privacy{Entries: defaultEntries, Linger: 10 * time.Minute, Decoys: 4, Grid: 1, Buckets: 32}
	default:
		return Privacy{Entries: defaultEntries, Linger: 20 * time.Second, Decoys: 3, Grid: 2, Buckets: 256}
	}
}

const defaultEntries = 1000

// Privacy holds the settings of a [Veil].
type Privacy struct {
	Linger  time.Duration // the longest that a removed filter is still shown
	Entries int           // the most entries; 0 means 1,000

	// Decoys is how many false filters are shown for each true one, past the first
	// 32 different ones on the same attributes. They go when those do, within
	// Linger. There are none if Linger is 0.
	Decoys float64

	// Grid is the number of steps from one power of two to the next: 1, 2, 4
	// and so on. With 0, bounds and strings are shown as they are.
	Grid    int
	Buckets int // for strings: a power of two

	Attributes map[string]Attribute // by name
}

// An Attribute holds what is known of one attribute. All of it is optional.
type Attribute struct {
	Secret   bool    // conditions on it are dropped, at every level
	Buckets  int     // in place of the level's
	Values   int     // how many strings it can be, which caps its buckets
	Min, Max float64 // its range, if Min < Max, which sizes its grid
}

// Equal reports whether p and q hold the same settings.
func (p Privacy) Equal(q Privacy) bool {
	return p.Linger == q.Linger && p.Entries == q.Entries && p.Decoys == q.Decoys &&
		p.Grid == q.Grid && p.Buckets == q.Buckets && maps.Equal(p.Attributes, q.Attributes)
}
