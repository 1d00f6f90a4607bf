package meshtest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

// wantGaps fails unless gaps have come for just these reasons, and each has the text.
func (r *reader) wantGaps(text string, want ...wire.Reason) {
	r.w.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	var got []wire.Reason
	for _, gap := range r.causes {
		cause, _ := errors.AsType[*client.Refusal](gap)
		got = append(got, wire.Reason(cause.Reason))
		if !strings.Contains(cause.Message, text) || strings.Contains(cause.Message, "secret") {
			r.w.t.Errorf("got %v, want %q in it", gap, text)
		}
	}
	slices.Sort(got)
	if !slices.Equal(slices.Compact(got), want) {
		r.w.t.Errorf("got gaps for %q, want %q", got, want)
	}
	r.causes = nil
}

func (n *node) ban(p *writer) {
	ask(n, admin.Ban, admin.ListRequest{Target: targetOf(p.id).Target, Reason: "secret", PublicReason: "secret"})
}

func TestWhatAStricterRelayDropsIsAGapForItsTypeFromThereOn(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "[[type]]\nname = \"alert.fire\"\n[type.attributes]\nn = { type = \"int\", min = 0, max = 4 }", "", "")
		before, other := row[0].subscribe("alert", ""), row[3].subscribe("alert.flood", "")
		behind := []*reader{row[1].subscribe("alert.fire", ""), row[3].subscribe("*", "")}
		p, banned := row[0].publisher(tb.Publish("alert")), row[0].publisher(tb.Publish("alert"))
		row[1].ban(banned)
		for n := range 30 {
			p.post("alert.fire", tb.Event(`{"n": %d, "note": "secret"}`, n))
			time.Sleep(100 * time.Millisecond)
		}
		banned.post("alert.fire", tb.Count(0, 1)...)
		settle()
		for _, r := range behind {
			r.wantGaps(`the relay "b"`, wire.Listed, wire.Schema)
			if gaps := r.want(span(0, 5)...); gaps > 6 {
				t.Errorf("%d gaps in 3 seconds", gaps)
			}
		}
		before.wantGaps("")
		other.wantGaps("")

		// The second comes while the first holds back further gaps.
		p.post("alert.fire", tb.Count(8, 9)...)
		time.Sleep(300 * time.Millisecond)
		behind[0].wantGaps("", wire.Schema)
		p.post("alert.fire", tb.Count(9, 10)...)
		settle()
		behind[0].wantGaps("", wire.Schema)
	})
}

func TestEventsUnderARefusedAdvertisementAreAGap(t *testing.T) {
	for name, early := range map[string]bool{"banned before it advertises": true, "banned later": false} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, w *world) {
				row := w.row("", "", "", "")
				p, before := row[0].publisher(), row[1].subscribe("quake", "")
				if early {
					row[2].ban(p)
				}
				p.advertise("quake", "")
				settle()
				row[2].ban(p)
				time.Sleep(time.Minute)
				behind := []*reader{row[2].subscribe("quake", ""), row[3].subscribe("quake", "")}
				settle()
				behind[1].wantGaps("") // nothing has been published

				p.post("quake", tb.Count(0, 2)...)
				settle()
				for _, r := range behind {
					r.wantGaps(`the relay "c"`, wire.Listed)
				}
				before.wantGaps("")

				ask(row[2], admin.Unban, admin.ListRequest{Target: targetOf(p.id).Target})
				settle()
				p.post("quake", tb.Count(2, 4)...)
				settle()
				behind[1].wantGaps("")
				behind[1].want(2, 3)
			})
		})
	}
}

func TestAPublisherThatSendsOnceIntoARefusalIsAGap(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		row := w.row("", "", "")
		r, p := row[2].subscribe("quake", ""), row[0].publisher()
		row[1].ban(p)
		p.post("quake", tb.Count(0, 1)...)
		p.Close()
		settle()
		r.wantGaps(`the relay "b"`, wire.Listed)
	})
}

func TestAPartitionIsAGapAlsoForPublishersThatStartDuringIt(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		row := w.row("", "", "")
		early := row[2].subscribe("quake", "")
		row[0].cableTo(row[1]).cut()
		settle()
		early.wantGaps(`the relay "a"`, wire.Unavailable)
		late, p := row[2].subscribe("quake", ""), row[0].publisher()
		p.post("quake", tb.Count(0, 1)...)
		p.Close()
		time.Sleep(time.Minute)
		row[0].cableTo(row[1]).mend()
		time.Sleep(5 * time.Second)
		late.wantGaps(`the relay "a"`, wire.Unavailable)
	})
}

func TestSubscriptionsThatComeAfterTheIngressHasGivenUpAreAGap(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "")
		near, r := row[1].subscribe("quake", ""), row[1].intrude()
		r.mu.Lock()
		r.silent = true
		r.mu.Unlock()
		row[0].publisher().post("quake", tb.Count(0, 1)...)
		time.Sleep(5 * time.Second)
		r.route(wire.OpSet, "n = 0")
		settle()
		near.wantGaps("")
		if gaps := r.got(wire.KindGap); len(gaps) != 1 {
			t.Errorf("the slow relay got %d gaps", len(gaps))
		}
	})
}

func TestANeighboursGapsAreBoundedAndCarryNoneOfItsText(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "")
		all, last, r := row[1].subscribe("*", ""), row[1].subscribe("quake.t999", ""), row[0].intrude()
		for i := range 1000 {
			gap := wire.Gap{Type: fmt.Sprint("quake.t", i), Cause: *wire.Refuse("secret", "secret")}
			r.send(wire.KindGap, wire.AppendMessage(nil, wire.KindGap, &gap)[wire.HeaderSize:])
		}
		settle()
		last.wantGaps("", wire.Unavailable)
		if passed := len(row[0].cableTo(row[1]).carried("a", wire.KindGap)); passed > 100 || all.want() == 0 {
			t.Errorf("%d gaps were passed on", passed)
		}
	})
}

func TestAnUntrustedOrRevokedPublisherAtAnotherRelayIsAGap(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "")
		far, r := row[1].subscribe("quake", ""), row[0].intrude()
		revoked := w.Issue("secret", tb.Publish("quake"))
		row[0].revoke(revoked)
		for reason, publisher := range map[wire.Reason]*identity.Identity{
			wire.Revoked: revoked, wire.Untrusted: tb.NewOrganisation(t).Issue("secret", tb.Publish("quake")),
		} {
			h := r.host(publisher)
			far.wantGaps("")
			r.deliver(publisher, rawclient.Sign(publisher.Key, h, tb.Count(0, 1)...))
			settle()
			far.wantGaps(`the relay "a"`, reason)
		}
		r.wantSpared()
	})
}
