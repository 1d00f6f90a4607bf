package meshtest

import (
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func TestALinkThatOneEndNamesAttractsNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "", "", "", "")
		reader, p, r := row[4].subscribe("quake", ""), row[0].publisher(), row[0].intrude()
		p.pace(0, 5, time.Second)
		r.notify("", linkState(r.id, row[0].id(), row[2].id(), row[3].id(), row[4].id()))
		p.pace(5, 15, time.Second)
		if gaps, behind := reader.want(span(0, 15)...), row[0].peer("rogue").Relays; gaps > 0 || behind != 1 || len(r.overheard()) > 0 {
			t.Errorf("there were %d gaps, and it has %d relays behind it and %d packets", gaps, behind, len(r.overheard()))
		}
		r.wantSpared() // those links may just have ended
		w.wantNobodyPunished()
	})
}

func TestInventedRelaysAreBoundedAndKeepNoHonestOneOut(t *testing.T) {
	tb.Long(t)
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "")
		reader, p, r := row[0].subscribe("quake", ""), row[1].publisher(), row[1].intrude()
		org, ids := tb.NewOrganisation(t), []identity.ID{row[1].id()}
		for range 300 {
			puppet := org.Issue("puppet", tb.Role(identity.RoleRelay))
			ids = append(ids, puppet.Credential.ID())
			r.notify("", linkState(puppet, r.self()))
		}
		r.notify("", linkState(r.id, ids...))
		p.pace(0, 10, time.Second)
		reader.want(span(0, 10)...)
		r.wantIgnored(wire.TooLarge, "knows as many relays")
		if behind := row[1].peer("rogue").Relays; behind != 1+256 {
			t.Errorf("it has %d relays behind it", behind)
		}
		wantCarried(w.relay("c", "", "a"), row[1])
		w.wantNobodyPunished()
	})
}

func TestFlappingLinkStateIsPacedAndLosesNoEvent(t *testing.T) {
	tb.Long(t)
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "", "")
		reader, p, r := row[0].subscribe("quake", ""), row[2].publisher(), row[1].intrude()
		p.advertise("quake", "")
		settle()
		before := len(row[1].cableTo(row[0]).carried("b", wire.KindNotice))
		for i := range 500 {
			r.notify("", linkState(r.id, []identity.ID{row[1].id()}[:i%2]...))
			p.pace(i, i+1, 20*time.Millisecond)
		}
		r.wantSpared()
		// A burst of 20, then one a second; and an audit a second.
		if passed := len(row[1].cableTo(row[0]).carried("b", wire.KindNotice)) - before; passed > 20+2*14 {
			t.Errorf("%d notices were passed on", passed)
		}
		// Advertisements cover each other, so a relay cannot tell whether one that left was an ingress.
		if gaps := reader.want(span(0, 500)...); gaps > 14 {
			t.Errorf("%d gaps, which is more than one a second", gaps)
		}
		w.wantNobodyPunished()
	})
}

func TestOnlyASideThatEventsComeFromCanReportAGap(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		s := newScene(w, "")
		s.far.publisher().advertise("quake", "")
		settle()
		gaps := func() int {
			s.send(wire.KindGap, wire.AppendMessage(nil, wire.KindGap, &wire.Gap{Subject: subjectOf("quake"), Cause: *wire.Defer(wire.SlowConsumer, 0, "lost")})[wire.HeaderSize:])
			settle()
			return s.readers[0].want() + s.readers[1].want()
		}
		if n := gaps(); n != 0 {
			t.Errorf("with nothing advertised it caused %d gaps", n)
		}
		s.host(s.victim)
		if n := gaps(); n != 2 {
			t.Errorf("as an ingress it caused %d gaps, want one for each subscriber", n)
		}
	})
}

// audit claims that it has sent these packets of a publisher's.
func (r *rogue) audit(publisher *identity.Identity, packets ...[]byte) {
	type sample struct {
		Credential int    `json:"credential"`
		Packet     []byte `json:"packet"`
	}
	body := struct {
		Credentials []string `json:"credentials"`
		Samples     []sample `json:"samples"`
	}{Credentials: []string{publisher.Credential.String()}}
	for _, packet := range packets {
		body.Samples = append(body.Samples, sample{0, packet})
	}
	text, err := json.Marshal(body)
	tb.Check(r.w.t, err)
	h := stateHeader(r.id, pla.KindAudit, "quake", 10*time.Second)
	h.Stream = r.root()
	r.notify("", sign(r.id, h, text))
}

func TestFalseAuditsMoveRoutesSlowlyAndPunishNobody(t *testing.T) {
	tb.Long(t)
	t.Parallel()
	for name, c := range map[string]struct {
		alarms bool
		sample func(s *scene, n int) []byte
	}{
		"events that it kept back": {true, func(s *scene, n int) []byte {
			return rawclient.Sign(s.victim.Key, rawclient.Header(s.victim, s.self(), "quake"), tb.Count(n, n+1)...)
		}},
		"forged events": {false, func(s *scene, n int) []byte {
			e := tb.Count(2*n, 2*n+1)[0]
			return altered(rawclient.Sign(s.victim.Key, rawclient.Header(s.victim, s.self(), "quake"), e), e.Bytes())
		}},
		"events of another ingress": {false, func(s *scene, n int) []byte {
			return rawclient.Sign(s.victim.Key, rawclient.Header(s.victim, s.at.id(), "quake"), tb.Count(n, n+1)...)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				const seconds = 20
				s := newScene(w, "")
				s.host(s.victim)
				p := s.at.publisher()
				for i := range 10 * seconds {
					s.audit(s.victim, c.sample(s, 1), c.sample(s, 2))
					p.pace(i, i+1, 100*time.Millisecond)
				}
				s.wantSpared()
				for _, r := range s.readers {
					r.want(span(0, 10*seconds)...)
				}
				if alarms := s.far.peer(s.at.name).Alarms; alarms > 0 != c.alarms || alarms > 1+seconds/4 {
					t.Errorf("there were %d alarms", alarms)
				}
				s.far.wantPeer(s.at.name, admin.PeerUp, "")
				w.wantNobodyPunished()
			})
		})
	}
}

func TestARelayThatAnswersNoSyncOnlyDelaysAFirstEvent(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "", "")
		reader, r := row[2].subscribe("quake", ""), row[1].intrude()
		r.mu.Lock()
		r.silent = true
		r.mu.Unlock()
		began, p := time.Now(), row[0].publisher()
		if p.post("quake", tb.Count(0, 3)...); time.Since(began) > 100*time.Millisecond {
			t.Errorf("the publisher waited %v", time.Since(began))
		}
		time.Sleep(4 * time.Second)
		reader.want(0, 1, 2)
		p.pace(3, 4, 10*latency)
		reader.want(3)
		if len(r.got(wire.KindSync)) == 0 {
			t.Error("it was sent no sync")
		}
		r.wantSpared()
		w.wantNobodyPunished()
	})
}
