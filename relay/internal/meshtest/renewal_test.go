package meshtest

import (
	"testing"
	"testing/synctest"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

func TestALinkOutlivesItsCredentials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const life = 15 * time.Second
		w := newWorld(t)
		hub := w.hub()
		// The issuer renews it over one link, and it must tell the other.
		brief := w.start(w.Issue("brief", tb.Role("relay"), tb.Subscribe("*"), tb.Renewing(life, time.Hour)), "", "relay")
		edge := w.relay("edge", "", "brief")
		reader := edge.subscribe("quake", "")
		settle()
		hub.publisher(tb.Publish("quake"), tb.Renewing(life, time.Hour)).pace(0, 100, 3*life/100)
		if gaps := reader.want(span(0, 100)...); gaps > 0 || brief.cableTo(hub).connections()+brief.cableTo(edge).connections() != 2 {
			t.Errorf("%d gaps; the log:\n%s", gaps, brief.Log())
		}
		w.wantNobodyPunished()
	})
}

func TestALinkEndsWithACredentialThatIsNotRenewed(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		a := w.relay("a", "")
		w.start(w.Issue("brief", tb.Role("relay"), tb.Subscribe("*"), tb.Lasting(time.Minute)), "", "a")
		time.Sleep(55 * time.Second)
		a.wantPeer("brief", "up", "")
		time.Sleep(10 * time.Second)
		a.wantPeer("brief", "refused", "expired")
	})
}
