package proxy_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/testing/testbed"
)

func TestHeldEventsAreCountedTakenAndReleasedOnce(t *testing.T) {
	const adverts = 20
	for _, eventType := range []string{"quake", "order"} { // live, and retained
		r := onSockets(t)
		r.Reload("[floodwatch]\nhold = 'everyone'\n" + policy)
		path := "/events/" + eventType
		r.call(http.MethodGet, path+"?spam=none", nil).want(t, 400, "mark, drop or all")
		mark, all := r.listen(path), r.listen(path+"?spam=all")
		mark.next("ready")
		all.next("ready")

		var body strings.Builder
		for i := range adverts {
			fmt.Fprintf(&body, `{"mag":%d,"depth":%d,"note":"cheap watches tonight at bargain.example"}`, i*i*37%101, i*i*i%599)
		}
		got := r.post(path, body.String())
		got.want(t, 200, `"accepted":20`, "weir spam release")
		if got.Held == 0 || len(got.HeldBecause) > 3 {
			t.Fatalf("the answer is %s", got.text)
		}
		for range adverts - got.Held {
			mark.next("message")
			all.next("message")
		}
		for counted := 0; counted < got.Held; {
			var gap proxy.GapNotice
			check(t, json.Unmarshal([]byte(mark.next("gap", `"reason":"held"`, "the parameter `spam=all`")), &gap))
			counted += gap.Events
		}
		for range got.Held {
			all.next("message", `"suspect":"`, `"held":true`)
		}
		if eventType == "order" {
			all = r.listen(path+"?spam=all", "Last-Event-ID: "+all.id)
			all.next("ready")
		}

		testbed.Call(r.Bed, admin.SpamRelease, admin.SpamQuery{Target: r.id.Credential.Signer().ID})
		for range got.Held {
			mark.next("message", `},"released":true}`)
		}
		r.post(path, `{"last":true}`).want(t, 200, `{"accepted":1,"refused":0,"unconfirmed":0}`)
		mark.next("message", `"last"`)
		all.next("message", `"last"`)
	}
}
