package proxy_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/internal/testing/testbed"
)

func TestAStreamHasMatchingEventsWithTheirSigner(t *testing.T) {
	r := onSockets(t)
	l := r.listen("/events/quake?filter=" + url.QueryEscape("mag >= 4.5"))
	l.next("ready", `"retained":false`)
	const text = "a\n\nevent: gap\r\ndata: x\u2028\u2029\u0085"
	quoted, err := json.Marshal(text)
	check(t, err)
	e, err := testbed.Event(`{"mag":4.50,"publisher":"app","text":%s}`, quoted).WithPayload([]byte{0xff})
	check(t, err)
	other := r.Issue("other", testbed.Publish("quake"))
	r.post("/events/quake", `{"mag":1}`).want(t, 200)
	check(t, r.Dial(other).Publish(t.Context(), "quake.deep", e))

	data := l.next("message", `"type":"quake.deep","publisher":"`+other.Credential.Signer().ID+`","name":"other"`, `"mag":4.50`, `"payload":"/w=="`)
	var got proxy.Delivery
	check(t, json.Unmarshal([]byte(data), &got))
	if strings.ContainsAny(data, "\r\u2028\u2029\u0085") || got.Event.Get("text").Text() != text {
		t.Errorf("the text came as %q", data)
	}
	r.stop()
	l.next("error", "stopping")
}

func TestARetainedTypeResumesExactlyAcrossARestart(t *testing.T) {
	r := onSockets(t)
	l := r.listen("/events/order")
	l.next("ready", `"retained":true`)
	ids := []string{l.id}
	r.post("/events/order", numbered(0, 10)).want(t, 200)
	for range 10 {
		l.next("message")
		ids = append(ids, l.id)
	}
	r.stop()
	r.start(testbed.Loopback())
	r.post("/events/order", numbered(10, 12)).want(t, 200)
	for first, id := range ids {
		l := r.listen("/events/order?since=1h", "Last-Event-ID: "+id)
		l.next("ready")
		for n := first; n < 12; n++ {
			l.next("message", fmt.Sprintf(`{"n":%d}`, n))
		}
		l.Close()
	}
	for _, since := range []string{"1h", "1999-12-31", "1999-12-31T10:00%2B0800"} {
		l = r.listen("/events/order?since=" + since)
		l.next("ready")
		l.next("message", `{"n":0}`)
	}

	damaged := []byte(ids[5])
	damaged[20] = map[bool]byte{true: 'B', false: 'A'}[damaged[20] == 'A']
	for _, id := range []string{"7", string(damaged), ids[5][:len(ids[5])-4]} {
		r.call(http.MethodGet, "/events/order", nil, "Last-Event-ID: "+id).want(t, 400, "not a position")
	}
	r.listen("/events/quake", "Last-Event-ID: "+ids[5]).next("gap", "not-retained")
	r.listen("/events/order", "Last-Event-ID: "+proxy.LiveID).next("gap", "not-retained")
}

func TestALiveTypeResumesWithAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		l := r.listen("/events/quake")
		l.next("ready")
		for range 4 { // longer than any timeout of a request
			l.next("")
		}
		l.Close()
		l = r.listen("/events/quake", "Last-Event-ID: "+l.id)
		l.next("gap", "not-retained")
		l.next("ready")
	})
}

func TestBadSubscriptions(t *testing.T) {
	r := onSockets(t)
	get := func(path string) reply { return r.call(http.MethodGet, path, nil) }
	get("/events/quake?filter=mag+>").want(t, 400, proxy.BadInput)
	get("/events/quake?fitler=mag>1").want(t, 400, "fitler")
	get("/events/quake?filter=a+LIKE+'x%'").want(t, 400, "percent-encode")
	get("/events/quake?since=soon").want(t, 400, "since")
	get("/events/quake?since=1h").want(t, 403, "does not retain", "without the parameter since")
	r.call(http.MethodGet, "/events/quake", strings.NewReader("filter=mag>1")).want(t, 400, "no body")
	get("/events/secret").want(t, 403, "not-granted")
}

func TestStuckReadersHurtNobodyAndLoseTheirPlaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		r.listen("/events/quake") // never read
		for range proxy.MaxStreams - 2 {
			r.listen("/events/order")
		}
		l := r.listen("/events/quake")
		l.next("ready")
		r.call(http.MethodGet, "/events/quake", nil).want(t, 429, "busy")
		big := `{"a":"` + strings.Repeat("x", 200<<10) + `"}`
		for range 40 {
			r.post("/events/quake", big).want(t, 200)
			l.next("message")
		}
		time.Sleep(proxy.StallTimeout + time.Second)
		r.listen("/events/quake").next("ready")
	})
}
