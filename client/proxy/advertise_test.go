package proxy_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/internal/testing/testbed"
)

func TestAPlainGrantPublishesUnderHardened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hardened = "extends = 'hardened'\nfloodwatch.mode = 'off'\n"
		bed := testbed.Start(t, testbed.Memory(), hardened)
		r := &rig{Bed: bed, t: t, id: bed.Issue("app", testbed.Publish("*"))}
		r.start(testbed.Memory())
		r.post("/events/quake", `{"mag":5}`).want(t, http.StatusForbidden, "black-hole", "--advertise of weir pub or weir proxy")
		r.stop()

		var err error
		r.ads, err = proxy.ParseAdvertisements([]string{"quake: mag >= 4", "quake:net = 'ak'", "place = 'a: b'", "count: n > -99999"})
		check(t, err)
		r.start(testbed.Memory())
		r.post("/events/quake.alaska", `{"mag":5} {"net":"ak"}`).want(t, http.StatusOK, `"accepted":2`)
		r.post("/events/quake", `{"place":"a: b"}`).want(t, http.StatusForbidden, "outside what was advertised")
		r.post("/events/tide", `{"place":"a: b"}`).want(t, http.StatusOK)

		// One that is cut is made again once the operator allows it.
		r.post("/events/count", numbered(0, 100)).want(t, http.StatusOK)
		time.Sleep(time.Second)
		for range 2 {
			r.post("/events/count", numbered(0, 1)).want(t, http.StatusForbidden, "black-hole", "open = true")
		}
		r.Reload(hardened + "[[type]]\nname = 'count'\nopen = true")
		r.post("/events/count", numbered(0, 1)).want(t, http.StatusOK)
	})
}

func TestAdvertisementsThatCannotBeRead(t *testing.T) {
	for _, text := range []string{"", "quake:", "quake: mag >", "mag >", "a b: n = 1"} {
		if _, err := proxy.ParseAdvertisements([]string{text}); err == nil {
			t.Errorf("%q was read", text)
		}
	}
}
