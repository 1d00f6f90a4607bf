package proxy_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/testing/testbed"
)

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	w.Close()
	return b.String()
}

func TestBodiesAsPeopleSendThem(t *testing.T) {
	r := onSockets(t)
	sub := r.Watch("quake")
	for _, c := range [][2]string{
		{`{"a":"é"}{"b":2}`, "Content-Type: application/x-www-form-urlencoded"},
		{"[\n {\"a\": \"é\"},\n {\"b\": 2}\n]", "Content-Type: application/json; charset=UTF-8"},
		{"\ufeff{\"a\":\"é\"}\r\n\r\n{\"b\":2}\r\n", "Content-Type: application/x-ndjson"},
		{"{\"a\":\"\xe9\"}\n{\"b\":2}", "Content-Type: text/plain; charset=ISO-8859-1"},
		{strings.ReplaceAll(`{_"_a_"_:_"_`+"\xe9"+`_"_}_{_"_b_"_:_2_}_`, "_", "\x00"), "Content-Type: application/json; charset=utf-16le"},
		{gzipped(`{"a":"é"} {"b":2}`), "Content-Encoding: gzip"},
	} {
		r.post("/events/quake", c[0], c[1]).want(t, 200, `{"accepted":2,"refused":0,"unconfirmed":0}`)
		testbed.Expect(t, sub, `{"a":"é"}`, `{"b":2}`)
	}
	r.post("/events/quake", "[]").want(t, 200, `"accepted":0`)
}

func TestTablesArePosted(t *testing.T) {
	r := onSockets(t)
	sub := r.Watch("typed")
	r.post("/events/typed", "n;zip\r\n007;12345\r\n8;01234\r\n", "Content-Type: text/csv").want(t, 200, `"accepted":2`)
	testbed.Expect(t, sub, `{"n":7,"zip":"12345"}`, `{"n":8,"zip":"01234"}`)
	r.post("/events/typed", "n\tzip\n1\tx\n2\n", "Content-Type: text/tab-separated-values").want(t, 400, `"accepted":1`, `"line":3`, "the header 2")
}

func TestRefusalsSayWhereAndWhy(t *testing.T) {
	r := onSockets(t)
	r.post("/events/typed", "{\"n\":1}\n\n{\"n\":10}\n{\"n\":2}").want(t, 400, `"accepted":2,"refused":1`, `"event":2,"line":3,"reason":"schema"`)
	r.post("/events/quake", "{}\n{oops}\n"+strings.Repeat("{}\n", 1<<20)).want(t, 400, `"accepted":1,"refused":0`, `"line":2,"reason":"bad-input"`)
	r.post("/events/quake", `{"a":"`+strings.Repeat("x", 300<<10)+`"}`).want(t, 413, "too-large")
	r.post("/events/quake", "").want(t, 400, "empty")
	r.post("/events/quake", "mag=5").want(t, 400, "JSON object")
	r.post("/events/no%20type", "{}").want(t, 400, "not an event type")
	r.post("/events/quake", "{}", "Content-Encoding: gzip").want(t, 400, "not gzip")
	r.post("/events/quake", gzipped(gzipped("{}")), "Content-Encoding: gzip").want(t, 400, `"accepted":0`, "gzip data")
	r.post("/events/quake", "{}", "Content-Encoding: br").want(t, 415, "gzip")
	r.post("/events/quake", "{}", "Content-Type: text/plain; charset=koi8-r").want(t, 415, "UTF-8")
	r.post("/events/quake", "{}", "Content-Type: multipart/form-data; boundary=x").want(t, 415, "--data-binary")
	r.post("/events/quake?mag=5", "{}").want(t, 400, `"accepted":0`, "no parameters")
	r.post("/quake", "{}").want(t, 404, "/events/TYPE")
	r.call(http.MethodPut, "/events/quake", nil).want(t, 405, "POST")
	got := r.post("/events/secret", numbered(0, 300))
	got.want(t, 403, `"accepted":0,"refused":300`, "not-granted")
	if len(got.Errors) != proxy.MaxListed {
		t.Errorf("%d errors were listed", len(got.Errors))
	}
}

func TestLinesLeaveBeforeTheBodyEndsAndStoppingCountsThem(t *testing.T) {
	r := onSockets(t)
	sub := r.Watch("quake")
	body, feed := io.Pipe()
	defer feed.Close()
	replies := make(chan reply, 1)
	go func() { replies <- r.call(http.MethodPost, "/events/quake", body) }()
	_, err := io.WriteString(feed, numbered(0, 3*proxy.Window))
	check(t, err)
	testbed.ExpectCount(t, sub, 0, 3*proxy.Window)
	r.stop()
	(<-replies).want(t, 503, `"accepted":3072,"refused":0,"unconfirmed":0`, "stopping")
}

type deadlineRecorder struct {
	http.ResponseWriter
	deadline time.Time
}

func (d *deadlineRecorder) SetReadDeadline(at time.Time) error {
	d.deadline = at
	return nil
}

func TestAReadAfterTheStopDoesNotDelayTheAnswer(t *testing.T) {
	running, stop := context.WithCancel(t.Context())
	stop()
	var w deadlineRecorder
	_, err := proxy.NewBody(running, &w, &http.Request{Body: http.NoBody}).Read(make([]byte, 1))
	if err == nil || w.deadline.IsZero() || w.deadline.After(time.Now()) {
		t.Errorf("got %v, and the body may be read until %v", err, w.deadline)
	}
}

func TestABodyThatStallsIsAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body, feed := io.Pipe()
		defer feed.Close()
		inMemory(t).call(http.MethodPost, "/events/quake", io.MultiReader(strings.NewReader("{}\n{"), body)).want(t, 408, `"accepted":1`)
	})
}

func TestTheAllowanceSlowsAndThenRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inMemory(t, testbed.Rate(1, 1)).post("/events/quake", numbered(0, 30)).want(t, 200, `"accepted":30`)

		r := inMemory(t, testbed.Rate(0.02, 1))
		sub := r.Watch("quake")
		r.post("/events/quake", numbered(0, 2)).want(t, 429, `"accepted":1,"refused":0,"unconfirmed":1`, `"line":2,"reason":"rate"`)
		r.post("/events/quake", numbered(9, 10)).want(t, 429, `"accepted":0,"refused":0,"unconfirmed":0`, `"rate"`)
		time.Sleep(3 * time.Minute)
		r.post("/events/quake", numbered(2, 3)).want(t, 200)
		testbed.ExpectCount(t, sub, 0, 3)
	})
}

func TestAnOutageRefusesWithoutQueueing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		l := r.listen("/events/quake")
		l.next("ready")
		r.Stop()
		l.next("gap", "unavailable")
		r.post("/events/quake", `{"n":0}`).want(t, 503, `"accepted":0,"refused":0,"unconfirmed":0`)
		r.call(http.MethodGet, "/events/quake", nil).want(t, 503)
		r.Run("")
		time.Sleep(10 * time.Second)
		r.post("/events/quake", `{"n":1}`).want(t, 200)
		l.next("message", `{"n":1}`)
	})
}

func TestTheProxyComesBackAfterABan(t *testing.T) {
	r := onSockets(t)
	l := r.listen("/events/quake")
	l.next("ready")
	order := admin.ListRequest{Target: r.id.Credential.ID().String()}
	testbed.Call(r.Bed, admin.Ban, order)
	l.next("error", `"listed"`)
	testbed.Call(r.Bed, admin.Unban, order)
	r.post("/events/quake", "{}").want(t, 200)
}

func TestAProxyThatStopsWithUnconfirmedEventsFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t, testbed.Rate(0.02, 1))
		r.post("/events/quake", numbered(0, 3)).want(t, 429, `"unconfirmed":2`)
		r.wantFailure = "has not acknowledged 2 of"
		r.stop()
	})
}
