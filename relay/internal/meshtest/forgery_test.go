package meshtest

import (
	"bytes"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A scene has a rogue linked to one of two honest relays, each with a subscriber to every quake.
type scene struct {
	*rogue
	far     *node
	readers []*reader
	victim  *identity.Identity // may publish quakes with n below 100
	excused []string
}

func newScene(w *world, policy string) *scene {
	row := w.row("", policy)
	return &scene{
		readers: []*reader{row[0].subscribe("*", ""), row[1].subscribe("*", "")},
		rogue:   row[1].intrude(), far: row[0], victim: w.party("victim", tb.Publish("quake: n < 100")),
	}
}

// wantContained fails unless just these events got in, and the honest relays work on unharmed.
// It counts on the link as well, since a subscriber's own checks would hide a relay's lapse.
func (s *scene) wantContained(numbers ...int) {
	s.w.t.Helper()
	for _, r := range s.readers {
		r.want(numbers...)
	}
	if taken, passed := s.at.peer("rogue").Received, s.at.peer(s.far.name).Sent; taken != int64(len(numbers)) || passed != taken {
		s.w.t.Errorf("%d events were taken and %d passed on, want %d", taken, passed, len(numbers))
	}
	wantCarried(s.far, s.at)
	if calls := s.at.cableTo(s.far).connections(); calls != 1 {
		s.w.t.Errorf("the honest relays connected %d times", calls)
	}
	s.w.wantNobodyPunished(s.excused...)
}

// forged returns a notice whose body is not what was signed.
func forged(n *wire.Notice) *wire.Notice {
	return &wire.Notice{Chain: n.Chain, Packet: altered(n.Packet, n.Body)}
}

func TestWhatARelayCouldHaveKnownGetsItListed(t *testing.T) {
	t.Parallel()
	one := tb.Count(1, 2)[0]
	for name, c := range map[string]struct {
		reason wire.Reason
		text   string
		attack func(s *scene)
	}{
		"altered event": {wire.BadSignature, "forged packet", func(s *scene) {
			s.deliver(s.victim, altered(rawclient.Sign(s.victim.Key, s.host(s.victim), one), one.Bytes()))
		}},
		"its own key under a publisher's credential": {wire.BadSignature, "another party's credential", func(s *scene) {
			s.deliver(s.victim, rawclient.Sign(s.id.Key, s.host(s.victim), one))
		}},
		"event outside the grant": {wire.NotGranted, `outside the grant of "victim"`, func(s *scene) {
			s.deliver(s.victim, rawclient.Sign(s.victim.Key, s.host(s.victim), tb.Count(99, 101)...))
		}},
		"type outside the grant": {wire.NotGranted, "no grant to publish", func(s *scene) {
			s.host(s.victim)
			idler := s.w.party("idler", tb.Subscribe("quake"))
			s.deliver(idler, rawclient.Sign(idler.Key, rawclient.Header(idler, s.self(), "quake"), one))
		}},
		"leaf that is no event": {wire.Schema, "no event", func(s *scene) {
			s.deliver(s.victim, rawclient.SignLeaves(s.victim.Key, s.host(s.victim), []byte("\xffjunk")))
		}},
		"advertisement as events": {wire.Malformed, "without events", func(s *scene) {
			s.deliver(s.victim, advertisement(s.victim, s.self(), "quake", "").Packet)
		}},
		"another relay's link state": {wire.BadSignature, "forged notice", func(s *scene) {
			s.notify("", forged(linkState(s.far.Identity, s.self())))
		}},
		"another relay's audit": {wire.BadSignature, "forged notice", func(s *scene) {
			h := stateHeader(s.far.Identity, pla.KindAudit, "quake", time.Second)
			h.Stream = s.root()
			s.notify("", forged(sign(s.far.Identity, h, []byte("{}"))))
		}},
		"an admin's revocation": {wire.BadSignature, "forged notice", func(s *scene) {
			body := `{"revoked":["` + s.victim.Credential.ID().String() + `"]} `
			s.notify("", forged(sign(s.w.operator, stateHeader(s.w.operator, pla.KindRevocation, "*", time.Hour), []byte(body))))
		}},
		"its own revocation": {wire.NotGranted, "only an admin can revoke", func(s *scene) {
			body := `{"revoked":["` + s.victim.Credential.ID().String() + `"]}`
			s.notify("", sign(s.id, stateHeader(s.id, pla.KindRevocation, "*", time.Hour), []byte(body)))
		}},
		"listing with junk for evidence": {wire.Malformed, "evidence", func(s *scene) {
			s.notify("", sign(s.id, stateHeader(s.id, pla.KindListing, "*", time.Hour), []byte(`{"flood":{"until":"2000-01-02T00:00:00Z"}}`+"\n\xffjunk")))
		}},
		"link state with a cost of 0": {wire.Malformed, "link state", func(s *scene) {
			body := bytes.Replace(linkState(s.id, s.at.id()).Body, []byte(`"cost":1`), []byte(`"cost":0`), 1)
			s.notify("", sign(s.id, stateHeader(s.id, pla.KindLinkState, "*", time.Minute), body))
		}},
		"routes under another key": {wire.BadSignature, "signature", func(s *scene) {
			s.send(wire.KindRoutes, rawclient.SignLeaves(s.far.Identity.Key, s.routesHeader(), []byte{wire.OpSet}))
		}},
		"routes made for another relay": {wire.Replay, "not the next change", func(s *scene) {
			h := s.routesHeader()
			h.Ingress = s.far.id()
			s.send(wire.KindRoutes, rawclient.SignLeaves(s.id.Key, h, []byte{wire.OpSet}))
		}},
		"routes sent twice": {wire.Replay, "not the next change", func(s *scene) {
			packet := rawclient.SignLeaves(s.id.Key, s.routesHeader(), []byte{wire.OpSet})
			s.send(wire.KindRoutes, packet)
			s.send(wire.KindRoutes, packet)
		}},
		"filter that cannot be read": {wire.Malformed, "change of routes", func(s *scene) { s.route(wire.OpSet, "n >") }},
		"a client's frame":           {wire.Malformed, "frame", func(s *scene) { s.send(wire.KindPublish, []byte{0}) }},
		"frame that is too large":    {wire.TooLarge, "above the limit", func(s *scene) { s.send(wire.KindDeliver, make([]byte, wire.MaxBody+1)) }},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				s := newScene(w, "")
				c.attack(s)
				s.wantBlamed(c.reason, c.text)
				if d := s.far.why(s.id); d.Standing != "clean" {
					t.Errorf("a relay that saw no evidence has it as %+v", d)
				}
				s.wantContained()
			})
		})
	}
}

func TestWhatRestsOnOurClockOrTrustIsOnlyIgnored(t *testing.T) {
	tb.Long(t)
	t.Parallel()
	events := tb.Count(0, 3)
	for name, c := range map[string]struct {
		reason wire.Reason
		text   string
		attack func(s *scene)
	}{
		"old packet": {wire.Stale, "clock", func(s *scene) {
			packet := rawclient.Sign(s.victim.Key, s.host(s.victim), events...)
			time.Sleep(pla.TransitTolerance + time.Second)
			s.deliver(s.victim, packet)
		}},
		"unknown root": {wire.Untrusted, "weir trust add", func(s *scene) {
			stranger := tb.NewOrganisation(s.w.t).Issue("stranger", tb.Publish("quake"))
			s.deliver(stranger, rawclient.Sign(stranger.Key, s.host(stranger), events...))
		}},
		"its own events": {wire.NotGranted, "is a relay", func(s *scene) {
			s.host(s.victim)
			s.deliver(s.id, rawclient.Sign(s.id.Key, rawclient.Header(s.id, s.self(), "quake"), events...))
		}},
		"expired publisher": {wire.Expired, "a publisher", func(s *scene) {
			late := s.w.Issue("late", tb.Publish("quake"), tb.Lasting(-time.Hour))
			s.deliver(late, rawclient.Sign(late.Key, s.host(late), events...))
		}},
		"revoked publisher": {wire.Revoked, "is revoked here", func(s *scene) {
			spammer := s.w.Issue("spammer", tb.Publish("quake"))
			h := s.host(spammer)
			s.far.revoke(spammer)
			s.excused = []string{"revoked"} // its advertisement had been passed on
			settle()
			s.deliver(spammer, rawclient.Sign(spammer.Key, h, events...))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				s := newScene(w, "")
				c.attack(s)
				if tally := s.wantIgnored(c.reason, c.text); tally.Events != 3 {
					t.Errorf("got %+v", tally)
				}
				s.wantContained()
			})
		})
	}
}

func TestARelaysWordListsNobody(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		s := newScene(w, "")
		for i, id := range []identity.ID{s.victim.Credential.ID(), s.far.id(), s.at.id()} {
			h := stateHeader(s.id, pla.KindListing, "*", time.Hour)
			h.Stream[0] = byte(i)
			s.notify("", sign(s.id, h, []byte(`{"opinions":[{"key":"`+id.String()+`","reason":"spam"}]}`)))
		}
		s.deliver(s.victim, rawclient.Sign(s.victim.Key, s.host(s.victim), tb.Count(0, 3)...))
		s.wantSpared()
		s.wantContained(0, 1, 2)
	})
}
