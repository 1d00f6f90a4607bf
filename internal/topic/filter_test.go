package topic

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
)

func parse(t testing.TB, text string) *filter.Filter {
	t.Helper()
	f, err := filter.Parse(text)
	if err != nil {
		t.Fatalf("%.200s: %v", text, err)
	}
	return f
}

func TestFilterText(t *testing.T) {
	templates := []*Template{nil, template(t, "w/{station}"), template(t, "w.raw")}
	for topics, want := range map[string]string{
		"#": "", "+/+": "", "w/#": "", "w/+": "",
		"test/nosubscribe": `$topic = 'test/nosubscribe'`,
		"test":             `$topic = 'test' OR $topic IS NULL`,
		"w/oslo":           `$topic = 'w/oslo' OR $topic IS NULL AND "station" = 'oslo'`,
		"w.sub/17":         `$topic = 'w.sub/17' OR $topic IS NULL AND "station" IN ('17', 17)`,
		"w.raw/oslo":       `$topic = 'w.raw/oslo'`,
		"w/oslo/temp":      `$topic = 'w/oslo/temp'`,
		"cmd/dev1/#":       `($topic = 'cmd/dev1' OR $topic LIKE 'cmd/dev1/%') AND $topic[1] = 'dev1'`,
		"home/+/temp":      `$topic LIKE 'home/%' AND $topic[2] = 'temp' AND $topic[3] IS NULL`,
	} {
		if got := FilterText(topics, FilterType(topics), templates); got != want {
			t.Errorf("%s gives %s", topics, got)
		}
	}
}

func TestFilterTextMatchesWhatItsTopicFilterDoes(t *testing.T) {
	templates := []*Template{template(t, "w/{a}/{b}"), template(t, "w.x/17/{a}")}
	type published struct {
		eventType, topic string
		event            event.Event
	}
	var all []published
	for _, name := range spell(3, CheckName, "w", "w.x", "", "17", "%'_") {
		e, _ := carry(t, Message{Topic: name}, nil, nil)
		all = append(all, published{TypeOf(name), name, e})
	}
	for eventType, bind := range map[string]*Template{"w": templates[0], "w.y": templates[0], "w.x": templates[1], "17": nil} {
		for _, members := range []string{`{}`, `{"a":17,"b":"w"}`, `{"a":"","b":17.0}`, `{"a":"17","b":"%'_"}`, `{"a":"w/w","b":"w"}`} {
			e := native(t, members, "")
			m, _ := Read(nil, eventType, e, bind)
			all = append(all, published{eventType, m.Topic, e})
		}
	}
	for _, topics := range spell(4, CheckFilter, "w", "", "17", "%'_", "+", "#") {
		types := []string{FilterType(topics)}
		if types[0] == event.AnyType {
			types = append(types, "w", "w.y")
		}
		for _, eventType := range types {
			f := parse(t, FilterText(topics, eventType, templates))
			for _, p := range all {
				got, want := f.Match(p.event, nil), Match(topics, p.topic) && event.Includes(eventType, p.eventType)
				exact := f.String() != "" && p.eventType == eventType && p.event.Get("$topic").Text() != ""
				if want && !got || got && !want && exact {
					t.Fatalf("%q in %s is %s, which gives %v for %v under %q", topics, eventType, f, got, p.event, p.topic)
				}
			}
		}
	}
}

func TestFilterTextKeepsWithinLimits(t *testing.T) {
	var templates []*Template
	for i := range 300 {
		templates = append(templates, template(t, fmt.Sprintf("t%d/{a%[1]d}", i)))
	}
	for _, topics := range []string{"+/x", "+/" + strings.Repeat("'", MaxName-2), "w" + strings.Repeat("/+/a", MaxLevels/2-1)} {
		if cost := parse(t, FilterText(topics, FilterType(topics), templates)).Cost(); cost > 64 {
			t.Errorf("%.20q costs %d", topics, cost)
		}
	}
}

func FuzzFilterText(f *testing.F) {
	f.Add("w/+/17/#", "w/{a}/{b}", `{"a":"x","b":17}`)
	f.Add(`w/\%/+`, "w", `{"$topic":"w/\\%/"}`)
	f.Fuzz(func(t *testing.T, topics, text, members string) {
		bind, _ := ParseTemplate(text)
		e, _ := event.ParseJSON([]byte(members))
		if bind == nil || CheckFilter(topics) != nil || Check(bind.Type(), e, bind) != nil {
			return
		}
		f := parse(t, FilterText(topics, FilterType(topics), []*Template{bind}))
		if m, _ := Read(nil, bind.Type(), e, bind); Match(topics, m.Topic) && !f.Match(e, nil) {
			t.Fatalf("%q matches %q, but %s misses %v", topics, m.Topic, f, e)
		}
	})
}
