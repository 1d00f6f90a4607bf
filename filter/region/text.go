package region

import (
	"fmt"
	"math"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Text returns a filter that matches all of b, in at most limit bytes. It is
// wider than b only by the sides that do not fit.
func (b Box) Text(limit int) string {
	const and = " AND "
	var conditions []string
	for _, s := range b {
		if text := s.text(); len(text) <= limit {
			conditions, limit = append(conditions, text), limit-len(text)-len(and)
		}
	}
	return strings.Join(conditions, and)
}

func (s Side) text() string {
	a := s.Dim.Value()
	name := a.subject()
	if s.Span == (Span{Bound{Kind: False}, WholeAxis.Hi}) {
		return name + " IS NOT NULL"
	}
	var either []string
	for k := s.Lo.Kind; k < End; k <<= 1 {
		if part := s.Intersect(All(k)); !part.IsEmpty() {
			either = append(either, a.conditions(name, part)...)
		}
	}
	if len(either) == 1 {
		return either[0]
	}
	return "(" + strings.Join(either, " OR ") + ")"
}

var (
	plainName = regexp.MustCompile(`^[A-Za-z_]\w*(\.\w+|\[(0|[1-9]\d{0,5})\])*$`)
	keyword   = regexp.MustCompile(`(?i)^(and|or|not|between|in|like|is|null|true|false|where|bucket)($|\[)`)
)

func (a Axis) subject() string {
	switch {
	case a.Source != Event:
		return a.Source.Word()
	case plainName.MatchString(a.Name) && !keyword.MatchString(a.Name):
		return a.Name
	default:
		return quote(a.Name, `"`)
	}
}

func quote(s, mark string) string { return mark + strings.ReplaceAll(s, mark, mark+mark) + mark }

// conditions returns alternatives that together say s, which is of one kind.
func (a Axis) conditions(name string, s Span) []string {
	const idLength = 52 // such a string after "=" may be compared with an id
	switch k := s.Lo.Kind; {
	case a.View == Signer:
		return []string{name + choose(k == True, " = ", " <> ") + Axis{Attribute: Attribute{Source: a.Party}}.subject()}
	case a.View == EachHashed:
		return buckets(s, "", " IN "+name)
	case a.View == Like:
		_, folded := a.Pattern.Folded()
		return []string{name + choose(k == True, " ", " NOT ") + choose(folded, "ILIKE ", "LIKE ") + quote(a.Pattern.String(), "'") +
			choose(strings.Contains(a.Pattern.String(), `\`), ` ESCAPE '\'`, "")}
	case k < Number:
		return []string{name + [...]string{Missing: " IS NULL", False: " = FALSE", True: " = TRUE"}[k]}
	case k == Text && (a.View == Hashed || s == All(Text)):
		return buckets(s, name+" IN ", "")
	case s == All(Number):
		zero := a.literal(Below(0)) // also the epoch
		return []string{name + " < " + zero, name + " >= " + zero}
	case s.IsPoint() && (a.Source == Event || a.Source.IsID() || len(s.Lo.Text) != idLength):
		return []string{name + " = " + a.literal(s.Lo)}
	}
	var both []string
	if !s.Lo.IsStart() {
		both = append(both, name+choose(s.Lo.Above, " > ", " >= ")+a.literal(s.Lo))
	}
	if !s.Hi.IsStart() {
		both = append(both, name+choose(s.Hi.Above, " <= ", " < ")+a.literal(s.Hi))
	}
	return []string{strings.Join(both, " AND ")}
}

func choose[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

func (a Axis) literal(c Bound) string {
	switch f := c.Float(); {
	case c.Kind == Text:
		return quote(c.Text, "'")
	case a.View == Instant:
		return "TIMESTAMP '" + c.Time().Format(time.RFC3339Nano) + "'"
	case f == math.Trunc(f) && f >= math.MinInt64 && f < 1<<63:
		return strconv.FormatInt(int64(f)+int64(c.Minor), 10)
	case f >= 1<<63 && f < 1<<64:
		return strconv.FormatUint(uint64(f)+uint64(c.Minor), 10)
	default:
		return strconv.FormatFloat(f, 'g', -1, 64)
	}
}

// buckets returns the fewest buckets that make up a span of hashes, each between two texts.
func buckets(s Span, before, after string) []string {
	const finest = 32
	from, to := s.Lo.Major>>finest, (s.Hi.Major-1)>>finest+1
	var either []string
	for from < to {
		size := min(bits.TrailingZeros64(from), bits.Len64(to-from)-1)
		either = append(either, fmt.Sprintf("%sBUCKET %d OF %d%s", before, from>>size, uint64(1)<<(finest-size), after))
		from += 1 << size
	}
	return either
}
