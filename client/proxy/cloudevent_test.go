package proxy_test

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	ce "github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/protocol"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/internal/testing/testbed"
)

func cloudEvent[Data any](t *testing.T, contentType string, data Data) ce.Event {
	e := ce.New()
	e.SetID("a-1")
	e.SetSource("/sensors/7")
	e.SetType("com.example.quake")
	e.SetSubject("50% of Ōita")
	e.SetTime(time.Date(2026, 1, 31, 12, 0, 0, 5, time.UTC))
	e.SetExtension("region", "south")
	check(t, e.SetData(contentType, data))
	return e
}

func expectCloudEvent(l *listener, want ce.Event) {
	l.t.Helper()
	var d proxy.Delivery
	check(l.t, json.Unmarshal([]byte(l.next("message")), &d))
	var got ce.Event
	check(l.t, got.UnmarshalJSON(d.Event.AppendJSON(nil)))
	if d.Type != want.Type() || got.Context.String() != want.Context.String() || !bytes.Equal(got.Data(), want.Data()) {
		l.t.Errorf("got, as %s:\n%v\nwant:\n%v", d.Type, got, want)
	}
}

func TestTheCloudEventsSDKGetsItsEventsBack(t *testing.T) {
	r := onSockets(t)
	all := r.listen("/events/com.example")
	strong := r.listen("/events/com.example?filter=" + url.QueryEscape(`data.mag > 5 AND region = 'south' AND "time" > TIMESTAMP '2026-01-01T00:00:00Z'`))
	all.next("ready")
	strong.next("ready")
	events := []ce.Event{
		cloudEvent(t, ce.TextPlain, "two\nlines"),
		cloudEvent(t, "application/xml", []byte("<mag>6</mag>")),
		cloudEvent(t, "application/octet-stream", []byte{0, 0xff, '\n'}),
		cloudEvent(t, ce.ApplicationJSON, []int{1, 2}),
		cloudEvent(t, ce.ApplicationJSON, map[string]float64{"mag": 5.5}),
		cloudEvent(t, ce.ApplicationJSON, []byte(`{"mag":6}`)),
	}
	expect := func() {
		t.Helper()
		for _, e := range events {
			expectCloudEvent(all, e)
		}
		expectCloudEvent(strong, events[4])
		expectCloudEvent(strong, events[5])
	}
	sender, err := cehttp.New(cehttp.WithTarget(r.url+"/events"), cehttp.WithClient(*r.http), cehttp.WithHeader("Authorization", "Bearer "+secret))
	check(t, err)
	for _, ctx := range []context.Context{binding.WithForceBinary(t.Context()), binding.WithForceStructured(t.Context())} {
		for _, e := range events {
			if result := sender.Send(ctx, binding.ToMessage(&e)); !protocol.IsACK(result) {
				t.Fatal(result)
			}
		}
		expect()
	}
	batch, err := cehttp.NewHTTPRequestFromEvents(t.Context(), r.url, events)
	check(t, err)
	r.call(http.MethodPost, "/events", batch.Body, "Content-Type: "+batch.Header.Get("Content-Type")).want(t, 200, `"accepted":6`)
	expect()

	events[0].SetType("com.other")
	if result := sender.Send(t.Context(), binding.ToMessage(&events[0])); protocol.IsACK(result) || !strings.Contains(result.Error(), "not-granted") {
		t.Errorf("a type that is not granted got %v", result)
	}
}

func TestCloudEventsByHand(t *testing.T) {
	r := onSockets(t)
	sub := r.Watch("quake")
	binary := func(body string, more ...string) reply {
		return r.post("/events/quake", body, append([]string{"ce-specversion: 1.0", "ce-id: 1", "ce-source: /s", "ce-type: urn:quake"}, more...)...)
	}
	binary(`{"mag": 5}`, "Content-Type: application/x-www-form-urlencoded", `ce-note: "%e2%82%AC \"1\""`).want(t, 200)
	binary("").want(t, 200)
	testbed.Expect(t, sub,
		`{"data":{"mag":5},"datacontenttype":"application/json","id":"1","note":"€ \"1\"","source":"/s","specversion":"1.0","type":"urn:quake"}`,
		`{"id":"1","source":"/s","specversion":"1.0","type":"urn:quake"}`)
	binary("", "ce-note: %C0%A0").want(t, 400, "UTF-8")
	binary("", "ce-my-note: x").want(t, 400, "my-note")
	binary("", "ce-data: x").want(t, 400, "the body")
	binary("", "ce-id: ").want(t, 400, "no id")
	binary("", "ce-specversion: 0.3").want(t, 400, "1.0")
	binary("", "ce-time: noon").want(t, 400, "time")
	binary(`1,"id":"2"`, "Content-Type: application/json").want(t, 400, "not valid JSON")
	binary(strings.Repeat("\xff", 200<<10)).want(t, 413)
	binary(strings.Repeat(" ", 2*proxy.MaxData)).want(t, 413)

	const head = `{"specversion":"1.0","id":"1","source":"/s","type":`
	r.post("/events", "["+head+`"quake","time":null},`+head+`"urn:quake"}]`).want(t, 400, `"accepted":1`, `"event":2`, "/events/TYPE")
	r.post("/events", head+`"quake","data":{"a":1},"data_base64":""}`).want(t, 400, "both")
	r.post("/events", head+`"quake","data_base64":"?"}`).want(t, 400, "data_base64", "standard alphabet")
	r.post("/events", `{"mag":5}`).want(t, 400, "/events/TYPE")
	r.post("/events", "x", "Content-Type: application/cloudevents+avro").want(t, 415)
}
