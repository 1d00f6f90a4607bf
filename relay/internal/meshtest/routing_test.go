package meshtest

import (
	"strings"
	"testing"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

func TestASubscriptionReadsTheTypesBelowIt(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		row := w.row("", "", "")
		all, alerts := row[2].subscribe("*", "n < 100"), row[2].subscribe("alert", "")
		fires, floods := row[2].subscribe("alert.fire", ""), row[2].subscribe("alert.flood.flash", "")
		parent, child := row[0].publisher(tb.Publish("alert"), tb.Publish("alerts")), row[0].publisher(tb.Publish("alert.fire.wild"))
		parent.advertise("alert", "")
		for n, eventType := range []string{"alert", "alert.fire", "alert.flood", "alert.flood.flash", "alerts"} {
			parent.post(eventType, tb.Count(n, n+1)...)
			time.Sleep(time.Second)
		}
		child.post("alert.fire.wild", tb.Count(5, 6)...)
		settle()
		all.want(span(0, 6)...)
		alerts.want(0, 1, 2, 3, 5)
		fires.want(1, 5)
		floods.want(3)
		w.wantNobodyPunished()
	})
}

func TestEventsTravelOnlyWhereTheyAreWanted(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row(exact, exact, exact)
		idle := w.relay("idle", exact, "b")
		near, far := row[1].subscribe("quake", "n < 5"), row[2].subscribe("quake", "n BETWEEN 4 AND 6")
		settle()
		row[0].publisher().post("quake", tb.Count(0, 20)...)
		settle()
		near.want(span(0, 5)...)
		far.want(4, 5, 6)
		if got := [3]int64{row[0].peer("b").Sent, row[1].peer("c").Sent, row[1].peer("idle").Sent}; got != [3]int64{7, 3, 0} {
			t.Errorf("the links carried %v", got)
		}
		if routes := append(idle.routes("b"), row[2].routes("b")...); len(routes) > 0 {
			t.Errorf("%q went where nothing is advertised", routes)
		}
	})
}

func TestARelayCarriesOnlyWhatItIsGranted(t *testing.T) {
	tb.Long(t)
	t.Parallel()
	for grant, want := range map[string][]int{
		"alert":             {0, 1, 2, 3, 4, 5},
		"alert.fire":        {2, 3, 4, 5},
		"alert.fire.wild":   {4, 5},
		"alert.fire: n < 5": {2, 3, 4},
		"*: n IN (1, 7)":    {1, 7},
		"quake":             {6, 7},
	} {
		for name, detour := range map[string]bool{"": false, ", with a way round": true} {
			t.Run(grant+name, func(t *testing.T) {
				simulate(t, func(_ *testing.T, w *world) {
					a, c := w.relay("a", ""), w.relay("c", "")
					narrow := w.start(w.relayID("narrow", grant), "", "a", "c")
					if detour {
						w.relay("x", "", "a")
						w.relay("y", "", "x", "c")
					}
					here, beyond, p := narrow.subscribe("*", ""), c.subscribe("*", ""), a.publisher(tb.Publish("alert"), tb.Publish("quake"))
					settle()
					for i, eventType := range []string{"alert", "alert.fire", "alert.fire.wild", "quake"} {
						p.post(eventType, tb.Count(2*i, 2*i+2)...)
						settle()
					}
					if here.want(want...); detour {
						beyond.want(span(0, 8)...)
					} else {
						beyond.want(want...)
					}
					w.wantNobodyPunished()
				})
			})
		}
	}
}

func TestAStricterRelayDropsWithoutBlameAndSaysSoUpstream(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "[[type]]\nname = \"quake\"\n[type.attributes]\nn = { type = \"int\", min = 0, max = 4 }", "")
		readers := []*reader{row[0].subscribe("quake", ""), row[1].subscribe("quake", ""), row[2].subscribe("quake", "")}
		row[0].publisher().post("quake", tb.Count(0, 12)...)
		settle()
		readers[0].want(span(0, 12)...)
		readers[1].want(span(0, 5)...)
		readers[2].want(span(0, 5)...)
		row[0].wantPeer("b", "up", "")
		tally := wantTally(t, row[0].peer("b").TheyRefused, "schema", `an event of "publisher" does not fit`)
		if tally.Events != 7 || tally.Type != "quake" || !strings.Contains(row[0].Log(), "a neighbour refuses what this relay sent") {
			t.Errorf("got %+v, and the log:\n%s", tally, row[0].Log())
		}
		w.wantNobodyPunished("schema")
	})
}

func TestALinkOverItsBudgetLosesEventsWithAGapNotice(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "[mesh.budget]\nevents = 10", "")
		reader, p := row[2].subscribe("quake", ""), row[0].publisher()
		p.pace(0, 1, time.Second)
		p.pace(1, 100, 10*time.Millisecond)
		settle()
		reader.wantGaps(`the relay "b"`, "rate")
		got, gaps := reader.take()
		if tally := wantTally(t, row[0].peer("b").TheyRefused, "rate", "raise mesh.budget"); len(got) > 22 || int(tally.Events)+len(got) != 100 || gaps == 0 {
			t.Errorf("%d events and %d gaps came, and %d were refused", len(got), gaps, tally.Events)
		}
		w.wantNobodyPunished("rate")
	})
}

func TestAStreamOutlastsItsAdvertisementsAndTheLinkState(t *testing.T) {
	tb.Long(t)
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "", "")
		reader := row[2].subscribe("quake", "")
		row[0].publisher().pace(0, 150, 30*time.Second)
		if gaps := reader.want(span(0, 150)...); gaps > 0 {
			t.Errorf("%d gaps", gaps)
		}
		w.wantNobodyPunished()
	})
}
