package meshtest

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/proof"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func byInvite(invite string) tb.Option { return func(c *identity.Claims) { c.Invite = invite } }

func (w *world) reporter(options ...tb.Option) *identity.Identity {
	return w.Issue("reader", append(options, tb.Subscribe("chat"))...)
}

// complaintOf is about an event that a publisher has just signed for a relay.
func complaintOf(publisher *identity.Identity, ingress identity.ID, e event.Event) admin.SpamComplaint {
	packet := rawclient.Sign(publisher.Key, rawclient.Header(publisher, ingress, "chat"), e)
	return admin.SpamComplaint{Proof: proof.Join(publisher.Credential, packet)}
}

func (n *node) complain(by *identity.Identity, complaint admin.SpamComplaint) error {
	_, err := tb.CallAs(n.Bed, by, admin.SpamReport, complaint)
	return err
}

func (n *node) wantReports(publisher *identity.Identity, want int) {
	n.w.t.Helper()
	got := 0
	for _, c := range ask(n, admin.SpamList, admin.None{}) {
		if c.Publisher == publisher.Credential.ID() {
			got = c.Reports
		}
	}
	if got != want {
		n.w.t.Fatalf("%s has %d reports of %s, want %d", n.name, got, publisher.Credential.Name(), want)
	}
}

func TestOnlyThreeSponsorsHoldAStrangerAndItSeesNothing(t *testing.T) {
	for name, policies := range map[string][]string{"at one relay": {""}, "across links": {"", "", ""}, "where anyone is held": {`floodwatch.hold = "everyone"`}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				row := w.row(policies...)
				ingress, far := row[0], row[len(row)-1]
				stranger, named := w.party("stranger", tb.Publish("chat"), byInvite("theirs")), w.party("named", tb.Publish("chat"))
				senders := map[*identity.Identity]*tb.Raw{}
				sub := far.Watch("chat")
				sent := 0
				send := func(by *identity.Identity) (client.Message, error) {
					if senders[by] == nil {
						senders[by] = ingress.Raw(by, "chat")
						settle()
					}
					sent++
					if ack := senders[by].Publish(senders[by].Header("chat"), tb.Event(`{"n":%d}`, sent)); !ack.Plain() {
						t.Fatalf("%s was told %+v", by.Credential.Name(), ack)
					}
					return sub.Next(tb.Context(t))
				}
				reportNext := func(publisher, by *identity.Identity) {
					t.Helper()
					m, err := send(publisher)
					tb.Check(t, err)
					c := far.Dial(by)
					defer c.Close()
					tb.Check(t, c.Report(tb.Context(t), m))
				}

				for i := range 8 {
					reportNext(stranger, w.reporter(byInvite(fmt.Sprint("shared", i%2))))
					reportNext(named, w.reporter())
				}
				ingress.wantReports(stranger, 2)
				ingress.wantReports(named, 8)
				reportNext(stranger, w.reporter())
				ingress.wantReports(stranger, 3)

				if m, err := send(named); err != nil || m.Event.Get("n").Int() != int64(sent) {
					t.Fatalf("of the named publisher came %v, %v", m.Event, err)
				}
				_, err := send(stranger)
				if gap, ok := errors.AsType[*client.Gap](err); !ok || gap.Events != 1 || !strings.Contains(gap.Error(), "reported") {
					t.Fatalf("of the stranger came %v", err)
				}
				w.wantNobodyPunished()

				ask(ingress, admin.SpamRelease, admin.SpamQuery{Target: stranger.Credential.ID().String()})
				tb.ExpectCount(t, sub, sent, sent+1)
				ingress.wantReports(stranger, 0)
			})
		})
	}
}

func TestWhatARelayRefusesToCount(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "")
		ingress := row[0]
		publisher := w.party("stranger", tb.Publish("chat: n < 9"), tb.Subscribe("chat"), byInvite("theirs"))
		old := complaintOf(publisher, ingress.id(), tb.Event(`{"n":1}`))
		ingress.Reload(`floodwatch.hold_for = "1m"`)
		time.Sleep(2 * time.Minute)
		good := complaintOf(publisher, ingress.id(), tb.Event(`{"n":1}`))
		chain, packet, _ := proof.Split(good.Proof)
		outsider := tb.NewOrganisation(t).Issue("outsider", tb.Publish("chat"))
		for _, at := range row {
			for _, c := range []struct {
				by        *identity.Identity
				complaint admin.SpamComplaint
				reason    wire.Reason
				text      string
			}{
				{w.reporter(), admin.SpamComplaint{}, wire.BadSignature, "damaged"},
				{w.reporter(), admin.SpamComplaint{Proof: chain + "~AAAA"}, wire.Malformed, ""},
				{w.reporter(), admin.SpamComplaint{Proof: proof.Join(w.reporter().Credential, packet)}, wire.BadSignature, ""},
				{w.reporter(), complaintOf(outsider, ingress.id(), tb.Event(`{"n":1}`)), wire.Untrusted, "root"},
				{w.reporter(), complaintOf(publisher, ingress.id(), tb.Event(`{"n":9}`)), wire.NotGranted, "outside its grant"},
				{w.reporter(), old, wire.Stale, "older than the 1m"},
				{w.Issue("other", tb.Subscribe("quake")), good, wire.NotGranted, "may not subscribe"},
				{w.Issue("narrow", tb.Subscribe("chat: n > 1")), good, wire.NotGranted, "may not subscribe"},
				{publisher, good, wire.Invalid, "itself"},
			} {
				w.wantRefused(at.complain(c.by, c.complaint), c.reason, c.text)
			}
		}
		banned := w.reporter()
		ask(ingress, admin.Ban, admin.ListRequest{Target: banned.Credential.ID().String()})
		if err := row[1].complain(banned, good); err == nil {
			t.Error("a banned reporter was counted")
		}
		ingress.wantReports(publisher, 0)
		if d := ingress.why(publisher); len(d.Refusals) != 1 || d.Refusals[0].Count != 1 {
			t.Errorf("the publisher has the refusals %+v, want only that of its own report", d.Refusals)
		}
	})
}

func TestTheLargestEventCanBeReportedOverALinkWithPartOfItsType(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		ingress := w.relay("a", "")
		w.relay("b", "", "a")
		far := w.start(w.relayID("c", "chat: n > 0"), "", "b")
		settle()
		publisher := w.party("stranger", tb.Publish("chat"))
		large := tb.Event(`{"n":1,"text":%q}`, strings.Repeat("x", event.MaxSize-100))
		for _, at := range []*node{ingress, far} {
			tb.Check(t, at.complain(w.reporter(), complaintOf(publisher, ingress.id(), large)))
		}
		ingress.wantReports(publisher, 2)
		far.wantReports(publisher, 0)
	})
}

func TestAReporterIsToldWhenTheIngressDoesNotConfirm(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row("", "", "")
		ingress, far := row[0], row[2]
		publisher, reader := w.party("stranger", tb.Publish("chat")), w.reporter(tb.Wide)
		c := far.Dial(reader)
		sub, err := c.Subscribe(tb.Context(t), "chat", "n > 0")
		tb.Check(t, err)
		tb.Check(t, ingress.Dial(publisher).Publish(tb.Context(t), "chat", tb.Event(`{"n":1}`)))
		m, err := sub.Next(tb.Context(t))
		tb.Check(t, err)
		complaint := complaintOf(publisher, ingress.id(), m.Event)

		ingress.cableTo(row[1]).drop(func(f frame) bool { return f.kind == wire.KindDatagram })
		began := time.Now()
		for range 5 {
			w.wantRefused(far.complain(reader, complaint), wire.Unavailable, "did not confirm")
		}
		if took := time.Since(began); took > 21*time.Second {
			t.Errorf("five waits of 4 seconds took %v, so the reporter was charged for them", took)
		}

		around := w.relay("d", "", "a", "c")
		settle()
		tb.Check(t, far.complain(reader, complaint))
		far.cableTo(around).drop(func(f frame) bool { return f.kind == wire.KindDatagram })
		ingress.cableTo(row[1]).mend()
		tb.Check(t, far.complain(w.reporter(), complaint))
		ingress.wantReports(publisher, 2)

		ingress.stop()
		settle()
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		if err := c.Report(ctx, m); !errors.Is(err, client.ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "cannot be reached") {
			t.Errorf("with the ingress stopped, Report gave %v", err)
		}
		ingress.restart()
		tb.Check(t, c.Report(tb.Context(t), m))
		ingress.wantReports(publisher, 1)
	})
}

// passOn sends a call as a report, and returns the refusal in its receipt.
func (r *rogue) passOn(chain *identity.Credential, call []byte) *wire.Refusal {
	self, to := r.self(), r.at.id()
	h := rawclient.Header(r.id, to, "chat")
	h.Kind = pla.KindReport
	body := append(append([]byte{2}, self[:]...), to[:]...)
	before := len(r.got(wire.KindDatagram))
	r.post(sign(r.id, h, append(append(body, prefixed([]byte(chain.String()))...), call...)))
	settle()
	answers := r.got(wire.KindDatagram)[before:]
	if len(answers) != 1 {
		r.w.t.Fatalf("%d receipts came", len(answers))
	}
	var receipt struct {
		Refusal *wire.Refusal `json:"refusal"`
	}
	text := string(answers[0].body)
	if at := strings.Index(text, `{"refusal"`); at >= 0 {
		tb.Check(r.w.t, json.Unmarshal([]byte(text[at:]), &receipt))
	}
	return receipt.Refusal
}

func TestARelayCannotVoteForOthersAndAnOrganisationHasOneVote(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		hub, partner := w.hub(), tb.NewOrganisation(t)
		ask(hub, admin.TrustAdd, admin.Trusted{Name: "partner", Key: partner.Issuer().Roots.Keys()[0], Types: []string{"chat"}})
		r, publisher := hub.intrude(), w.Issue("stranger", tb.Publish("chat"), byInvite("theirs"))
		complaint := complaintOf(publisher, hub.id(), tb.Event(`{"n":1}`))
		callOf := func(by *identity.Identity, at identity.ID, method string, complaint admin.SpamComplaint) []byte {
			h := rawclient.Header(by, at, event.AnyType)
			h.Kind = pla.KindCall
			return rawclient.SignLeaves(by.Key, h, fmt.Appendf(nil, `{"method":%q,"request":{"proof":%q}}`, method, complaint.Proof))
		}
		ours, unknown := w.reporter(), tb.NewOrganisation(t).Issue("unknown", tb.Subscribe("chat"))
		stale := callOf(ours, r.self(), "spam.report", complaint)
		time.Sleep(2 * pla.TransitTolerance)
		for name, call := range map[string][]byte{
			"signed by another":        callOf(&identity.Identity{Key: r.id.Key, Credential: ours.Credential}, r.self(), "spam.report", complaint),
			"made at another relay":    callOf(ours, hub.id(), "spam.report", complaint),
			"of another method":        callOf(ours, r.self(), "renew", complaint),
			"of another relay's event": callOf(ours, r.self(), "spam.report", complaintOf(publisher, r.self(), tb.Event(`{"n":1}`))),
			"from long ago":            stale,
			"that is empty":            nil,
		} {
			if r.passOn(ours.Credential, call) == nil {
				t.Errorf("a call %s was counted", name)
			}
		}
		if refusal := r.passOn(unknown.Credential, callOf(unknown, r.self(), "spam.report", complaint)); refusal == nil || !strings.Contains(refusal.Message, "root") {
			t.Errorf("a report under an unknown root got %v", refusal)
		}
		hub.wantReports(publisher, 0)

		for i := range 4 {
			theirs := partner.Issue("theirs", tb.Subscribe("chat"), byInvite(fmt.Sprint("own", i)))
			if refusal := r.passOn(theirs.Credential, callOf(theirs, r.self(), "spam.report", complaint)); refusal != nil {
				t.Fatal(refusal)
			}
		}
		hub.wantReports(publisher, 1)
	})
}

func TestANewKeyIsNoNewVoteAndNoEscape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		hub := w.hub()
		rotated := func(old *identity.Identity) *identity.Identity {
			key := tb.NewKey(t)
			issued, err := tb.CallAs(hub.Bed, old, admin.Rotate, admin.Rotation{
				Key: key.Public().(ed25519.PublicKey), Proof: ed25519.Sign(key, admin.RotationMessage(old.Credential.ID())), Overlap: 600,
			})
			tb.Check(t, err)
			cred, err := old.Roots.Verify(issued[0].Credential)
			tb.Check(t, err)
			settle()
			return &identity.Identity{Key: key, Credential: cred, Roots: old.Roots}
		}
		renewing := tb.Renewing(24*time.Hour, 240*time.Hour)
		publisher, reader := w.Issue("stranger", tb.Publish("chat"), byInvite("theirs"), renewing), w.reporter(renewing)
		complaint := complaintOf(publisher, hub.id(), tb.Event(`{"n":1}`))
		tb.Check(t, hub.complain(reader, complaint))
		tb.Check(t, hub.complain(rotated(reader), complaint))
		hub.wantReports(publisher, 1)

		next := rotated(publisher)
		hub.wantReports(next, 1)
		tb.Check(t, hub.complain(w.reporter(), complaint))
		hub.restart()
		hub.wantReports(next, 2)
	})
}

func TestASponsorsReportsAreRationedApartFromOthers(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		at := w.relay("a", "")
		publisher := w.party("stranger", tb.Publish("chat"))
		large := complaintOf(publisher, at.id(), tb.Event(`{"text":%q}`, strings.Repeat("x", event.MaxSize-100)))
		var err error
		for i := 0; i < 20 && err == nil; i++ {
			err = at.complain(w.reporter(byInvite("shared")), large)
		}
		w.wantRefused(err, wire.Rate, "of one sponsor")
		tb.Check(t, at.complain(w.reporter(), large))
	})
}
