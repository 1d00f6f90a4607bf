package modeltest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/event"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

const (
	// gauge and sharing have the same keys. ending has its own, of two attributes, which end after valueLife.
	gauge, sharing, ending = "g", "g.sharing", "g.ending"
	valueLife              = 20 * time.Second

	// smallLogs are soon compacted.
	smallLogs = "retention.max_size = '4MiB'\n"
	keyTables = `
[[type]]
name = "g"
key = ["k"]
[[type]]
name = "g.ending"
key = ["k", "side"]
key_ttl = "20s"
`
)

// keySpellings are by the key that they mean.
var keySpellings = [][]string{{`0`}, {`1`, `1.0`}, {`2`}, {`2.5`}, {`"1"`}, {`"a"`}, {`"ab"`}, {`true`}}

// A value is one event of a type with a key.
type value struct {
	n, v, side int
	key        int // in keySpellings
	spelling   string
	eventType  string
	by         *writer
	deletes    bool
	padding    int
	sent       time.Time
}

func (v *value) String() string {
	return fmt.Sprintf("%d(%s k=%s side=%d v=%d deletes=%t)", v.n, v.eventType, v.spelling, v.side, v.v, v.deletes)
}

func (v *value) event() event.Event {
	switch {
	case v.deletes && v.eventType == ending:
		return tb.Event(`{"k":%s,"side":%d}`, v.spelling, v.side)
	case v.deletes:
		return tb.Event(`{"k":%s}`, v.spelling)
	default:
		return tb.Event(`{"n":%d,"k":%s,"side":%d,"v":%d,"pad":"%s"}`, v.n, v.spelling, v.side, v.v, strings.Repeat("0", v.padding))
	}
}

func (v *value) hasKeyOf(o *value) bool {
	return v.key == o.key && (v.eventType == ending) == (o.eventType == ending) && (v.eventType != ending || v.side == o.side)
}

// A history has every value and deletion that was acknowledged, in order.
type history []*value

// current returns the numbers of the current values that a query matches, in order.
func (h history) current(now time.Time, q query) (numbers []int) {
	var latest history // of each publisher for each key
	for _, v := range h {
		latest = append(slices.DeleteFunc(latest, func(old *value) bool { return old.by == v.by && old.hasKeyOf(v) }), v)
	}
	latest = slices.DeleteFunc(latest, func(v *value) bool {
		return v.deletes || v.by.banned || v.by.revoked || v.eventType == ending && now.Sub(v.sent) >= valueLife
	})
	for i, v := range latest {
		if !slices.ContainsFunc(latest[i+1:], v.hasKeyOf) && event.Includes(q.eventType, v.eventType) && q.matches(v) {
			numbers = append(numbers, v.n)
		}
	}
	return numbers
}

// A query is a type and a filter, and that filter in Go.
type query struct {
	eventType, text string
	matches         func(*value) bool
}

func keyIn(keys ...int) func(*value) bool {
	return func(v *value) bool { return slices.Contains(keys, v.key) }
}

var conditions = map[string]func(*value) bool{
	"k = 1":                keyIn(1),
	"k = '1'":              keyIn(4),
	"k > 1":                keyIn(2, 3),
	"k BETWEEN 0 AND 2":    keyIn(0, 1, 2),
	"k IN ('1', 'ab')":     keyIn(4, 6),
	"k LIKE 'a%'":          keyIn(5, 6),
	"k = TRUE":             keyIn(7),
	"side = 1":             func(v *value) bool { return v.side == 1 },
	"v < 5":                func(v *value) bool { return v.v < 5 },
	"NOT (v IN (1, 2, 3))": func(v *value) bool { return v.v < 1 || v.v > 3 },
}

func allOf(eventType string) query { return query{eventType, "", func(*value) bool { return true }} }

// randomQuery joins up to three conditions.
func (w *world) randomQuery() query {
	q := allOf(pick(w, gauge, gauge, sharing, ending))
	for range w.random.IntN(4) {
		text := pick(w, slices.Sorted(maps.Keys(conditions))...)
		left, right := q.matches, conditions[text]
		switch {
		case q.text == "":
			q.text, q.matches = text, right
		case w.chance(2):
			q.text, q.matches = "("+q.text+") OR "+text, func(v *value) bool { return left(v) || right(v) }
		default:
			q.text, q.matches = "("+q.text+") AND "+text, func(v *value) bool { return left(v) && right(v) }
		}
	}
	return q
}
