package proxy_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/proxy"
)

func TestAskingAndAnswering(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		stream := r.listen("/events/quake")
		stream.next("ready")
		nextRequest := func() string {
			var d struct {
				Request string `json:"request"`
			}
			check(t, json.Unmarshal([]byte(stream.next("message")), &d))
			return "/replies/" + d.Request
		}
		var asking sync.WaitGroup
		asking.Go(func() {
			r.post("/requests/quake?timeout=90s", `{"n":1}`).want(t, http.StatusOK, `"name":"app"`, `"event":{"seen":1}`)
		})
		first := nextRequest()
		r.post(first, `{"seen":1}{"seen":2}`).want(t, http.StatusBadRequest, "several events")
		r.post(first+"?x=1", `{}`).want(t, http.StatusBadRequest, "no parameters")
		time.Sleep(proxy.StallTimeout + proxy.Heartbeat/3) // a caller that waits is not stalled
		r.post(first, `{"seen":1}`).want(t, http.StatusOK, `"accepted":1`)
		r.post(first, `{"seen":1}`).want(t, http.StatusConflict, "replay")
		asking.Wait()

		stream = r.listen("/events/quake")
		stream.next("ready")
		asking.Go(func() {
			response := r.do(http.MethodPost, "/requests/quake?replies=2&timeout=1s", strings.NewReader("{}"))
			defer response.Body.Close()
			var replies []jsontext.Value
			if err := json.UnmarshalRead(response.Body, &replies); err != nil || len(replies) != 1 {
				t.Errorf("got %s, %v", replies, err)
			}
		})
		r.post(nextRequest(), "").want(t, http.StatusOK)
		asking.Wait()

		r.post("/events/quake", `{}`).want(t, http.StatusOK)
		if plain := nextRequest(); plain != "/replies/" {
			t.Errorf("a plain event can be answered at %s", plain)
		}
		r.post("/requests/quake", `{}`).want(t, http.StatusGatewayTimeout, `"reason":"timeout"`, `"accepted":1`)
		late := nextRequest()
		stream.Close()
		time.Sleep(client.ReplyWindow)
		r.post(late, `{}`).want(t, http.StatusGone, "stale")
		r.post("/replies/unknown", `{}`).want(t, http.StatusGone, "no such request")
		r.post("/requests/tide", `{}`).want(t, http.StatusForbidden, "not-granted", `"refused":1`)
		for _, query := range []string{"timeout=3m", "timeout=0", "replies=0", "wait=1s"} {
			r.post("/requests/quake?"+query, `{}`).want(t, http.StatusBadRequest)
		}
		r.post("/requests/quake", `[]`).want(t, http.StatusBadRequest, "no event")
	})
}
