package proxy_test

import (
	"net/http"
	"testing"

	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

func TestCurrentValuesAreReadFollowedAndDeleted(t *testing.T) {
	r := newRig(t, testbed.StartAtHome(t, testbed.Loopback(), "[[type]]\nname = 'order'\nkey = ['n']", relay.New), testbed.Loopback())
	get := func(path string) reply { return r.call(http.MethodGet, path, nil) }
	get("/current/order").want(t, 200, `{"values":[],"complete":true,"held":0,"gaps":[]}`)
	get("/current/quake").want(t, 403, "no current values")
	get("/current/order?since=1h").want(t, 400)
	get("/events/order?current=true&since=1h").want(t, 400)

	r.post("/events/order", `{"n":1,"state":"new"}{"n":2,"state":"new"}{"n":1,"state":"paid"}`).want(t, 200)
	get("/current/order").want(t, 200, `"event":{"n":1,"state":"paid"}`, `"event":{"n":2,"state":"new"}`, `"complete":true`)

	const path = "/events/order?current=true&filter=n%3D1"
	stream := r.listen(path)
	stream.next("ready")
	stream.next("message", `"paid"`)
	early := stream.id
	stream.next("caught-up")
	resumed := r.listen(path, "Last-Event-ID: "+stream.id)
	resumed.next("ready")
	resumed.next("caught-up")
	again := r.listen(path, "Last-Event-ID: "+early)
	again.next("gap", "come again")
	again.next("ready")
	again.next("message", `"paid"`)
	again.next("caught-up")

	r.post("/events/order?delete=true", `{"n":1}`).want(t, 200, `"accepted":1`)
	for _, l := range []*listener{stream, resumed, again} {
		l.next("deleted", `"event":{"n":1}`)
	}
	get("/current/order?filter=n%3D1").want(t, 200, `"values":[]`)
}
