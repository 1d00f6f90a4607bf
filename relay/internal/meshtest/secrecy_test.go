package meshtest

import (
	"slices"
	"strings"
	"testing"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

const exact = `mesh.privacy = "exact"`

// told returns every filter that a relay has ever sent a neighbour.
func told(from, to *node) string {
	var texts []string
	for _, c := range changesIn(from.w, from.cableTo(to).carried(from.name, wire.KindRoutes)) {
		texts = append(texts, c.text)
	}
	return strings.Join(texts, "\n")
}

func TestALinkCarriesTheSameForOneHolderOfAFilterAndForMany(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		const text = "place = 'Ridgecrest' AND mag >= 4.37"
		row := w.row("", "")
		c, p := row[0].cableTo(row[1]), row[0].publisher()
		p.advertise("quake", "")
		row[1].subscribe("quake", text)
		time.Sleep(2 * time.Minute)
		traffic := func() (frames int) {
			for _, kind := range []wire.Kind{wire.KindRoutes, wire.KindNotice, wire.KindSync, wire.KindSynced, wire.KindReport} {
				frames += len(c.carried("b", kind))
			}
			return frames
		}
		alone, routes := traffic(), row[0].routes("b")

		var crowd []*reader
		for range 4 {
			client := row[1].Dial(w.party("crowd", tb.Subscribe("quake")))
			for range 50 {
				crowd = append(crowd, w.read(client, "quake", text))
			}
			time.Sleep(time.Second)
		}
		p.post("quake", tb.Event(`{"n":1,"place":"Ridgecrest","mag":7.1}`))
		settle()
		for _, r := range crowd {
			r.want(1)
			r.Close()
		}
		time.Sleep(2 * time.Minute)
		if traffic() != alone || !slices.Equal(row[0].routes("b"), routes) || row[0].peer("b").Sent != 1 {
			t.Errorf("200 more holders came and went, and the link showed it: %d more frames, and these filters:\n%s", traffic()-alone, told(row[1], row[0]))
		}
		if shown := told(row[1], row[0]); len(routes) == 0 || strings.Contains(shown, "Ridgecrest") || strings.Contains(shown, "4.37") {
			t.Errorf("the link showed %q", shown)
		}
	})
}

func TestASecretAttributeIsNotNamedEvenToATrustedNeighbour(t *testing.T) {
	t.Parallel()
	for _, eventType := range []string{"lab.result", "lab", "*"} {
		t.Run(eventType, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				row := w.row("", exact+"\n[[type]]\nname = \"lab.result\"\n[type.attributes]\npatient = { secret = true }")
				reader := row[1].subscribe(eventType, "patient = 'Ada' AND n < 2")
				row[0].publisher(tb.Publish("lab")).post("lab.result", tb.Event(`{"n":0,"patient":"Bob"}`), tb.Event(`{"n":1,"patient":"Ada"}`), tb.Event(`{"n":2,"patient":"Ada"}`))
				settle()
				reader.want(1)
				if shown, sent := told(row[1], row[0]), row[0].peer("b").Sent; shown != "n < 2" || sent != 2 {
					t.Errorf("the link showed %q, and carried %d events", shown, sent)
				}
			})
		})
	}
}

func TestAFilterFromATrustedNeighbourIsHiddenFromTheNext(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "[[mesh.link]]\npeer = \"c\"\nprivacy = \"exact\"", exact)
		reader := row[2].subscribe("quake", "place = 'Ridgecrest'")
		row[0].publisher().post("quake", tb.Event(`{"n":1,"place":"Ridgecrest"}`))
		settle()
		reader.want(1)
		if near, far := told(row[2], row[1]), told(row[1], row[0]); near != "place = 'Ridgecrest'" || strings.Contains(far, "Ridgecrest") {
			t.Errorf("the links showed %q and %q", near, far)
		}
	})
}

func TestAReloadChangesThePrivacyAndLosesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "")
		reader, p := row[1].subscribe("quake", "n <= 1234"), row[0].publisher()
		for i, c := range []struct{ policy, privacy string }{{"", "hidden"}, {exact, "exact"}, {`mesh.privacy = "opaque"`, "opaque"}, {exact, "exact"}, {"", "hidden"}} {
			row[1].Reload(c.policy)
			p.pace(20*i, 20*i+20, 50*time.Millisecond)
			routes := row[0].routes("b")
			if shown := slices.Contains(routes, "quake: n <= 1234"); shown != (c.privacy == "exact") || row[1].peer("a").Privacy != c.privacy {
				t.Errorf("under %s the link is %s, with %q", c.privacy, row[1].peer("a").Privacy, routes)
			}
		}
		if gaps := reader.want(span(0, 100)...); gaps > 0 || row[0].cableTo(row[1]).connections() != 1 {
			t.Errorf("%d gaps, and %d connections", gaps, row[0].cableTo(row[1]).connections())
		}
	})
}
