package filter

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/weir-relay/weir/event"
)

func TestSemantics(t *testing.T) {
	e := jsonEvent(t, `{"n": 5, "f": 2.5, "big": 9007199254740993, "s": "Alaska", "empty": "", "yes": true, "no": false,
		"null": null, "list": [1], "geo": {"lat": -3, "in": 1, "a b": 2, "0": 3}, "größe": 1, "odd \"name": 1, "pct": "5%_\\",
		"t": "2026-01-01T01:00:00+01:00", "timestamp": 1, "time": 1, "bucket": 1, "escape": 1, "of": 1, "where": 1,
		"$publisher": "mallory", "q": "it's", "own": "usgs", "ilike": "Straße Σ", "none": [], "tags": ["rain", 2, null, ["hail"]],
		"geometry": {"coordinates": [-122.123456789012345, 37.5]}, "links": [{"rel": "self", "of": ["a"]}], "a b": [1]}`)
	by := &Signer{ID: idA, Name: "usgs", IssuerID: idB, IssuerName: "root"}
	for want, cases := range map[truth][]string{
		yes: {
			"TRUE", "1 = 1", "1 = 1.0", "'a' < 'b'", "'ab' LIKE '%b'", "1 IS NOT NULL", "2 IN (1, 2)",
			"n = 5", "n = 5.0", "n = +5", "n = 005", "n = 5.", "n = .5e1", "n=50E-1", "n>-1", "n != 4", "4 < n",
			"n between 5 and 5", "3 BETWEEN f AND n", "n IN ('x', 5)", "5 IN (f, n)", "n NOT IN (1, 2)",
			"big > 9007199254740992.0", "big = 9007199254740993", "big > -9223372036854775808",
			"s > 'Al'", "s < 'a'", "s LIKE 'A_a%'", "s LIKE '%l_s%'", "empty LIKE ''", "empty LIKE '%'", "q = 'it''s'",
			`pct LIKE '5\%\_\\' ESCAPE '\'`, `pct LIKE '_é%%' ESCAPE 'é'`, `pct LIKE '%\'`, `pct LIKE '5%%__' ESCAPE '%'`,
			"yes", "NOT no", "no = FALSE", "no < TRUE", "NOT NOT yes",
			`gone IS NULL`, `"null" IS NULL`, "list IS NULL", "geo IS NULL",
			"geo.lat = -3", "geo.in = 1", `geo."a b" = 2`, `"geo.a b" = 2`, "geo.0 = 3", "größe = 1", `"odd ""name" = 1`,
			"t = TIMESTAMP '2026-01-01T00:00:00Z'", "timestamp '2026-01-01T00:00:00.000000001Z' > t",
			"timestamp = 1 AND time = 1 AND bucket IN (1) AND escape = 1 AND of = 1", "where = 1", "where NOT IN (2)",
			"$publisher = 'usgs'", "$publisher = '" + idA + "'", "$issuer IN ('x', '" + idB + "')", "$issuer LIKE 'r%'",
			`"$publisher" = 'mallory'`, "gone = 1 OR yes", "yes OR no AND no",
			"geometry.coordinates[0] BETWEEN -123 AND -122 AND geometry.coordinates[1] = 37.5", "links[0].rel = 'self'", `"a b"[ 00 ] = 1`,
			"tags[3][0] = 'hail'", "tags[2] IS NULL", "tags[9] IS NULL", "'rain' IN tags", "2.0 IN tags", "'a' IN links[0].of", "'hail' NOT IN tags",
			"BUCKET 0 OF 1 IN tags", "s ILIKE 'aLASK_'", "ilike ILIKE '%STRAẞE ς'", `pct ILIKE '5a%%' ESCAPE 'a'`, "'Ab' ILIKE 'aB'", "$publisher ILIKE 'US%'",
			"own = $publisher", "$publisher = own", "own <> $issuer", "own IN ('x', $publisher)",
		},
		no: {
			"FALSE", "1 = 2", "n = 4", "n BETWEEN 6 AND 4", "big = 9007199254740992", "s LIKE 'alaska'", "s LIKE 'Alask'",
			"empty LIKE '_%'", "no", "gone IS NOT NULL", "gone = 1 AND no", "NOT yes AND no", "t = '2026-01-01T00:00:00Z'",
			"$publisher = 'mallory'", "$publisher = '" + idB + "'", "$publisher LIKE 'a2%'", "$publisher IS NULL",
			"'RAIN' IN tags", "'2' IN tags", "1 IN none", "BUCKET 0 OF 1 IN none", "s NOT ILIKE 'a%'", "ilike ILIKE 'strasse%'", `"$publisher" = $publisher`,
		},
		unknown: {
			"gone = 1", "gone", "n", "N = 5", "n = '5'", "s > 1", "yes = 1", "1 = 'a'", "list = 1", "n LIKE '%'", "n IN (1, 'a')",
			"n IN BUCKET 0 OF 1", "n IN BUCKET 0 OF 2", "s < TIMESTAMP '2026-01-01T00:00:00Z'", "gone = 1 OR no", "$issuer = 1",
			"'Alaska' IN s", "1 IN gone", "1 IN bucket", "1 IN geo", "s[0] = 'A'", "n ILIKE 'a%'", "n = $publisher", "tags = $publisher",
		},
	} {
		for _, text := range cases {
			if got := parse(t, text).Match(e, by); got != (want == yes) {
				t.Errorf("%s: got %v", text, got)
			}
			if got := parse(t, "NOT ("+text+")").Match(e, by); got != (want == no) {
				t.Errorf("NOT (%s): got %v", text, got)
			}
		}
	}
	if parse(t, "$publisher IS NOT NULL OR $issuer <> 'x'").Match(e, nil) {
		t.Error("an event with no signer has a $publisher or $issuer")
	}
}

func TestBlank(t *testing.T) {
	for _, f := range []*Filter{nil, {}, parse(t, ""), parse(t, " \n\t")} {
		index := NewIndex[int]()
		index.Add(1, f)
		if !f.Match(event.Event{}, nil) || f.String() != "" || !f.Covers(nil) || !f.Overlaps(nil) || !CatchAll(f) ||
			len(index.Match(nil, event.Event{}, nil)) != 1 {
			t.Errorf("%#v does not act as the blank filter", f)
		}
	}
}

func TestBucketVectors(t *testing.T) {
	for s, want := range map[string]string{
		"":                        "1178161379",
		"JFK":                     "3680949142",
		"Zürich":                  "1288482997",
		strings.Repeat("x", 1000): "1891041826",
	} {
		w := newWorld(t, map[string]event.Value{"s": event.String(s)}, nil)
		if !parse(t, "s IN BUCKET "+want+" OF 4294967296").Match(w.event, nil) {
			t.Errorf("%.10q is not in bucket %s", s, want)
		}
	}
}

func TestMatchAgainstModel(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	v := rich("a", "b", "c", "$publisher", "$issuer")
	v.arrays = listed().arrays
	var worlds []world
	for range 1000 {
		worlds = append(worlds, v.world(t, r))
	}
	for range 5000 {
		e := v.expr(r, r.IntN(4))
		f, err := Parse(e.text)
		if err != nil && strings.Contains(err.Error(), "multiplied out") {
			continue
		}
		for range 40 {
			if w := pick(r, worlds); err != nil || f.Match(w.event, w.by) != (e.eval(w) == yes) {
				t.Fatalf("%s on %v: want %v (error: %v)", e.text, w, e.eval(w) == yes, err)
			}
		}
	}
}

func TestLikeAgainstRegexp(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	word := func(letters string) string {
		var b strings.Builder
		for range r.IntN(8) {
			b.WriteRune(pick(r, []rune(letters)))
		}
		return b.String()
	}
	for range 3000 {
		text, op := word("aAék😀%%%__"), pick(r, []string{"LIKE", "ILIKE"})
		f, re := parse(t, "s "+op+" '"+text+"'"), likeRegexp(op, text)
		for range 30 {
			s := word("aaAéÉè\u212a😀\n")
			if w := newWorld(t, map[string]event.Value{"s": event.String(s)}, nil); f.Match(w.event, nil) != re.MatchString(s) {
				t.Fatalf("%q %s %q: want %v", s, op, text, re.MatchString(s))
			}
		}
	}
}

// A matcher that backtracks would never finish these.
func TestLikeOnHardInput(t *testing.T) {
	e := jsonEvent(t, `{"s": "`+strings.Repeat("a", 200_000)+`"}`)
	for _, p := range []string{strings.Repeat("%a", 5000) + "%b%", "%" + strings.Repeat("a_", 31) + "ab%"} {
		if parse(t, "s LIKE '"+p+"'").Match(e, nil) {
			t.Errorf("%.20s matched", p)
		}
	}
}

func TestMatchDoesNotAllocate(t *testing.T) {
	e := jsonEvent(t, `{"n": 5.5, "s": "`+strings.Repeat("long ", 200)+`", "t": "2026-01-01T00:00:00Z", "l": [{"a": 1}, "x"]}`)
	index := NewIndex[int]()
	for i, text := range []string{
		"n > 5 AND s LIKE '%l_ng%' AND t > TIMESTAMP '2020-01-01T00:00:00Z'", "s LIKE 'lo%'", "n = 5.5 OR s > 'a'",
		"s IN BUCKET 0 OF 2 OR s IN BUCKET 2 OF 4 OR $publisher = 'a'", "n IN (1, 5.5)", "$issuer LIKE '%t'",
		"l[0].a = 1 AND 'x' IN l AND s <> $publisher AND BUCKET 0 OF 1 IN l",
	} {
		f := parse(t, text)
		index.Add(i, f)
		if n := testing.AllocsPerRun(10, func() { f.Match(e, &Signer{Name: "a"}) }); n != 0 {
			t.Errorf("%s: %v allocations", text, n)
		}
	}
	for i := range 20 {
		index.Add(100+i, parse(t, strings.Repeat("x", i+1)+" = 1"))
	}
	keys := make([]int, 0, 8)
	if n := testing.AllocsPerRun(10, func() { index.Match(keys, e, &Signer{Name: "a"}) }); n != 0 {
		t.Errorf("Index.Match: %v allocations", n)
	}
}
