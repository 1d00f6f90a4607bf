package secretfilters

import (
	"math"
	"math/bits"
	"time"
	"unicode/utf8"

	"github.com/weir-relay/weir/filter/region"
)

const (
	// finest is the fineness that exact filters first get when they do not fit.
	finest = 14
	// coarsest has the grid points 0, ±1/16, ±1, ±65536 and so on.
	coarsest = -4
	// maxLiteral is the longest string that an exact entry spells out.
	maxLiteral = 128
)

// A grid widens spans. Its points are the same in every relay, and among those
// of any finer grid, so widening twice changes nothing.
type grid struct {
	exact      bool
	fineness   int // there are 2^fineness steps from one power of two to the next
	bits       int // of a bucket's number
	halvings   int // of both, and of what attributes set
	sides      int // the most that a box keeps
	attributes map[string]Attribute
}

func newGrid(p Privacy) grid {
	if p.Grid <= 0 {
		return grid{exact: true, fineness: finest, bits: finest, sides: region.MaxSides}
	}
	return grid{fineness: min(log2(p.Grid), finest), bits: log2(p.Buckets), sides: region.MaxSides, attributes: p.Attributes}
}

func log2(n int) int { return min(bits.Len(uint(max(n, 1)))-1, 32) }

// coarser returns the next grid. In the end, a box keeps no sides.
func (g grid) coarser() grid {
	switch {
	case g.exact:
		g.exact = false
	case g.halvings < max(g.bits, g.fineness-coarsest):
		g.halvings++
	default:
		g.sides /= 2
	}
	return g
}

// box returns b widened to the grid, or false if that shows it to be empty.
func (g grid) box(b region.Box) (region.Box, bool) {
	out := make(region.Box, len(b))
	for i, s := range b {
		out[i] = region.Side{Dim: g.axis(s.Dim), Span: g.span(s.Dim.Value(), s.Span)}
	}
	out, ok := out.Normalize()
	return out[:min(len(out), g.sides)], ok
}

// axis returns the axis that spans on d are widened onto.
func (g grid) axis(d region.Dimension) region.Dimension {
	axis := d.Value()
	if g.exact || axis.View != region.Value && axis.View != region.Like {
		return d
	}
	axis.View, axis.Pattern = region.Hashed, ""
	return axis.Dimension()
}

func (g grid) span(axis region.Axis, s region.Span) region.Span {
	switch {
	case axis.Source == region.IssuerID:
		return region.WholeAxis // organisations differ on who issued a credential that was renewed in a delegate's stead
	case axis.Source.IsID() && (!g.exact || !s.IsPoint()):
		return region.WholeAxis // an id has no buckets and no order
	case axis.View == region.Instant:
		return g.instants(s)
	case g.exact || axis.View == region.Signer:
		return shortened(s)
	case axis.View == region.Like:
		return region.All(region.Text)
	}
	var a Attribute
	if axis.Source == region.Event {
		a = g.attributes[axis.Name]
	}
	if s.Hi.Compare(region.Bound{Kind: region.Text}) > 0 {
		hashes := g.hashes(axis.View, s.Intersect(region.All(region.Text)), a)
		s.Hi = hashes.Hi
		if s.Lo.Kind == region.Text {
			return hashes
		}
	}
	if s.Lo.Kind == region.Number && !s.Lo.IsStart() {
		s.Lo = region.Below(g.down(s.Lo.Float(), a))
	}
	if s.Hi.Kind == region.Number && !s.Hi.IsStart() {
		f := s.Hi.Float()
		if s.Hi.Above || s.Hi.Minor > 0 {
			f = math.Nextafter(f, math.Inf(1))
		}
		s.Hi = region.Below(g.up(f, a))
	}
	return s
}

// hashes returns the buckets that hold a span of strings, or of hashes.
func (g grid) hashes(v region.View, s region.Span, a Attribute) region.Span {
	bits := g.bits
	if a.Buckets > 0 {
		bits = log2(a.Buckets)
	} else if a.Values > 0 {
		bits = min(bits, log2(a.Values/2))
	}
	bits = max(bits-g.halvings, 0)
	switch {
	case v.IsHash():
		return region.Buckets(s.Lo.Major, s.Hi.Major-1, bits)
	case s.IsPoint():
		h := region.Hash(s.Lo.Text)
		return region.Buckets(h, h, bits)
	default:
		return region.All(region.Text)
	}
}

// down returns the highest grid point that is not above f, or minus infinity.
func (g grid) down(f float64, a Attribute) float64 {
	step, declared := g.step(a)
	switch {
	case declared:
		f = floorTo(min(f, a.Max), step)
		if f <= a.Min {
			return math.Inf(-1)
		}
		return f
	case f < 0:
		return -g.round(-f, true)
	default:
		return g.round(f, false)
	}
}

// up returns the lowest grid point that is not below f, or infinity.
func (g grid) up(f float64, a Attribute) float64 {
	step, declared := g.step(a)
	if !declared {
		return -g.down(-f, Attribute{})
	}
	f = -floorTo(-max(f, math.Nextafter(a.Min, a.Max)), step)
	if f > a.Max {
		return math.Inf(1)
	}
	return f
}

// step returns the power of two that parts a declared range.
func (g grid) step(a Attribute) (float64, bool) {
	width := a.Max - a.Min
	if !(width > 1e-100 && width < 1e100) {
		return 0, false
	}
	_, exp := math.Frexp(math.Nextafter(width, 0))
	return math.Ldexp(1, exp-4-g.fineness+g.halvings), true
}

func floorTo(f, step float64) float64 {
	// The remainder is exact, where a quotient could overflow or vanish.
	rest := math.Mod(f, step)
	if math.IsInf(f, 0) || rest == 0 {
		return f
	} else if rest < 0 {
		return f - rest - step
	}
	return f - rest
}

// round takes f, which is not negative, to a point of the logarithmic grid.
func (g grid) round(f float64, up bool) float64 {
	fineness := max(g.fineness-g.halvings, coarsest)
	least := math.Ldexp(1, -4-2*max(fineness, 0))
	if f == 0 || f < least && !up {
		return 0
	} else if f <= least {
		return least
	}
	// A float's bits are a logarithmic scale. Adding to the exponent puts 1 on the grid.
	const bias = 1 << 52
	low, b := uint64(1)<<(52-fineness)-1, math.Float64bits(f)+bias
	if up {
		b += low
	}
	return max(math.Float64frombits(min(b&^low-bias, math.Float64bits(math.Inf(1)))), least)
}

// The instants that a filter can spell in UTC, with room to round them.
var (
	firstInstant = region.Before(time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC))
	lastInstant  = region.Before(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
)

func (g grid) instants(s region.Span) region.Span {
	all := region.All(region.Number)
	if s.Lo.Compare(lastInstant) > 0 {
		s.Lo = lastInstant
	}
	if s.Hi.Compare(firstInstant) < 0 {
		s.Hi = firstInstant
	}
	if !g.exact {
		// A day is 675 seconds doubled seven times.
		step := 675 * time.Second << min(max(7-g.fineness+g.halvings, 0), 20)
		if !s.Lo.IsStart() {
			s.Lo = region.Before(s.Lo.Time().Truncate(step))
		}
		if !s.Hi.IsStart() && s.Hi != region.Before(s.Hi.Time().Truncate(step)) {
			s.Hi = region.Before(s.Hi.Time().Truncate(step).Add(step))
		}
	}
	if s.Lo.Compare(firstInstant) < 0 {
		s.Lo = all.Lo
	}
	if s.Hi.Compare(lastInstant) > 0 {
		s.Hi = all.Hi
	}
	return s
}

// shortened replaces long strings by the range of their prefix.
func shortened(s region.Span) region.Span {
	if len(s.Lo.Text) > maxLiteral {
		s.Lo = region.Bound{Kind: region.Text, Text: prefix(s.Lo.Text)}
	}
	if len(s.Hi.Text) > maxLiteral {
		s.Hi = region.AfterPrefix(prefix(s.Hi.Text))
	}
	return s
}

// prefix leaves room for the last character to grow when it is counted up.
func prefix(s string) string {
	end := maxLiteral - 1
	for !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end]
}
