package admission_test

import (
	"fmt"
	"testing"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/topic"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const boundWeather = `
[[type]]
name = "weather"
topic = "weather/{station}"
`

func TestNoEventAppearsUnderAnothersTopic(t *testing.T) {
	f := newFixture(t, "schema.mode = 'off'\n"+boundWeather)
	id := f.Issue("oslo", tb.Publish("weather: station = $publisher"))
	c := f.connect(id, "weather")
	var events []event.Event
	for i, name := range []string{`"weather/oslo/temp"`, `"weather/bergen"`, `"alarm/oslo"`, `"weather.x/oslo"`, `"weather/oslo/#"`, `7`} {
		events = append(events, tb.Event(`{"station":"oslo","$topic":%s}`, name))
		want := wire.Schema
		if i == 0 {
			want = ""
		}
		wantReason(t, c.publish(c.header("weather"), events[i]), want)
	}

	link, bursts := &openLink{publisher: id.Credential}, make([]admission.Burst, 1)
	tb.Check(t, bursts[0].Parse(rawclient.Sign(id.Key, rawclient.Header(id, identity.ID{2}, "weather"), events...)))
	wantReason(t, f.Neighbour(address, f.anyone().Credential, link).Transit(f.now, bursts, link), "")
	if got := fmt.Sprint(bursts[0].Positions); got != "[0]" {
		t.Errorf("of what a neighbour forwarded, %s were admitted", got)
	}
}

func TestTopicFiltersAreJudgedByGrants(t *testing.T) {
	f := newFixture(t, boundWeather+"closed = true\nattributes.station = { type = 'int', min = 0, max = 99 }")
	for _, c := range []struct {
		grant, topics string
		want          wire.Reason
	}{
		{"*", "weather/17", ""},
		{"*", "weather/oslo", ""},
		{"*", "+/17", ""},
		{"*", "weather/#", wire.BlackHole},
		{"*", "weather/+", wire.BlackHole},
		{"*", "#", wire.BlackHole},
		{"*: $topic <> 'test/nosubscribe'", "test/nosubscribe", wire.NotGranted},
		{"*: $topic <> 'test/nosubscribe'", "#", ""},
		{"a: $topic LIKE 'a/b/%'", "a/b/+/c", ""},
		{"a: $topic LIKE 'a/b/%'", "a/c/#", wire.NotGranted},
		{"cmd: $topic[1] = $holder", "cmd/dev1/#", ""},
		{"cmd: $topic[1] = $holder", "cmd/#", ""},
		{"cmd: $topic[1] = $holder", "cmd/dev2/#", wire.NotGranted},
		{"cmd: $topic[1] = $holder", "cmd/dev2/reboot", wire.NotGranted},
	} {
		t.Run(c.grant+" "+c.topics, func(t *testing.T) {
			eventType := topic.FilterType(c.topics)
			text := topic.FilterText(c.topics, eventType, f.Policy().Templates())
			wantReason(t, f.connect(f.Issue("dev1", tb.Subscribe(c.grant))).claim(pla.KindSubscription, eventType, text), c.want)
		})
	}
}
