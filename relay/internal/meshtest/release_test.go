package meshtest

import (
	"crypto/ed25519"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

const holdEveryone = "[floodwatch]\nhold = 'everyone'\n"

// spam has a publisher send n adverts and leave.
func (p *writer) spam(n int, padding string) {
	for i := range n {
		p.post("quake", tb.Event(`{"n": %d, "mag": %d, "text": "cheap watches tonight at bargain.example", "more": %q}`, i, i*37%101, padding))
		time.Sleep(10 * time.Millisecond)
	}
	p.Close()
}

// wantHeld fails unless some of n events have been kept from a reader, and returns those.
func (r *reader) wantHeld(n int) []int {
	r.w.t.Helper()
	settle()
	got, gaps := r.take()
	held := slices.DeleteFunc(span(0, n), func(i int) bool { return slices.Contains(got, i) })
	if len(held) < n/2 || gaps == 0 {
		r.w.t.Fatalf("%d of %d events were held, with %d gaps", len(held), n, gaps)
	}
	return held
}

func (n *node) release(p *writer) {
	ask(n, admin.SpamRelease, admin.SpamQuery{Target: p.id.Credential.ID().String()})
	time.Sleep(time.Minute)
}

func TestAReleaseCrossesLinksLongAfterItsPublisherHasGone(t *testing.T) {
	for name, since := range map[string]func(hub *node, p *writer){
		"its credential has expired": func(*node, *writer) { time.Sleep(20 * time.Minute) },
		"its key has been replaced": func(hub *node, p *writer) {
			key := tb.NewKey(hub.w.t)
			proof := ed25519.Sign(key, admin.RotationMessage(p.id.Credential.ID()))
			_, err := tb.CallAs(hub.Bed, p.id, admin.Rotate, admin.Rotation{Key: key.Public().(ed25519.PublicKey), Proof: proof})
			tb.Check(hub.w.t, err)
			time.Sleep(time.Minute)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				hub := w.hub()
				w.relay("middle", "", "relay")
				ingress := w.relay("ingress", holdEveryone, "middle")
				reader := hub.subscribe("quake", "n >= 0")
				settle()
				p := ingress.publisher(tb.Publish("quake"), tb.Lasting(5*time.Minute))
				p.spam(20, "")
				held := reader.wantHeld(20)
				since(hub, p)
				ingress.release(p)
				if gaps := reader.want(held...); gaps > 0 {
					t.Errorf("%d gaps", gaps)
				}
				w.honest = slices.DeleteFunc(w.honest, func(id *identity.Identity) bool { return id == p.id })
				w.wantNobodyPunished("revoked") // the advertisement of the replaced key lingers
			})
		})
	}
}

func TestALargeReleaseOverASlowLinkIsWholeOrAGap(t *testing.T) {
	const events, small = 60, "[mesh]\nqueue = '1MiB'\n"
	for hop, whole := range []bool{true, false} {
		t.Run([]string{"the first", "the second"}[hop], func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				row := w.row(holdEveryone+small, small, "")
				reader, p := row[2].subscribe("quake", "n >= 0"), row[0].publisher()
				p.advertise("quake", "")
				settle()
				p.spam(events, strings.Repeat(" ", 50<<10))
				held := reader.wantHeld(events)
				row[hop].cableTo(row[hop+1]).limit(500 << 10)
				row[0].release(p)
				if got, gaps := reader.take(); slices.Equal(got, held) != whole || (gaps == 0) != whole {
					t.Errorf("%d of %d events came, with %d gaps", len(got), len(held), gaps)
				}
			})
		})
	}
}
