package hint

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/filter"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func parse(text string) event.Event { return must(event.ParseJSON([]byte(text))) }

func hintFor(filterText string, events ...event.Event) (said string) {
	s := New(must(filter.Parse(filterText)), false, func(text string) { said += text })
	for _, e := range events {
		s.Add(e)
	}
	s.Conclude()
	s.Conclude()
	return said
}

func TestHints(t *testing.T) {
	const after = "t > TIMESTAMP '2026-01-01T00:00:00Z'"
	for _, c := range []struct{ filter, events, want string }{
		{"mag > 3", `{"mag":"7.77"} {"mag":"7.77"}`, "none of the 2 events looked at can match: mag is text, not a number; have the publisher"},
		{"NOT mag > 3", `{"mag":null} {} {"mag":"7.77"}`, "mag is text, not a number"},
		{"mag IS NULL OR mag > 3", `{"mag":"7.77"}`, "mag is text, not a number"},
		{"alert = 1 AND mag > 3", `{"mag":"7.77"}`, "mag is text, not a number"},
		{"mag > 3 OR alert = 1", `{"mag":"7.77"}`, "mag is text, not a number"},
		{"$publisher = 'usgs' AND mag > 3", `{"mag":"7.77"}`, "mag is text"},
		{"zip IN ('1', '2')", `{"zip":777}`, "zip is a number, not text; compare it with a value that has no quotes"},
		{"zip LIKE '%7'", `{"zip":777}`, "zip is a number, not text"},
		{"zip = ''", `{"zip":777}`, "zip is a number, not text"},
		{"zip IN BUCKET 1 OF 4", `{"zip":777}`, "zip is a number, not text"},
		{"open", `{"open":"true"}`, "open is text, not a boolean"},
		{"open = 1", `{"open":true}`, "open is a boolean, not a number"},
		{after, `{"t":"2777-03-01T10:00:00"}`, "t is a date or time without a zone"},
		{after, `{"t":"2777-03-01"}`, "t is a date or time without a zone"},
		{after, `{"t":1777000000}`, "t is a number, not an ISO 8601 time; if it counts from 1970"},
		{after, `{"t":"May 777"}`, "t is text, not an ISO 8601 time; have the publisher write"},
		{"t > 1700000000", `{"t":"2777-03-01T10:00:00Z"}`, "t is text, not a number; compare it with a time"},
		{"tags = 'rain'", `{"tags":["777"]}`, "tags is an array, not text; write 'x' IN tags for any element, or tags[0]"},
		{"tags IS NOT NULL", `{"tags":["777"]}`, "tags is an array, not a single value"},
		{"links.rel = 'x'", `{"links":[{"rel":"777"}]}`, "links is an array; name an element, as in links[0].rel"},
		{"geo > 1", `{"geo":{"lat":777}}`, "geo is an object, not a number; name one of its members"},
		{"mag > 3", `{"mag":null} {}`, "mag is null wherever it occurs"},
		{"tsunami = 1", `{"mag":777}`, "tsunami is absent; unless only rare events have it, check its name"},
		{"mag > 3", `{"properties":{"mag":777,"magType":"x"}}`, "try properties.mag,"},
		{"Mag > 3", `{"mag":777}`, "try mag,"},
		{"magnitude > 3", `{"mag":777}`, "try mag,"},
		{"dpeth > 3", `{"depth":777,"dept_of":1}`, "try depth,"},
		{"windSpeed > 3", `{} {"wind_speed":777}`, "try wind_speed,"},
		{"mag > 3", `{"tag":777}`, "check its name"},
		{"mag > 3", `{"mag\u001b[2J":777}`, `try "mag\x1b[2J",`},
		{"tags[0] = 'x'", `{"tags":"777"}`, "tags is text, not an array"},
		{"geo[0] > 1", `{"geo":{"lat":777}}`, "geo is an object, not an array"},
		{"at[1] > 1", `{"at":["777","777"]}`, "at[1] is text, not a number"},
		{"at[2] > 1", `{"at":[777]}`, "at[2] is absent; unless only rare events have it, check"},
		{"'rain' IN tags", `{"tags":"777"}`, "tags is text, not an array; compare it directly"},
		{"'rain' NOT IN tags", `{"tags":"777"}`, "tags is text, not an array"},
		{"5 IN ids", `{"ids":[]} {"ids":["777"]}`, "an element of ids is text, not a number"},
		{"'x' IN links", `{"links":[{"rel":"777"}]}`, "an element of links is an object, not text; name what is inside"},
		{"'rain' IN tag", `{"tags":["777"]}`, "try tags,"},
		{"s ILIKE 'a%'", `{"s":777}`, "s is a number, not text"},
		{"mag > 9", `{"mag":1} {"mag":"7.77"} {} {"mag":"7.77"}`, "2 of the 4 events looked at have the wrong type: mag is text"},

		{"mag > 9", `{"mag":"7.77"} {"mag":"7.77"} {"mag":10}`, ""},
		{"mag > 9", `{"mag":1}`, ""},
		{"mag > 9", `{"mag":"10"} {} {"mag":1}`, ""},
		{"mag > 9 AND net = 'ak'", `{"mag":1} {"net":"ci"}`, ""},
		{"mag > 9 OR net = 'ak'", `{"mag":"10","net":"ci"}`, ""},
		{"mag IN (9, 'nine')", `{"mag":"10"}`, ""},
		{"mag > 9 OR $publisher = 'usgs'", `{}`, ""},
		{"mag IS NULL", `{"mag":1}`, ""},
		{"mag IS NULL AND n > 9", `{"n":1}`, ""},
		{"NOT open", `{"open":true}`, ""},
		{after, `{"t":"2020-03-01T10:00:00+0800"}`, ""},
		{"'rain' IN tags", `{"tags":[]}`, ""},
		{"'rain' IN tags", `{"tags":[1,"sun"]}`, ""},
		{"5 NOT IN ids", `{"ids":["5"]}`, ""},
		{"BUCKET 1 OF 64 IN ids", `{"ids":[5]}`, ""},
		{"mag > 9", ``, ""},
		{"mag > 9 OR TRUE", `{}`, ""},
		{"FALSE", `{}`, ""},
		{"", `{}`, ""},
	} {
		var events []event.Event
		for in := event.NewReader(strings.NewReader(c.events)); ; {
			e, err := in.Read()
			if err != nil {
				break
			}
			events = append(events, parse(e.String()))
		}
		got := hintFor(c.filter, events...)
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") || strings.Count(got, "looked at") > 1 || strings.Contains(got, "77") {
			t.Errorf("%s on %s:\n got %q\nwant %q", c.filter, c.events, got, c.want)
		}
	}
}

func TestHintsAboutTopics(t *testing.T) {
	for text, want := range map[string]string{`{"n":1}`: "unless an event comes by MQTT", `{"$topic":"w/a"}`: "no level $topic[2]"} {
		if said := hintFor("$topic[2] = 'a'", parse(text)); !strings.Contains(said, want) {
			t.Errorf("for %s the hint is %q", text, said)
		}
	}
}

func TestALateEventCounts(t *testing.T) {
	for last, want := range map[string]string{`{"at":[{"mag":1}]}`: "", `{"at":[{"mag":"1"}]}`: "is text", `{"at":[{"mag":null}]}`: "is null"} {
		got := hintFor("at[0].mag > 3", append(make([]event.Event, 10*firstEvents), parse(last))...)
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("ending with %s: got %q, want %q", last, got, want)
		}
	}
}

func TestAnAbsentAttributeMayBeSealed(t *testing.T) {
	e := must(parse(`{"ward":"north"}`).WithPayload([]byte(layout.SealedPrefix + "1")))
	if got := hintFor("age > 80", e); !strings.Contains(got, "age is absent or sealed") {
		t.Error(got)
	}
}

// A hint is never given for an event that matches, whatever the condition and the value.
func TestNoHintForAMatch(t *testing.T) {
	conditions := []string{
		"a > 1", "a = 'x'", "a = ''", "a", "a IS NULL", "a LIKE '%x'", "a ILIKE 'X'", "a > TIMESTAMP '2020-01-01T00:00:00Z'", "a IN (2, 'x', TRUE)",
		"a IN BUCKET 0 OF 2", "a[0] = 2", "a.b = 2", "2 IN a", "'' IN a", "FALSE IN a", "BUCKET 0 OF 1 IN a", "a = $publisher", "b = 2",
	}
	for _, c := range conditions {
		conditions = append(conditions, "NOT "+c)
	}
	matches := 0
	for _, value := range strings.Fields(`2 0 "x" "2" "" true false null [] [2] [""] [true] [null] {} {"b":2} "2026-01-01T00:00:00Z"`) {
		e := parse(`{"a":` + value + `}`)
		for i, first := range conditions {
			for _, second := range conditions[i:] {
				for _, text := range []string{first + " AND " + second, first + " OR " + second} {
					if !must(filter.Parse(text)).Match(e, &filter.Signer{Name: "2"}) {
						continue
					}
					matches++
					if got := hintFor(text, e); got != "" {
						t.Fatalf("%s matches %v, yet: %s", text, e, got)
					}
				}
			}
		}
	}
	if matches < 1000 {
		t.Errorf("only %d matches", matches)
	}
}

func TestNeedsPastTheBoundCountAsMet(t *testing.T) {
	var conditions []string
	for i := range maxNeeds + 1 {
		conditions = append(conditions, fmt.Sprintf("a%d = 1", i))
	}
	if got := hintFor(strings.Join(conditions, " OR "), parse(`{}`)); got != "" {
		t.Error(got)
	}
	if got := hintFor(strings.Join(conditions, " AND "), parse(`{}`)); !strings.Contains(got, "a0 is absent") {
		t.Error(got)
	}
}

func TestAPromptSurveyWaitsForTheRestOfABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for last, want := range map[string]int{`{"mag":"1"}`: 1, `{"mag":4}`: 0} {
			said := make(chan string, 2)
			s := New(must(filter.Parse("mag > 3")), true, func(text string) { said <- text })
			for range enough {
				time.Sleep(time.Minute)
				s.Add(parse(`{"mag":"1"}`))
			}
			time.Sleep(patience / 2)
			early := len(said)
			s.Add(parse(last))
			time.Sleep(patience)
			if early != 0 || len(said) != want {
				t.Errorf("ending with %s: %d hints early, and %d in all", last, early, len(said))
			}
		}
	})
}
