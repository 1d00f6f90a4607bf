package relay_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

const postQuake = "POST /events/quake"

func TestWebLogins(t *testing.T) {
	onWebPort(t, "", func(t *testing.T, w webPort) {
		password, native := w.device("sensor"), w.Watch("quake")
		for n, header := range []string{basic("sensor", password), bearer(password), bearer("sensor:" + password)} {
			w.want(200, postQuake, fmt.Sprintf(`{"n":%d}`, n), header).says(`"accepted":1`)
		}
		tb.ExpectCount(t, native, 0, 3)
		w.want(403, "POST /events/flight", `{}`, bearer(password)).says("not-granted")
		for _, path := range []string{"/console/", "/console/api/status", "/metrics", "/"} {
			w.want(404, "GET "+path, "", bearer(password))
		}

		for header, dialog := range map[string]bool{"Accept: */*": true, "Sec-Fetch-Mode: cors": false, "Accept: text/event-stream": false} {
			offered := strings.Join(w.want(401, "GET /events/quake", "", header).header.Values("WWW-Authenticate"), ", ")
			if strings.Contains(offered, "Basic") != dialog || !strings.Contains(offered, "Bearer") {
				t.Errorf("with %s, the challenge is %s", header, offered)
			}
		}
		w.want(401, "GET /events/quake?token="+password, "").says("only a token")
		guesser := w.at("192.0.2.1")
		for range 5 {
			guesser.want(401, postQuake, `{}`, basic("sensor", "wrong"))
			guesser.want(401, postQuake, `{}`, bearer(password[1:]))
		}
		guesser.want(429, postQuake, `{}`, basic("sensor", "wrong"))
		guesser.want(200, "GET /events/quake", "", bearer("wrong"), "Accept: text/event-stream").says("retry: 1000")
		guesser.want(200, postQuake, `{}`, bearer(password))
		if log := w.Log(); strings.Contains(log, password[1:]) || !strings.Contains(log, "192.0.2.1") {
			t.Errorf("the log has a password, or lacks the guesser's address:\n%s", log)
		}
	})
}

func TestWebStreamsEndWithTheirRight(t *testing.T) {
	onWebPort(t, "", func(t *testing.T, w webPort) {
		w = w.at("192.0.2.7")
		password := w.device("sensor")
		cut := func(act func(), reason string, status int) {
			t.Helper()
			token := w.want(200, "POST /tokens", "", bearer(password)).member("token")
			own, page := w.stream("/events/quake", bearer(password)), w.stream("/events/quake?token="+token)
			began := time.Now()
			act()
			own.ends(reason)
			page.ends(reason)
			w.want(status, postQuake, `{}`, bearer(password))
			w.want(status, "POST /tokens", "", bearer(password))
			w.want(status, "GET /events/quake?token="+token, "")
			if time.Since(began) >= time.Second {
				t.Errorf("%s took %v", reason, time.Since(began))
			}
		}
		for _, target := range []string{"sensor", "192.0.2.7"} {
			cut(func() { tb.Call(w.Bed, admin.Ban, admin.ListRequest{Target: target}) }, "listed", 403)
			tb.Call(w.Bed, admin.Unban, admin.ListRequest{Target: target})
		}
		tb.Call(w.Bed, admin.Ban, admin.ListRequest{Target: "198.51.100.9"})
		w.at("198.51.100.9").want(403, postQuake, `{}`, basic("sensor", "wrong")).says("listed")

		fresh, hash := admin.NewPassword()
		cut(func() { tb.Call(w.Bed, admin.DeviceReset, admin.DevicePassword{Name: "sensor", Hash: hash}) }, "untrusted", 401)
		password = fresh
		cut(func() { tb.Call(w.Bed, admin.Revoke, admin.Target{Target: "sensor"}) }, "revoked", 403)

		last := w.stream("/events/quake", bearer(w.device("other")))
		go w.Stop()
		last.ends("unavailable")
	})
}

func TestWebTokensOnlyReadWhatTheyName(t *testing.T) {
	onWebPort(t, "", func(t *testing.T, w webPort) {
		password := bearer(w.device("site"))
		token := w.want(200, "POST /tokens", `{"type": "quake", "filter": "n >= 2", "ttl": 90}`, password).member("token")
		for _, request := range []string{postQuake, "POST /tokens", "POST /requests/quake", "POST /replies/x", "POST /groups/g/take", "GET /groups/g",
			"GET /groups/g/dead", "DELETE /groups/g", "POST /jobs/x/ack", "GET /events/tide", "GET /current/tide", "GET /events/*"} {
			w.want(403, request, "", bearer(token)).says("not-granted")
			w.want(403, request+"?token="+token, "").says("not-granted")
		}
		w.want(403, "GET /events/quake?pattern="+url.QueryEscape("() FOLLOWED BY tide() WITHIN 5s"), "", bearer(token))
		w.want(400, "GET /events/quake?filter="+url.QueryEscape("n = 0) OR (n = 1"), "", bearer(token))
		w.want(401, "GET /events/quake", "", bearer(token[:len(token)-2]))
		for _, body := range []string{"ttl=2h", "ttl=0", "type=a b", "filter=n >", "scope=all", `{"type": ["quake"]}`} {
			w.want(400, "POST /tokens", body, password)
		}

		began := time.Now()
		all, some := w.stream("/events/quake?access_token="+token), w.stream("/events/quake?filter="+url.QueryEscape("n = 0 OR n = 3"), bearer(token))
		w.want(200, postQuake, `[{"n":0}, {"n":1}, {"n":2}, {"n":3}]`, password)
		all.next("message").says(`{"n":2}`)
		all.next("message").says(`{"n":3}`)
		some.next("message").says(`{"n":3}`)
		all.ends("expired")
		if lasted := time.Since(began); lasted < 89*time.Second || lasted > 91*time.Second {
			t.Errorf("the stream lasted %v", lasted)
		}
		w.want(401, "GET /events/quake?token="+token, "").says("has ended")
		if strings.Contains(w.Log(), token[len(token)-20:len(token)-2]) {
			t.Errorf("the log has the token:\n%s", w.Log())
		}
	})
}

func TestWebOrigins(t *testing.T) {
	onWebPort(t, `web.origins = ["https://Maps.example.org:443/"]`, func(t *testing.T, w webPort) {
		const page = "https://maps.example.org"
		password := bearer(w.device("site"))
		for _, a := range []webAnswer{
			w.want(204, "OPTIONS /events/quake", "", "Origin: "+page, "Access-Control-Request-Headers: authorization"),
			w.want(200, postQuake, `{}`, "Origin: "+page, password),
			w.want(401, postQuake, `{}`, "Origin: "+page),
		} {
			if a.header.Get("Access-Control-Allow-Origin") != page || a.header.Get("Access-Control-Allow-Credentials") != "" {
				t.Errorf("the page got %v", a.header)
			}
		}
		for _, origin := range []string{"null", "", "http://maps.example.org", page + ".example.net", "https://relay.test:3000"} {
			for _, request := range []string{"OPTIONS /events/quake", postQuake, "POST /enroll", "GET /mqtt"} {
				if a := w.want(403, request, `{}`, "Origin: "+origin, password).says("cross-site"); a.header.Get("Access-Control-Allow-Origin") != "" {
					t.Errorf("%q got %v", origin, a.header)
				}
			}
		}
		for _, origin := range []string{page, "https://relay.test:8443", "http://relay.test"} {
			w.want(400, "GET /mqtt", "", "Origin: "+origin).says("subprotocol")
		}
		w.Reload("")
		w.want(403, postQuake, `{}`, "Origin: "+page, password)
	})
}

func TestWebEnrolment(t *testing.T) {
	onWebPort(t, "", func(t *testing.T, w webPort) {
		invitation, _ := invite(w.Bed, "fleet", 6)
		token := invitation.Encode()
		for _, ask := range [][]string{
			{"", bearer(token)},
			{token + "\n"},
			{`{"token": "` + token + `", "name": "roof"}`},
			{`{"invite": "` + token + `", "name": null}`},
			{"name=shed&token=" + token},
			{"--b\r\nContent-Disposition: form-data; name=\"token\"\r\n\r\n" + token + "\r\n--b--\r\n", "Content-Type: multipart/form-data; boundary=b"},
		} {
			made := w.want(200, "POST /enroll", ask[0], ask[1:]...)
			if name := made.member("name"); strings.Contains(ask[0], "roof") != strings.Contains(name, "roof") {
				t.Errorf("%s got the name %s", ask[0], name)
			}
			made.member("id")
			w.want(200, postQuake, `{}`, basic(made.member("name"), made.member("password")))
		}
		w.want(403, "POST /enroll", token).says("spent")
		w.want(400, "POST /enroll", token[:40]).says("cut short")
		w.want(400, "POST /enroll", "").says("no token")
		w.want(413, "POST /enroll", strings.Repeat("a", 17<<10))
		w.want(405, "GET /enroll", "")
	})
}

func TestWebRequestsAndJobsAreAnsweredFromAnyAddress(t *testing.T) {
	w := startWebPort(t, tb.Loopback, "[[type]]\nname = \"order\"\nretain = \"1h\"", relay.New)
	asker, worker, stranger := bearer(w.device("shop")), bearer(w.device("packer")), bearer(w.device("stranger"))
	requests, answered := w.stream("/events/tide", worker), make(chan string, 1)
	go func() {
		defer close(answered)
		if response, err := w.send("POST /requests/tide", `{"port": "Leith"}`, asker); err == nil {
			defer response.Body.Close()
			text, _ := io.ReadAll(response.Body)
			answered <- string(text)
		}
	}()
	reply := "POST /replies/" + requests.next("message").member("request")
	w.want(410, reply, `{}`, stranger)
	w.at("127.0.0.2").want(200, reply, `{"height": 4}`, worker)
	webAnswer{t: t, text: <-answered}.says(`"height":4`)

	w.want(200, "POST /events/order", "id\n17\n", asker, "Content-Type: text/csv")
	ack := "POST /jobs/" + w.want(200, "POST /groups/packers/take?type=order&since=1h", "", worker).says(`"id":17`).member("job") + "/ack"
	w.want(410, ack, "", stranger)
	w.at("127.0.0.2").want(204, ack, "", worker)
}

func TestWebLimits(t *testing.T) {
	onWebPort(t, "[connections]\nper_identity = 3\nper_prefix = 8", func(t *testing.T, w webPort) {
		// Idle devices give way to others behind one address, and then go.
		nat := w.at("192.0.2.1")
		for n := range 10 {
			nat.want(200, postQuake, `{}`, bearer(w.device(fmt.Sprint("sensor", n))))
			synctest.Wait()
		}
		if open := w.Metric("weir_connections"); open != 4 {
			t.Errorf("%d connections are left, want 4", open)
		}
		time.Sleep(2 * time.Minute)
		if open := w.Metric("weir_connections"); open != 0 {
			t.Errorf("%d idle connections are left", open)
		}

		greedy := bearer(w.device("greedy"))
		var streams []webStream
		for range 3 {
			streams = append(streams, w.stream("/events/quake", greedy))
		}
		w.want(429, postQuake, `{}`, greedy).says("per_identity")
		w.want(200, postQuake, `{}`, bearer(w.device("modest")))
		streams[0].Close()
		synctest.Wait()
		w.want(200, postQuake, `{}`, greedy)

		w.want(http.StatusRequestHeaderFieldsTooLarge, postQuake, `{}`, "Padding: "+strings.Repeat("a", 300<<10))
		for _, start := range []string{"", "GET /events/quake HTTP/1.1\r\nHo", "POST /enroll HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nweir"} {
			slow, err := w.dial(t.Context(), "", "")
			tb.Check(t, err)
			began := time.Now()
			_, err = io.WriteString(slow, start)
			tb.Check(t, err)
			_, _ = io.Copy(io.Discard, slow)
			if took := time.Since(began); took != 10*time.Second {
				t.Errorf("%q was closed after %v", start, took)
			}
		}
	})
}

func TestWebGreylistAnswersAtOnce(t *testing.T) {
	onWebPort(t, `greylist = { mode = "enforce", delay = "1m" }`, func(t *testing.T, w webPort) {
		password := bearer(w.device("sensor"))
		if wait := w.want(429, postQuake, `{}`, password).says("greylisted").header.Get("Retry-After"); wait != "60" {
			t.Errorf("Retry-After is %q", wait)
		}
		time.Sleep(time.Minute)
		w.want(200, postQuake, `{}`, password)
	})
}

func TestASlowWebReaderCountsAgainstTheQueues(t *testing.T) {
	onWebPort(t, `subscribers.queue = "1MiB"`, func(t *testing.T, w webPort) {
		slow := w.stream("/events/quake", bearer(w.device("reader")))
		publisher := w.Dial(w.Issue("publisher", tb.Publish("quake"), tb.Renewing(day, day)))
		large, err := event.ParseJSON([]byte(`{"text": "` + strings.Repeat("a", 200<<10) + `"}`))
		tb.Check(t, err)
		for range 12 {
			tb.Check(t, publisher.Publish(t.Context(), "quake", large))
			synctest.Wait()
		}
		if held := w.Metric("weir_queued_bytes"); held < 800<<10 || held > 1<<20 {
			t.Errorf("%d bytes are counted for the reader", held)
		}
		for range 6 {
			slow.next("message")
		}
		slow.next("gap").says(`"events":6,"reason":"slow-consumer"`)
		if held := w.Metric("weir_queued_bytes"); held != 0 {
			t.Errorf("%d bytes are still counted", held)
		}
	})
}
