package meshtest

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
)

func TestTwoRelaysThatDialEachOtherDeliverOncePerSubscription(t *testing.T) {
	t.Parallel()
	for _, apart := range []time.Duration{0, latency, 3 * latency, time.Second, 10 * time.Second} {
		t.Run(apart.String(), func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				a := w.relay("a", "", "b")
				time.Sleep(apart)
				b, soon := w.relay("b", "", "a"), time.Now().Add(20*latency) // before any second try
				c := b.Dial(w.party("reader", tb.Subscribe("quake")))
				low, high := w.read(c, "quake", "n < 6"), w.read(c, "quake", "n BETWEEN 3 AND 9")
				settle()
				a.publisher().post("quake", tb.Count(0, 12)...)
				time.Sleep(time.Minute)
				// Whoever loses a race calls once more, and finds the link.
				if gaps := low.want(span(0, 6)...) + high.want(span(3, 10)...); gaps > 0 || a.cableTo(b).connections() > 3 {
					t.Errorf("there were %d gaps and %d calls", gaps, a.cableTo(b).connections())
				}
				for _, n := range []*node{a, b} {
					if peers := ask(n, admin.Peers, admin.None{}); len(peers) != 1 || peers[0].State != admin.PeerUp || peers[0].Since.After(soon) || peers[0].Sent+peers[0].Received > 12 {
						t.Errorf("%s has %+v", n.name, peers)
					}
				}
				w.wantNobodyPunished()
			})
		})
	}
}

func TestARelayThatDialsAgainReplacesItsDeadLinkAtOnce(t *testing.T) {
	t.Parallel()
	for name, peersOfA := range map[string][]string{"it dialled before": nil, "it was dialled before": {"b"}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, w *world) {
				var peersOfB []string
				if peersOfA == nil {
					peersOfB = []string{"a"}
				}
				a, b := w.relay("a", "", peersOfA...), w.relay("b", "", peersOfB...)
				reader := a.subscribe("quake", "")
				time.Sleep(time.Second)
				c := a.cableTo(b)
				calls := c.connections()
				c.drop(func(f frame) bool { return f.call <= calls })
				b.stop()
				a.wantPeer("b", admin.PeerUp, "") // it has noticed nothing

				b = w.start(b.Identity, "", "a")
				time.Sleep(200 * time.Millisecond)
				b.publisher().pace(0, 1, time.Second)
				reader.want(0)
				time.Sleep(time.Minute)
				wantCarried(a, b)
				w.wantNobodyPunished()
			})
		})
	}
}

func TestKeepalivesAndARevocationCrossASaturatedLink(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		row := w.row(`mesh.queue = "2MiB"`, "")
		c, reader, p := row[0].cableTo(row[1]), row[1].subscribe("quake", ""), row[0].publisher(tb.Publish("quake"), tb.Wide)
		spammer := w.Issue("spammer", tb.Subscribe("quake"))
		live, err := row[1].Dial(spammer).Subscribe(t.Context(), "quake", "n = -1")
		tb.Check(t, err)
		c.limit(100 << 10) // a full queue takes longer than the keepalive time
		flood := func(first, end int) {
			for n := first; n < end; n++ {
				p.post("quake", tb.Event(`{"n":%d,"pad":%q}`, n, strings.Repeat("x", 3200)))
				time.Sleep(10 * time.Millisecond)
			}
		}
		flood(0, 1000)
		began := time.Now()
		row[0].revoke(spammer)
		if _, err := live.Next(tb.Context(t)); !errors.Is(err, client.ErrRevoked) || time.Since(began) > 2*time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		// These take over 6 seconds to cross, so the revocation has overtaken them.
		if queued := row[0].peer("b").Sent - row[1].peer("a").Received; queued < 200 {
			t.Errorf("only %d events are queued", queued)
		}
		flood(1000, 1200)
		time.Sleep(time.Minute)
		got, gaps := reader.take()
		if b := row[0].peer("b"); b.Dropped == 0 || int(b.Sent) != len(got) || b.Sent+b.Dropped != 1200 || gaps == 0 || c.connections() != 1 {
			t.Errorf("%d events and %d gaps came over %d connections: %+v", len(got), gaps, c.connections(), b)
		}
		w.wantNobodyPunished()
	})
}

func TestALinkEndsOnARevocationOrABan(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"revoked", "listed"} {
		for name, by := range map[string]int{"by the dialled": 0, "by the dialler": 1} {
			t.Run(order+" "+name, func(t *testing.T) {
				simulate(t, func(t *testing.T, w *world) {
					row := w.row("", "")
					judge, judged := row[by], row[1-by]
					reader, p := judge.subscribe("quake", ""), judged.publisher()
					p.pace(0, 1, time.Second)
					ban := admin.ListRequest{Target: judged.id().String(), PublicReason: "it misbehaves"}
					if order == "revoked" {
						ask(judge, admin.Revoke, targetOf(judged.Identity))
					} else {
						ask(judge, admin.Ban, ban)
					}
					time.Sleep(100 * time.Millisecond)
					for range 2 { // at once, and after it has tried again
						judge.wantPeer(judged.name, admin.PeerRefused, order)
						if got := judge.peer(judged.name); got.Received != 1 {
							t.Errorf("got %+v", got)
						}
						p.pace(1, 2, 5*time.Second)
					}
					if reader.want(0); order == "listed" {
						judged.wantPeer(judge.name, admin.PeerRefused, "it misbehaves")
						ask(judge, admin.Unban, ban)
						wantCarried(judged, judge)
					}
				})
			})
		}
	}
}

func TestPeersSaysWhyThereIsNoLink(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		org := tb.NewOrganisation(t)
		other := &world{Organisation: org, t: t}
		w.start(other.relayID("stranger"), "")
		w.start(w.relayID("flights", "flight"), "")
		a := w.start(w.relayID("a", "quake"), "", "a", "stranger", "flights", "nobody")
		time.Sleep(10 * time.Second)
		a.wantPeer("a", admin.PeerRefused, "this relay itself")
		a.wantPeer("stranger", admin.PeerRefused, "weir trust add")
		a.wantPeer("flights", admin.PeerRefused, "no type in common")
		a.wantPeer("nobody", admin.PeerDown, "check that it runs there")
		if warnings := strings.Count(a.Log(), "cannot link"); warnings != 4 {
			t.Errorf("want one warning for each:\n%s", a.Log())
		}
		_, err := a.link(w.Issue("sensor", tb.Publish("quake")))
		if r, _ := errors.AsType[*wire.Refusal](err); r == nil || r.Reason != wire.NotGranted {
			t.Errorf("a client that asked for a link got %v", err)
		}
	})
}

func TestANeighbourWithCostlyGrantsHasNoLink(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		// The costly grant is on a subtype, so the broadest type that the two share does not show it.
		grants := func(patterns int) []string {
			var terms []string
			for i := range patterns {
				terms = append(terms, fmt.Sprintf("place LIKE '%%a%d%%b%%'", i))
			}
			return []string{"quake: mag > 1", "quake.deep: " + strings.Join(terms, " OR ")}
		}
		w.start(w.relayID("dialled", grants(100)...), "")
		a := w.relay("a", "", "dialled")
		caller := w.start(w.relayID("caller", grants(100)...), "", "a")
		w.start(w.relayID("modest", grants(40)...), "", "a")
		renewing, err := a.link(w.relayID("renewing", grants(1)...))
		tb.Check(t, err)
		renewed, err := w.Issuer().Issue(renewing.id.Credential.Key(), w.relayID("renewing", grants(100)...).Credential.Claims())
		tb.Check(t, err)
		hello := wire.AppendMessage(nil, wire.KindHello, &wire.Hello{Credential: renewed.String()})
		renewing.send(wire.KindHello, hello[wire.HeaderSize:])
		settle()
		a.wantPeer("renewing", admin.PeerRefused, "simpler filters")
		a.wantPeer("modest", admin.PeerUp, "")
		a.wantPeer("dialled", admin.PeerRefused, "simpler filters")
		caller.wantPeer("a", admin.PeerRefused, "simpler filters")
	})
}

func TestARelayTakesOnlySoManyLinks(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		row := w.row("mesh.links = 1", "")
		late := w.relay("late", "", "a")
		settle()
		late.wantPeer("a", admin.PeerDown, "raise mesh.links")
		row[0].Reload("")
		wantCarried(late, row[1])
	})
}

func TestAnEventThatWasAcknowledgedIsForwardedAtShutdown(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		row := w.row("", "", "")
		reader, p := row[2].subscribe("quake", ""), row[0].publisher()
		p.post("quake", tb.Count(0, 3)...)
		p.Close()
		row[0].stop()
		settle()
		reader.want(0, 1, 2)
	})
}

// It does not run beside the others, whose relays it would see.
func TestNoGoroutineOutlivesServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		row := w.row("", "", "")
		row = append(row, w.relay("d", "", "a", "c", "nobody"))
		row[1].intrude()
		wantCarried(row[0], row[2])
		row[2].cableTo(row[3]).mute()
		row[2].publisher().post("quake", tb.Count(0, 1)...) // it is held for a sync that is lost
		for _, n := range row {
			n.stop()
		}
		synctest.Wait()
		stacks := make([]byte, 1<<20)
		for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
			if strings.Contains(strings.ReplaceAll(stack, "relay/internal/meshtest", ""), "weir/relay") {
				t.Errorf("still running:\n%s", stack)
			}
		}
	})
}
