package secretfilters

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

// Random filters use all of the language, over few names and awkward values, so
// that they often meet each other and the random events.
var (
	levels = []Level{Exact, Coarse, Hidden, Opaque}
	epoch  = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

	idA, idB = strings.Repeat("a2", 26), strings.Repeat("b7", 26)
	long     = strings.Repeat("é", 100)
	names    = []string{"a", "b", "where", `it"s and`}
	times    = []string{
		"2026-01-01T00:00:00Z", "2026-01-01T01:00:00+01:00", "2026-01-01T00:00:00.000000001Z", "2026-01-01T13:00:00Z",
		"1969-12-31T23:59:59.5Z", "0000-01-01T00:00:00+01:00", "9999-12-31T23:59:59-01:00", "20260101T0800+08", "2025-12-31T23:59:60Z",
	}
	texts = append([]string{
		"", "a", "a\x00", "ab", "abc", "aBc", "b", "é", "ÿ", "ÿz", "Ā", "\x7f", "\ud7ffx", "\ue000", "\U0010ffff", "\U0010ffffa",
		"it's", `a%\`, idA, idB, long, long + "a", long + "b",
	}, times...)
	patterns = []string{"%", "_", "_%", "a%", "%b", "%b%", "a%c", "ab", "", "ÿ%", "\x7f%", "\ud7ff%", "\U0010ffff%", "%'%", `_!%\`, idA, long + "%", "%" + long + "_"}
	numbers  = []event.Value{
		event.Int(0), event.Int(1), event.Int(2), event.Int(3), event.Int(4), event.Int(-4), event.Int(-7), event.Int(60), event.Int(64),
		event.Float(4.5), event.Float(-1.5), event.Float(0.03), event.Float(-0.001), event.Float(5e-324), event.Float(-5e-324),
		event.Int(1 << 53), event.Int(1<<53 + 1), event.Int(-1<<53 - 1), event.Int(math.MaxInt64), event.Int(math.MinInt64 + 1),
		event.Uint(1<<63 + 1), event.Uint(math.MaxUint64 - 1), event.Uint(math.MaxUint64), event.Float(1 << 64), event.ParseNumber("-122.123456789012345"),
		event.Float(1 << 63), event.Float(math.MaxFloat64), event.Float(-math.MaxFloat64), event.Float(math.Copysign(0, -1)),
	}
	signers = []*filter.Signer{nil, {ID: idA, Name: "a", IssuerID: idB, IssuerName: "ab"}, {ID: idB, Name: "b", IssuerID: idB, IssuerName: "a"}}
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func quoted(s, mark string) string { return mark + strings.ReplaceAll(s, mark, mark+mark) + mark }

func randomValue(r *rand.Rand) event.Value {
	return pick(r, pick(r, numbers...), pick(r, numbers[:12]...), event.String(pick(r, texts...)),
		event.String(pick(r, texts...)), event.Bool(r.IntN(2) == 0))
}

func randomLiteral(r *rand.Rand) string {
	if r.IntN(8) == 0 {
		return "TIMESTAMP '" + pick(r, times...) + "'"
	}
	v := randomValue(r)
	if v.Kind() == event.KindString {
		return quoted(v.Text(), "'")
	}
	return v.String()
}

func randomCondition(r *rand.Rand) string {
	name, not := quoted(pick(r, names...), `"`), pick(r, "", "", "", "NOT ")
	if r.IntN(8) == 0 {
		name = pick(r, "$publisher", "$issuer")
		if r.IntN(2) == 0 {
			return name + " " + not + pick(r, "IN ('"+idA+"')", "IN ('"+idA+"', '"+idB+"', 'a')")
		}
	}
	n := 1 << pick(r, 0, 1, 2, 3, 7, 32)
	if name[0] != '$' {
		switch r.IntN(14) {
		case 0:
			name += "[0]"
		case 1:
			return name + pick(r, " = ", " <> ") + pick(r, "$publisher", "$issuer")
		case 2, 3:
			wanted := strings.TrimPrefix(randomLiteral(r), "TIMESTAMP ")
			return fmt.Sprintf("%s %sIN %s", pick(r, wanted, wanted, fmt.Sprintf("BUCKET %d OF %d", r.IntN(n), n)), not, name)
		}
	}
	switch r.IntN(12) {
	case 0:
		return name + " IS " + not + "NULL"
	case 1, 2:
		return fmt.Sprintf("%s %sBETWEEN %s AND %s", name, not, randomLiteral(r), randomLiteral(r))
	case 3, 4:
		return fmt.Sprintf("%s %sIN (%s, %s)", name, not, randomLiteral(r), randomLiteral(r))
	case 5, 6:
		return fmt.Sprintf("%s %s %s ESCAPE '!'", name, not+pick(r, "LIKE", "LIKE", "ILIKE"), quoted(pick(r, patterns...), "'"))
	case 7:
		return fmt.Sprintf("%s %sIN BUCKET %d OF %d", name, not, r.IntN(n), n)
	default:
		return name + pick(r, " = ", " = ", " <> ", " < ", " <= ", " > ", " >= ") + randomLiteral(r)
	}
}

func randomText(r *rand.Rand, depth int) string {
	switch n := r.IntN(10); {
	case depth == 0 || n == 0:
		return randomCondition(r)
	case n == 1:
		return "NOT (" + randomText(r, depth-1) + ")"
	default:
		return "(" + randomText(r, depth-1) + pick(r, " AND ", " AND ", " AND ", " OR ") + randomText(r, depth-1) + ")"
	}
}

func randomFilter(t testing.TB, r *rand.Rand) *filter.Filter {
	if r.IntN(200) == 0 {
		return nil
	}
	return parse(t, randomText(r, r.IntN(3)))
}

type signed struct {
	event.Event
	by *filter.Signer
}

func (s signed) String() string {
	text, _ := s.MarshalJSON()
	return fmt.Sprintf("%s by %v", text, s.by)
}

func (s signed) matches(filters ...*filter.Filter) bool {
	for _, f := range filters {
		if f.Match(s.Event, s.by) {
			return true
		}
	}
	return false
}

func randomEvents(t testing.TB, r *rand.Rand, n int) []signed {
	events := make([]signed, n)
	for i := range events {
		var members []string
		for _, name := range names {
			text := randomValue(r).String()
			if r.IntN(4) == 0 {
				for range r.IntN(16) {
					text += "," + randomValue(r).String()
				}
				text = pick(r, "["+text+"]", "["+text+"]", "[]")
			}
			if r.IntN(10) > 0 {
				members = append(members, fmt.Sprintf("%q:%s", name, text))
			}
		}
		e, err := event.ParseJSON([]byte("{" + strings.Join(members, ",") + "}"))
		if err != nil {
			t.Fatal(err)
		}
		events[i] = signed{e, pick(r, signers...)}
	}
	return events
}

func parse(t testing.TB, text string) *filter.Filter {
	t.Helper()
	f, err := filter.Parse(text)
	if err != nil {
		t.Fatalf("%.300s: %v", text, err)
	}
	return f
}

// seeds runs a property n times, or fewer under -short.
func seeds(n int, run func(seed int, r *rand.Rand)) {
	if testing.Short() {
		n = n/4 + 1
	}
	for seed := range n {
		run(seed, rand.New(rand.NewPCG(uint64(seed), 6)))
	}
}

func textsOf(filters []*filter.Filter) (all []string) {
	for _, f := range filters {
		all = append(all, f.String())
	}
	return all
}

// veiled returns the entries that a new Veil has for the filters.
func veiled(p Privacy, filters ...*filter.Filter) []*filter.Filter {
	v := NewVeil[int](p, [32]byte{})
	for i, f := range filters {
		v.Add(i, f)
	}
	v.Tick(epoch)
	return v.Entries()
}

// series joins n copies of format, in which # stands for the copy's number.
func series(n int, format, separator string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
	}
	return strings.Join(parts, separator)
}
