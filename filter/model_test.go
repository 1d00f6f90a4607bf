package filter

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
)

// This file is a second, naive implementation of the language: expression trees
// that print themselves and evaluate in three-valued logic.

type truth int

const (
	no truth = iota
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// A world is an event and its signer, both as the model and as the package see them.
type world struct {
	attrs map[string]event.Value
	event event.Event
	by    *Signer

	arrays map[string][]event.Value
}

func newWorld(t testing.TB, attrs map[string]event.Value, by *Signer) world {
	t.Helper()
	e, err := event.New(attrs)
	if err != nil {
		t.Fatal(err)
	}
	return world{attrs: attrs, event: e, by: by}
}

// withArrays returns w with the arrays in place of the attributes of their names.
func (w world) withArrays(t testing.TB, arrays map[string][]event.Value) world {
	var members []string
	for name, v := range w.attrs {
		if arrays[name] == nil {
			members = append(members, fmt.Sprintf("%q:%s", name, v))
		}
	}
	w.attrs, w.arrays = maps.Clone(w.attrs), arrays
	for name, array := range arrays {
		delete(w.attrs, name)
		var elements []string
		for i, v := range array {
			w.attrs[fmt.Sprintf("%s[%d]", name, i)], elements = v, append(elements, v.String())
		}
		members = append(members, fmt.Sprintf("%q:[%s]", name, strings.Join(elements, ",")))
	}
	w.event = jsonEvent(t, "{"+strings.Join(members, ",")+"}")
	return w
}

func (w world) String() string { return fmt.Sprint(w.event, w.by) }

func (w world) get(name string, id bool) event.Value {
	switch {
	case name[0] != '$':
		return w.attrs[name]
	case w.by == nil:
		return event.Value{}
	case name == "$publisher" && id:
		return event.String(w.by.ID)
	case name == "$publisher":
		return event.String(w.by.Name)
	case id:
		return event.String(w.by.IssuerID)
	default:
		return event.String(w.by.IssuerName)
	}
}

type expr struct {
	text string
	eval func(world) truth
}

func negate(e expr) expr {
	return expr{"NOT (" + e.text + ")", func(w world) truth { return yes - e.eval(w) }}
}

func both(a, b expr) expr {
	return expr{"(" + a.text + " AND " + b.text + ")", func(w world) truth { return min(a.eval(w), b.eval(w)) }}
}

func either(a, b expr) expr {
	return expr{"(" + a.text + " OR " + b.text + ")", func(w world) truth { return max(a.eval(w), b.eval(w)) }}
}

type literal struct {
	value   event.Value
	instant bool
}

func (l literal) String() string {
	if l.value.Kind() != event.KindString {
		return l.value.String()
	}
	quoted := "'" + strings.ReplaceAll(l.value.Text(), "'", "''") + "'"
	if l.instant {
		return "TIMESTAMP " + quoted
	}
	return quoted
}

func exactly(v event.Value) *big.Float {
	switch v.Kind() {
	case event.KindInt:
		i, _ := new(big.Int).SetString(v.String(), 10)
		return new(big.Float).SetInt(i)
	case event.KindFloat:
		return big.NewFloat(v.Float())
	default:
		return nil
	}
}

// instants has all the times of the vocabularies.
var instants = map[string]time.Time{
	"2026-01-01T00:00:00Z":           time.Unix(1767225600, 0),
	"2026-01-01T01:00:00+01:00":      time.Unix(1767225600, 0),
	"2026-01-01T00:00:00.000000001Z": time.Unix(1767225600, 1),
	"20260101T080000,5+0800":         time.Unix(1767225600, 5e8),
	"2025-12-31 23:59:60Z":           time.Unix(1767225600, -1),
	"1969-12-31T23:59:59.5Z":         time.Unix(0, -5e8),
}

func (l literal) order(v event.Value) (int, bool) {
	if l.instant {
		got, ok := instants[v.Text()]
		return got.Compare(instants[l.value.Text()]), ok
	}
	if a, b := exactly(v), exactly(l.value); a != nil && b != nil {
		return a.Cmp(b), true
	}
	if v.Kind() == event.KindBool {
		return int(truthOf(v.Bool()) - truthOf(l.value.Bool())), l.value.Kind() == event.KindBool
	}
	return strings.Compare(v.Text(), l.value.Text()), v.Kind() == l.value.Kind()
}

func compare(name, op string, l literal) expr {
	id := len(l.value.Text()) == 52 && (op == "=" || op == "<>")
	return expr{fmt.Sprint(name, " ", op, " ", l), func(w world) truth {
		order, ok := l.order(w.get(name, id))
		if !ok {
			return unknown
		}
		return truthOf(order < 0 && op[0] == '<' || order == 0 && strings.Contains(op, "=") ||
			order > 0 && strings.Contains(op, ">"))
	}}
}

func ofString(name, text string, holds func(string) bool) expr {
	return expr{name + " " + text, func(w world) truth {
		if v := w.get(name, false); v.Kind() == event.KindString {
			return truthOf(holds(v.Text()))
		}
		return unknown
	}}
}

func inBucket(s string, k, bits int) bool {
	return int(sha256.Sum256([]byte("weir bucket v1\x00" + s))[0])>>(8-bits) == k
}

func ofArray(name, text string, holds func(event.Value) bool) expr {
	return expr{text + " IN " + name, func(w world) truth {
		if w.arrays[name] == nil {
			return unknown
		}
		return truthOf(slices.ContainsFunc(w.arrays[name], holds))
	}}
}

// bucketText returns what is hashed of an element.
func bucketText(v event.Value) string {
	if v.Kind() == event.KindString {
		return v.Text()
	}
	return string(binary.BigEndian.AppendUint64(nil, math.Float64bits(v.Float()+float64(oneIf(v.Bool())))))
}

func likeRegexp(op, pattern string) *regexp.Regexp {
	return regexp.MustCompile(map[string]string{"LIKE": "(?s)^", "ILIKE": "(?is)^"}[op] + strings.NewReplacer("%", ".*", "_", ".").Replace(pattern) + "$")
}

// A vocabulary is what random filters and events are made of. It is small, so
// that they often meet.
type vocabulary struct {
	names    []string
	literals []literal
	patterns []string        // none means no LIKE and no buckets
	values   []event.Value   // for events
	arrays   [][]event.Value // likewise; none means no elements, no ILIKE and no attribute against the signer
}

var (
	idA = strings.Repeat("a2", 26)
	idB = strings.Repeat("b7", 26)

	signers = []*Signer{nil, {ID: idA, Name: "a", IssuerID: idB, IssuerName: "ab"}, {ID: idB, Name: "b", IssuerID: idB, IssuerName: "a"}}
)

func literals(values ...event.Value) []literal {
	var out []literal
	for _, v := range values {
		out = append(out, literal{value: v})
	}
	return out
}

func texts(texts ...string) []event.Value {
	var out []event.Value
	for _, s := range texts {
		out = append(out, event.String(s))
	}
	return out
}

// rich has every feature, and the awkward values.
func rich(names ...string) vocabulary {
	times := texts(slices.Sorted(maps.Keys(instants))...)
	values := slices.Concat(times, texts("", "a", "ab", "abc", "b", "ba", "é", "aéb", "it's", idA, idB), []event.Value{
		event.Bool(true), event.Bool(false), event.Int(0), event.Int(1), event.Float(1), event.Float(-1.5), event.Int(2),
		event.Int(1 << 53), event.Int(1<<53 + 1), event.Float(1<<53 + 2), event.Int(math.MaxInt64), event.Float(1 << 63),
		event.Uint(1<<63 + 1), event.Uint(math.MaxUint64 - 1), event.Uint(math.MaxUint64), event.Float(1 << 64), event.ParseNumber("-122.123456789012345"),
		event.Int(math.MinInt64 + 1), event.Float(math.MaxFloat64), event.Float(math.Copysign(0, -1)),
	})
	v := vocabulary{
		names:    names,
		literals: literals(values...),
		patterns: []string{"%", "_", "_%", "a%", "ab%", "%b", "%b%", "a%b", "a_%c", "%a_b%", "ab", "", "é%", "2026%"},
		values:   slices.Concat(values, texts("aa", "c"), []event.Value{{}, event.Float(0.5), event.Int(-7)}),
	}
	for _, t := range times {
		v.literals = append(v.literals, literal{t, true})
	}
	return v
}

// listed has arrays, letters in both cases, and the signers' names.
func listed(names ...string) vocabulary {
	values := append(texts("", "a", "A", "ab", "aB", "b", "é", "É", idA), event.Bool(true), event.Int(0), event.Int(1), event.Float(1), event.Int(1<<53+1))
	v := vocabulary{
		names: names, literals: literals(values...), values: append(values, event.Value{}, event.String("Abc"), event.Int(2)),
		patterns: []string{"%", "a%", "A%", "aB%", "%b", "%B%", "ab", "b%", "é%", "_b"},
		arrays:   [][]event.Value{{}, {{}}, values, slices.Concat(values[1:4], values[1:4]), {event.Int(1 << 53), event.Bool(false)}},
	}
	for i := range values {
		v.arrays = append(v.arrays, values[i:i+1], []event.Value{values[i], values[(5*i+1)%len(values)]})
	}
	return v
}

// plain has a value in every region that its literals mark out, so that trying
// all its events gives the exact answer to a question about filters.
func plain(names ...string) vocabulary {
	values := slices.Concat(texts("", "m"), []event.Value{event.Bool(true), event.Bool(false), event.Int(1), event.Int(3)})
	return vocabulary{
		names:    names,
		literals: slices.Concat(literals(values...), literals(values[4:]...), literals(values[4:]...)),
		values:   slices.Concat(values, texts("a", "z"), []event.Value{{}, event.Int(0), event.Int(2), event.Int(4)}),
	}
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func (v vocabulary) expr(r *rand.Rand, depth int) expr {
	switch n := r.IntN(8); {
	case depth == 0 || n == 0:
		return v.atom(r)
	case n == 1:
		return negate(v.expr(r, depth-1))
	case n < 5:
		return both(v.expr(r, depth-1), v.expr(r, depth-1))
	default:
		return either(v.expr(r, depth-1), v.expr(r, depth-1))
	}
}

func (v vocabulary) atom(r *rand.Rand) expr {
	name, l := pick(r, v.names), pick(r, v.literals)
	if v.arrays != nil && name[0] != '$' {
		switch r.IntN(8) {
		case 0:
			name += pick(r, []string{"[0]", "[1]"})
		case 1, 2, 3:
			return v.arrayAtom(r, name)
		case 4:
			party := pick(r, []string{"$publisher", "$issuer"})
			return expr{name + " = " + party, func(w world) truth {
				if w.by == nil || w.attrs[name].Kind() != event.KindString {
					return unknown
				}
				return truthOf(w.attrs[name] == w.get(party, false) || w.attrs[name] == w.get(party, true))
			}}
		}
	}
	var e expr
	switch n := r.IntN(12); {
	case n == 0:
		e = expr{name + " IS NULL", func(w world) truth { return truthOf(w.get(name, false).Kind() == event.KindNone) }}
		if r.IntN(2) == 0 {
			return expr{name + " IS NOT NULL", negate(e).eval}
		}
		return e
	case n == 1:
		high := pick(r, v.literals)
		e = both(compare(name, ">=", l), compare(name, "<=", high))
		e.text = fmt.Sprint(name, " BETWEEN ", l, " AND ", high)
	case n < 4:
		e = compare(name, "=", l)
		list := l.String()
		for range r.IntN(4) {
			l = pick(r, v.literals)
			e, list = either(e, compare(name, "=", l)), list+", "+l.String()
		}
		e.text = name + " IN (" + list + ")"
	case n < 6 && v.patterns != nil:
		p, op := pick(r, v.patterns), "LIKE"
		if v.arrays != nil && r.IntN(3) > 0 {
			op = "ILIKE"
		}
		e = ofString(name, op+" '"+p+"'", likeRegexp(op, p).MatchString)
	case n == 6 && v.patterns != nil:
		bits := r.IntN(3)
		k := r.IntN(1 << bits)
		e = ofString(name, fmt.Sprintf("IN BUCKET %d OF %d", k, 1<<bits), func(s string) bool { return inBucket(s, k, bits) })
	default:
		op := pick(r, []string{"=", "=", "<>", "<", "<=", ">", ">="})
		if e = compare(name, op, l); r.IntN(4) == 0 {
			e.text = fmt.Sprint(l, " ", strings.NewReplacer("<>", "!=", "<", ">", ">", "<").Replace(op), " ", name)
		}
		return e
	}
	if r.IntN(3) == 0 {
		return expr{name + " NOT" + e.text[len(name):], negate(e).eval}
	}
	return e
}

func (v vocabulary) arrayAtom(r *rand.Rand, name string) expr {
	l, bits := literal{value: pick(r, pick(r, v.arrays[2:]))}, r.IntN(3)
	e := ofArray(name, l.String(), func(v event.Value) bool {
		order, ok := l.order(v)
		return ok && order == 0
	})
	if k := r.IntN(1 << bits); r.IntN(4) == 0 {
		e = ofArray(name, fmt.Sprintf("BUCKET %d OF %d", k, 1<<bits), func(v event.Value) bool {
			return v.Kind() != event.KindNone && inBucket(bucketText(v), k, bits)
		})
	}
	if r.IntN(3) == 0 {
		return expr{strings.Replace(e.text, " IN ", " NOT IN ", 1), negate(e).eval}
	}
	return e
}

func (v vocabulary) world(t testing.TB, r *rand.Rand) world {
	attrs, arrays := map[string]event.Value{}, map[string][]event.Value{}
	for _, name := range v.names {
		if v.arrays != nil && r.IntN(2) == 0 {
			arrays[name] = pick(r, v.arrays)
		} else if r.IntN(10) > 0 {
			attrs[name] = pick(r, v.values) // "$publisher" too, which must not count
		}
	}
	return newWorld(t, attrs, pick(r, signers)).withArrays(t, arrays)
}

// worlds returns every event of the vocabulary and, if it has arrays, from every signer.
func (v vocabulary) worlds(t testing.TB) []world {
	var out []world
	choices := len(v.values) + len(v.arrays)
	for n := range int(math.Pow(float64(choices), float64(len(v.names)))) {
		attrs, arrays := map[string]event.Value{}, map[string][]event.Value{}
		for _, name := range v.names {
			if i := n % choices; i < len(v.values) {
				attrs[name] = v.values[i]
			} else {
				arrays[name] = v.arrays[i-len(v.values)]
			}
			n /= choices
		}
		w := newWorld(t, attrs, nil).withArrays(t, arrays)
		for _, w.by = range signers[:1+2*oneIf(v.arrays != nil)] {
			out = append(out, w)
		}
	}
	return out
}

func parse(t testing.TB, text string) *Filter {
	t.Helper()
	f, err := Parse(text)
	if err != nil {
		t.Fatalf("%.200s: %v", text, err)
	}
	return f
}

func jsonEvent(t testing.TB, text string) event.Event {
	t.Helper()
	e, err := event.ParseJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// series joins n copies of format, in which # stands for the copy's number.
func series(n int, format, separator string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
	}
	return strings.Join(parts, separator)
}
