package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
)

func draft(t testing.TB, strict bool, samples ...event.Event) string {
	t.Helper()
	var s schema.Survey
	for _, e := range samples {
		s.Add(e)
	}
	d, err := s.Draft("sample", strict)
	if err != nil {
		t.Fatal(err)
	}
	return string(d.Text)
}

func series(t *testing.T, n int, text func(i int) string) (samples []event.Event) {
	for i := range n {
		samples = append(samples, parseEvent(t, text(i)))
	}
	return samples
}

func wantAllAccepted(t *testing.T, samples []event.Event) {
	t.Helper()
	for _, strict := range []bool{false, true} {
		text := draft(t, strict, samples...)
		s, other := compile(t, text), reference(t, text)
		for _, e := range samples {
			if ours, theirs := s.Check(e), other(e.String()); ours != nil || theirs != nil {
				t.Fatalf("%.300s: %v, %v under %.2000s", e, ours, theirs, text)
			}
		}
	}
}

func TestDraftsAcceptRandomSamples(t *testing.T) {
	t.Parallel()
	g := newGenerator(5)
	for range rounds(300) {
		wantAllAccepted(t, series(t, 1+g.IntN(12), func(int) string { return marshal(g.object(3)) }))
	}
}

func TestDraftsOfOutsizeSamplesStayValid(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("k", 900)
	for name, text := range map[string]func(int) string{
		"many keys": func(i int) string { return "{" + repeat(1000, fmt.Sprintf(`"attribute%d_@":[@]`, i%4)) + "}" },
		"long keys": func(i int) string { return fmt.Sprintf(`{"%s%d":{"%[1]s":[1]}}`, long, i) },
		"deep":      func(int) string { return strings.Repeat(`{"a":`, 31) + "1" + strings.Repeat("}", 31) },
		"twins": func(i int) string {
			return []string{fmt.Sprintf(`{"m":{"%d":true,"x":"a"}}`, i), `{"m.x":1}`}[i%2]
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantAllAccepted(t, series(t, map[bool]int{true: 8, false: 200}[name == "many keys"], text))
		})
	}
}

func TestKeysThatAreDataAreLeftOut(t *testing.T) {
	samples := series(t, 5000, func(i int) string { return fmt.Sprintf(`{"hits":{"host%d":1}}`, i) })
	text := draft(t, false, append(samples, parseEvent(t, `{"late":true}`))...)
	if strings.Contains(text, "host") || !strings.Contains(text, `"late"`) {
		t.Errorf("got %.500s", text)
	}
}

func TestDraftsGoByTheEvidence(t *testing.T) {
	samples := series(t, 2000, func(i int) string {
		return marshal(object{
			"count": i, "level": i % 3, "at": "2026-01-31T09:30:00Z", "status": []string{"on", "off"}[i%2],
			"sorted": []string{"a", "b"}[i/1000], "rare": []string{"seldom", "often"}[min(i%100, 1)], "constant": "us",
		})
	})
	thin, thick, strict := compile(t, draft(t, false, samples[:50]...)), compile(t, draft(t, false, samples...)), compile(t, draft(t, true, samples...))
	for text, want := range map[string][2]string{
		`{}`: {},
		`{"count":-1000000,"level":0.5,"sorted":"c","rare":"never","constant":"ak","new":1}`: {},

		`{"count":0.5}`:      {"", "integer"},
		`{"status":"other"}`: {"", "not one of"},
		`{"count":"1"}`:      {"number", "integer"},
		`{"at":"noon"}`:      {"date-time", "date-time"},
		`{"level":null}`:     {"number", "number"},
	} {
		wantError(t, "thin: "+text, thin.Check(parseEvent(t, text)), want[0])
		wantError(t, "thick: "+text, thick.Check(parseEvent(t, text)), want[1])
	}
	wantError(t, "strict", strict.Check(parseEvent(t, `{}`)), "required")
	wantError(t, "strict", strict.Check(parseEvent(t, `{"new":1}`)), "not a declared")

	// A source that writes null for one attribute will do so for others.
	withNulls := compile(t, draft(t, false, append(samples, parseEvent(t, `{"unknown":null}`))...))
	wantError(t, "nulls", withNulls.Check(parseEvent(t, `{"status":null,"count":null,"unknown":"a"}`)), "")
}
