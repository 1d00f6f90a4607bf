package filter

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weir-relay/weir/event"
)

func topicFilter(t *testing.T, text string) *Filter {
	t.Helper()
	f, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func topicEvent(t *testing.T, text string) event.Event {
	t.Helper()
	e, err := event.ParseJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestLevelsComeOnlyFromTheTopic(t *testing.T) {
	f := topicFilter(t, "$topic[1] = $publisher AND $topic[2] = '' AND $topic[3] IS NULL")
	for text, want := range map[string]bool{
		`{"$topic":"w/me/"}`: true, `{"$topic":"w/me"}`: false, `{"$topic":"w/me//"}`: false,
		`{"$topic[1]":"me","$topic[2]":""}`: false, `{"$topic":["w","me",""]}`: false,
	} {
		if f.Match(topicEvent(t, text), &Signer{Name: "me"}) != want {
			t.Errorf("matching %s should give %v", text, want)
		}
	}
}

// Comparisons are exact on these, so they are held to what matching says of enough topics.
func TestComparisonsRelateATopicToItsLevels(t *testing.T) {
	events := []event.Event{{}}
	for _, name := range strings.Fields("w w/ w/a w/b w/ab w/a/ w/a/a w/a/b w/b/a w/b/b w/ab/a w/a/a/a x/a x/b x/a/a x/b/a") {
		events = append(events, topicEvent(t, fmt.Sprintf(`{"$topic":%q}`, name)))
	}
	topics := []string{"$topic = 'w/a'", "$topic IN ('w/a/b', 'w/b/b')", "$topic LIKE 'w/a/%'", "$topic LIKE 'w/a%'", "$topic = 'w/a' OR $topic LIKE 'w/a/%'", "$topic IS NULL"}
	levels := []string{"$topic[0] = 'w'", "$topic[1] = 'a'", "$topic[1] <> 'a'", "$topic[1] IN ('a', 'b')", "$topic[1] IS NULL", "$topic[1] LIKE '%b'"}
	for _, topic := range topics {
		for _, level := range levels {
			f, g := topicFilter(t, topic), topicFilter(t, level)
			overlap := slices.ContainsFunc(events, func(e event.Event) bool { return f.Match(e, nil) && g.Match(e, nil) })
			covered := !slices.ContainsFunc(events, func(e event.Event) bool { return f.Match(e, nil) && !g.Match(e, nil) })
			if topic == "$topic LIKE 'w/a%'" { // which ends within a level, so that the answers may be cautious
				overlap, covered = overlap || f.Overlaps(g), covered && g.Covers(f)
			}
			if f.Overlaps(g) != overlap || g.Overlaps(f) != overlap || g.Covers(f) != covered {
				t.Errorf("%s and %s: overlap should be %v, and covering %v", topic, level, overlap, covered)
			}
		}
	}
}

func TestHolder(t *testing.T) {
	f, err := ParseGrant(`$topic[1]=$holder AND NOT to <> $holder AND note = '$holder'`)
	if err != nil {
		t.Fatal(err)
	}
	want := `$topic[1] IN ('o''b', 'x') AND NOT to NOT IN ('o''b', 'x') AND note = '$holder'`
	if got := f.ForHolder("o'b", "x"); got.String() != want || got.NamesHolder() || !f.NamesHolder() {
		t.Errorf("got %s", got)
	}
	if _, err := Parse("a = $holder"); err == nil {
		t.Error("a subscription can have $holder")
	}
	for _, text := range []string{"$holder = a", "a >= $holder", "a IN ($holder)", "a LIKE $holder", "$holder"} {
		if _, err := ParseGrant(text); err == nil {
			t.Errorf("%s was taken", text)
		}
	}
}
