package meshtest

import (
	"slices"
	"strings"
	"testing"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

// hardened has the rule of that preset for advertisements.
const hardened = "blackhole.max_advertised_share = 0.5"

func TestABlackHoleAdvertisementDrawsNothing(t *testing.T) {
	tb.Long(t)
	t.Parallel()
	for name, c := range map[string]struct {
		policy string
		blamed bool
		reason wire.Reason
		text   string
		attack func(s *scene)
	}{
		"invented for a publisher": {"", true, wire.BadSignature, "forged notice", func(s *scene) {
			s.notify("quake", forged(advertisement(s.victim, s.self(), "quake", "n < 50")))
		}},
		"signed by itself under a publisher's credential": {"", false, wire.Untrusted, "credential is unknown", func(s *scene) {
			impostor := *s.victim
			impostor.Key = s.id.Key
			s.notify("quake", advertisement(&impostor, s.self(), "quake", ""))
		}},
		"signed by itself as a relay": {"", false, wire.NotGranted, "is a relay", func(s *scene) {
			s.notify("quake", advertisement(s.id, s.self(), "quake", ""))
		}},
		"under a root of its own": {"", false, wire.Untrusted, "weir trust add", func(s *scene) {
			s.notify("quake", advertisement(tb.NewOrganisation(s.w.t).Issue("puppet", tb.Publish("quake")), s.self(), "quake", ""))
		}},
		"filter outside the grant": {"", true, wire.NotGranted, "leaves the grant", func(s *scene) {
			s.notify("quake", advertisement(s.victim, s.self(), "quake", "n < 101"))
		}},
		"type outside the grant": {"", true, wire.NotGranted, "no grant to publish", func(s *scene) {
			s.notify("flight", advertisement(s.victim, s.self(), "flight", ""))
		}},
		"under another family": {"", true, wire.Malformed, "an advertisement", func(s *scene) {
			s.notify("flight", advertisement(s.victim, s.self(), "quake", ""))
		}},
		"every type": {"", false, wire.BlackHole, "every type", func(s *scene) {
			s.notify("quake", advertisement(s.w.party("any", tb.Publish("*")), s.self(), "*", ""))
		}},
		"too broad": {hardened, false, wire.BlackHole, "every event of quake", func(s *scene) {
			s.notify("quake", advertisement(s.w.party("whole", tb.Publish("quake")), s.self(), "quake", ""))
		}},
		"expired": {"", false, wire.Stale, "has expired", func(s *scene) {
			ad := advertisement(s.victim, s.self(), "quake", "")
			time.Sleep(time.Until(ad.Expiry))
			s.notify("quake", ad)
		}},
		"made for another ingress": {"", false, wire.BlackHole, "where its ingress is not", func(s *scene) {
			s.notify("quake", advertisement(s.victim, s.far.id(), "quake", ""))
		}},
		"made for an ingress that it claims a link to": {"", false, wire.BlackHole, "where its ingress is not", func(s *scene) {
			s.notify("", linkState(s.id, s.at.id(), s.far.id()))
			s.notify("quake", advertisement(s.victim, s.far.id(), "quake", ""))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				s := newScene(w, c.policy)
				c.attack(s)
				settle()
				if asked, passed := s.asked(), s.far.peer(s.at.name).Advertisements; len(asked)+passed > 0 {
					t.Fatalf("it drew %q, and %d advertisements were passed on", asked, passed)
				}
				if c.blamed {
					s.wantBlamed(c.reason, c.text)
				} else {
					s.wantIgnored(c.reason, c.text)
				}
				s.at.Reload("")
				s.wantContained()
			})
		})
	}
}

func TestAnAdvertisementDrawsWhatItOverlapsUntilItExpires(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row(exact, exact)
		row[0].subscribe("quake", "n = 5")
		row[0].subscribe("quake", "n = 500")
		row[0].subscribe("flight", "n = 6")
		r := row[1].intrude()
		ad := advertisement(w.party("small", tb.Publish("quake: n < 100")), r.self(), "quake", "")
		r.notify("quake", ad)
		settle()
		if asked := r.asked(); !slices.Equal(asked, []string{"n = 5"}) {
			t.Fatalf("it drew %q", asked)
		}
		time.Sleep(time.Until(ad.Expiry))
		settle()
		changes := changesIn(w, r.got(wire.KindRoutes))
		if last := changes[len(changes)-1]; last.op != wire.OpWithdraw || len(row[1].routes("a")) > 0 {
			t.Fatalf("after it expired, the changes are %v and the routes %q", changes, row[1].routes("a"))
		}
	})
}

func TestANarrowAdvertisementPassesWhereOneThatCoversItIsRefused(t *testing.T) {
	t.Parallel()
	for name, lead := range map[string]time.Duration{"at once": 0, "later": time.Minute} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				row := w.row("", "", hardened, "")
				r := row[3].subscribe("quake", "")
				row[0].publisher().advertise("quake", "")
				time.Sleep(lead)
				narrow := row[0].publisher()
				narrow.advertise("quake", "n < 10")
				narrow.post("quake", tb.Count(0, 3)...)
				time.Sleep(time.Minute)
				narrow.post("quake", tb.Count(3, 6)...)
				settle()
				r.want(span(0, 6)...)
				wantTally(t, row[1].peer("c").TheyRefused, "black-hole", "every event of quake")
				w.wantNobodyPunished("black-hole")
			})
		})
	}
}

func TestAWidePublisherAdvertisesEveryType(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "", hardened)
		quakes, flights := row[2].subscribe("quake", ""), row[2].subscribe("flight.late", "")
		p := row[0].publisher(tb.Publish("*"), tb.Wide)
		p.advertise("*", "")
		p.post("quake", tb.Count(0, 2)...)
		p.post("flight.late", tb.Count(2, 4)...)
		p.post("flight.early", tb.Count(4, 6)...)
		settle()
		quakes.want(0, 1)
		flights.want(2, 3)
		if routes := strings.Join(row[0].routes("b"), "|"); routes != "flight: |quake: " {
			t.Errorf("the routes are %q", routes)
		}
		w.wantNobodyPunished()
	})
}
