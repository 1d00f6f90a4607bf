package meshtest

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

const keyedQuakes = "[[type]]\nname = 'quake'\nkey = ['k']\n"

// values returns "n" by "k", and the gaps.
func (n *node) values(spam client.Spam) (_ map[int]int, gaps []*client.Gap) {
	t := n.w.t
	t.Helper()
	c := n.Dial(n.w.Issue("getter", tb.Subscribe("quake"), tb.Wide))
	defer c.Close()
	sub, err := c.ReadValues(tb.Context(t), "quake", "", spam)
	tb.Check(t, err)
	values := map[int]int{}
	for m, err := range sub.All(tb.Context(t)) {
		if gap, isGap := errors.AsType[*client.Gap](err); isGap {
			gaps = append(gaps, gap)
			continue
		}
		tb.Check(t, err)
		values[int(m.Event.Get("k").Int())] = int(m.Event.Get("n").Int())
	}
	return values, gaps
}

// wantValues also fails unless there is one gap for each text.
func (n *node) wantValues(want map[int]int, texts ...string) {
	n.w.t.Helper()
	got, gaps := n.values(client.SpamMark)
	matches := len(gaps) == len(texts)
	for i := 0; matches && i < len(gaps); i++ {
		matches = strings.Contains(gaps[i].Error(), texts[i])
	}
	if !maps.Equal(got, want) || !matches {
		n.w.t.Fatalf("%s has %d values %.200s and gaps %v, want %d %.200s and %q", n.name, len(got), fmt.Sprint(got), gaps, len(want), fmt.Sprint(want), texts)
	}
}

func value(k, n int) event.Event { return tb.Event(`{"k": %d, "n": %d}`, k, n) }

func (p *writer) set(k, n int) error { return p.Publish(tb.Context(p.w.t), "quake", value(k, n)) }

func (p *writer) unset(k int) error {
	return p.Delete(tb.Context(p.w.t), "quake", tb.Event(`{"k": %d}`, k))
}

func (n *node) loggedBytes() int64 {
	return ask(n, admin.Status, admin.None{})[0].Disk.Logs[0].Bytes
}

func TestValuesOutlastManyTimesTheirLogsSizeInChanges(t *testing.T) {
	tb.Long(t)
	simulateAlone(t, func(t *testing.T, w *world) {
		const policy = keyedQuakes + "[retention]\nmax_size = '4MiB'\n[floodwatch]\nmode = 'off'\n"
		a := w.storing("a", policy)
		b := w.storing("b", policy, "a")
		quiet, busy, want := a.publisher(tb.Publish("quake")), a.publisher(tb.Publish("quake")), map[int]int{}
		for k := range 600 {
			quiet.post("quake", value(k, -k))
			want[k] = -k
		}
		tb.Check(t, errors.Join(quiet.unset(7), quiet.set(9, 9)))
		delete(want, 7)
		want[9] = 9
		b.wantValues(want)
		for round := range 100 {
			var burst []event.Event
			for k := 500 + round; k < 700; k++ { // each burst leaves one value behind
				burst, want[k] = append(burst, tb.Event(`{"k": %d, "n": %d, "more": %q}`, k, round, strings.Repeat("x", 1000))), round
			}
			busy.post("quake", burst...)
		}
		a.wantValues(want)
		b.wantValues(want)
		a.restart()
		b.restart()
		a.wantValues(want)
		b.wantValues(want)

		// The values beneath have been copied too, and have kept their place in the order.
		tb.Check(t, busy.unset(550))
		want[550] = -550
		b.wantValues(want)
	})
}

func TestReplacedValuesLeaveTheStore(t *testing.T) {
	tb.Long(t)
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", keyedQuakes+"[floodwatch]\nmode = 'off'\n")
		p := a.publisher(tb.Publish("quake"))
		tb.Check(t, p.set(1, 1))
		sub, err := a.Dial(w.Issue("reader", tb.Subscribe("quake"), tb.Wide)).Follow(tb.Context(t), "quake", "k = 1", client.From{Current: true})
		tb.Check(t, err)
		for n := range 100 {
			p.post("quake", tb.Event(`{"k": 2, "n": %d, "more": %q}`, n, strings.Repeat("x", 100_000)))
		}
		time.Sleep(9 * time.Minute)
		before := a.loggedBytes()
		time.Sleep(2 * time.Minute)
		tb.Check(t, p.set(3, 3))
		time.Sleep(time.Minute)
		if after := a.loggedBytes(); before < 10e6 || after > before/3 {
			t.Errorf("the log went from %d bytes to %d", before, after)
		}
		// A copy is no news.
		tb.Check(t, p.set(1, 2))
		tb.Expect(t, sub, `{"k":1,"n":1}`, `{"k":1,"n":2}`)
		a.restart()
		a.wantValues(map[int]int{1: 2, 2: 99, 3: 3})
	})
}

func TestKeysHaveAQuota(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", keyedQuakes+"[current]\nidentity_keys = 3\nstranger_keys = 2\nstranger_sponsor_keys = 3\n")
		wantFull := func(err error, quota string) {
			t.Helper()
			if !errors.Is(err, client.ErrTooLarge) || !strings.Contains(err.Error(), "current."+quota) {
				t.Fatalf("got %v, want the quota %s", err, quota)
			}
		}
		p := a.publisher(tb.Publish("quake"))
		wantFull(p.PublishAll(tb.Context(t), "quake", value(1, 0), value(2, 0), value(3, 0), value(4, 0)), "identity_keys")
		tb.Check(t, errors.Join(p.set(11, 0), p.set(12, 0), p.set(13, 0), p.set(13, 1)))
		wantFull(p.set(14, 0), "identity_keys")
		wantFull(p.Publish(tb.Context(t), "quake", tb.Event(`{"k": 13, "more": %q}`, strings.Repeat("x", 600))), "identity_keys")
		for k := 13; k < 30; k++ {
			tb.Check(t, errors.Join(p.unset(k), p.set(k+1, 0)))
		}
		if err := p.Publish(tb.Context(t), "quake", tb.Event(`{"n": 1}`)); !errors.Is(err, client.ErrSchema) {
			t.Errorf("an event without a key: %v", err)
		}

		delegate := w.Below(w.Issue("delegate", tb.Role(identity.RoleIssuer), tb.Publish("quake")))
		stranger := func(name string) *writer {
			id := delegate.Issue(name, tb.Publish("quake"))
			return &writer{Client: a.Dial(id), id: id, w: w}
		}
		one, two := stranger("one"), stranger("two")
		tb.Check(t, errors.Join(one.set(1, 1), one.set(2, 1), two.set(3, 2)))
		wantFull(one.set(4, 1), "stranger_keys")
		wantFull(two.set(4, 2), "stranger_sponsor_keys")
		a.restart()
		wantFull(p.set(14, 0), "identity_keys")
		wantFull(two.set(4, 2), "stranger_sponsor_keys")
		a.wantValues(map[int]int{1: 1, 2: 1, 3: 2, 11: 0, 12: 0, 30: 0})
	})
}

func TestOtherRelaysValuesTakeNoRoomInTheLog(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		const policy = keyedQuakes + "[floodwatch]\nmode = 'off'\n"
		a := w.storing("a", policy)
		small := w.storing("small", policy+"[retention]\nmax_size = '4MiB'\n", "a")
		var many []event.Event
		want := map[int]int{-1: 1}
		for k := range 3000 { // the small log has room for 2,730
			many, want[k] = append(many, value(k, 0)), 0
		}
		a.publisher(tb.Publish("quake")).post("quake", many...)
		small.values(client.SpamMark)
		tb.Check(t, small.publisher(tb.Publish("quake")).set(-1, 1))
		small.wantValues(want)
	})
}

func TestAWholeQuotaAtEachRelayHidesNoValue(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		const policy = keyedQuakes + "[current]\nidentity_keys = 2\n"
		id, want := w.Issue("roamer", tb.Publish("quake")), map[int]int{}
		var last *node
		for i, name := range []string{"a", "b", "c"} {
			if last == nil {
				last = w.storing(name, policy)
			} else {
				last = w.storing(name, policy, last.name)
			}
			tb.Check(t, last.Dial(id).PublishAll(tb.Context(t), "quake", value(2*i, 0), value(2*i+1, 0)))
			want[2*i], want[2*i+1] = 0, 0
		}
		last.wantValues(want)
	})
}

func TestABanWhereAValueEnteredCountsAtEveryRelay(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", keyedQuakes)
		b := w.relay("b", "", "a")
		settle()
		honest, spammer := a.publisher(tb.Publish("quake")), a.publisher(tb.Publish("quake"))
		tb.Check(t, errors.Join(honest.set(1, 1), spammer.set(1, 2), spammer.set(2, 2)))
		b.wantValues(map[int]int{1: 2, 2: 2})
		ban := admin.ListRequest{Target: spammer.id.Credential.ID().String()}
		ask(a, admin.Ban, ban)
		b.wantValues(map[int]int{1: 1})
		ask(a, admin.Unban, ban)
		b.wantValues(map[int]int{1: 2, 2: 2})
	})
}

func TestADeletionCarriesNoSpamAndNoKeyOfAnother(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", keyedQuakes)
		ctx := tb.Context(t)
		sub, err := a.Dial(w.Issue("reader", tb.Subscribe("quake"), tb.Wide)).Follow(ctx, "quake", "", client.From{Current: true})
		tb.Check(t, err)
		settle()
		north := a.Dial(w.Issue("north", tb.Publish("quake: k = $publisher AND n < 10")))
		if err := north.Delete(ctx, "quake", tb.Event(`{"k": "south"}`)); !errors.Is(err, client.ErrNotGranted) {
			t.Errorf("deleting another's key: %v", err)
		}
		tb.Check(t, north.Delete(ctx, "quake", tb.Event(`{"k": "north"}`)))
		stranger := a.Dial(w.Below(w.Issue("delegate", tb.Role(identity.RoleIssuer), tb.Publish("quake"))).Issue("stranger", tb.Publish("quake")))
		tb.Check(t, stranger.Delete(ctx, "quake", tb.Event(`{"k": 1}`)))
		tb.Check(t, stranger.Delete(ctx, "quake", tb.Event(`{"k": 2, "text": "cheap watches"}`)))
		tb.Expect(t, sub, `{"k":"north"}`, `{"k":1}`)
		if m, err := sub.Next(ctx); !errors.Is(err, client.ErrGap) {
			t.Errorf("got %v (error %v), want a gap", m.Event, err)
		}
	})
}

func TestAHeldValueReplacesNothingUntilItsRelease(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", keyedQuakes+holdEveryone)
		b := w.relay("b", "", "a")
		settle()
		honest, spammer, want := a.publisher(tb.Publish("quake")), a.publisher(tb.Publish("quake")), map[int]int{}
		for k := range 20 {
			tb.Check(t, honest.set(k, 0))
			want[k] = 0
		}
		for k := range 20 {
			r, err := spammer.Send(tb.Context(t), "quake", tb.Event(`{"k": %d, "n": 1, "text": "cheap watches tonight at bargain.example"}`, k))
			tb.Check(t, errors.Join(err, r.Wait(tb.Context(t))))
			if _, held := r.Held(); !held {
				want[k] = 1
			}
		}
		if want[17]+want[18]+want[19] > 0 {
			t.Fatal("the last adverts were not held")
		}
		b.wantValues(want, "holds suspect events")
		if all, gaps := b.values(client.SpamAll); all[19] != 1 || len(gaps) > 0 {
			t.Errorf("all values are %v, with gaps %v", all, gaps)
		}
		// The release takes the place that the value had when it was held.
		tb.Check(t, errors.Join(honest.set(18, 2), spammer.unset(17)))
		a.release(spammer)
		for k := range 20 {
			want[k] = 1
		}
		want[17], want[18] = 0, 2
		b.wantValues(want)
		a.restart()
		a.wantValues(want)
	})
}

func TestAReaderIsToldOfValuesThatMayBeMissing(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", keyedQuakes)
		b := w.storing("b", "", "a")
		diskless := w.relay("diskless", "", "a")
		settle()
		tb.Check(t, errors.Join(a.publisher(tb.Publish("quake")).set(1, 1), b.publisher(tb.Publish("quake")).set(2, 2)))
		diskless.wantValues(map[int]int{1: 1, 2: 2})
		b.stop()
		a.wantValues(map[int]int{1: 1, 2: 2}, `"b" is out of reach`)
		a.restart()
		a.wantValues(map[int]int{1: 1}, `"b" is out of reach`)
		b.restart()
		settle()
		a.wantValues(map[int]int{1: 1, 2: 2})

		tb.Check(t, diskless.publisher(tb.Publish("quake")).set(3, 3))
		settle()
		a.wantValues(map[int]int{1: 1, 2: 2}, `"diskless" takes events of quake without keeping`)
		diskless.wantValues(map[int]int{1: 1, 2: 2}, `"diskless" takes events of quake without keeping`)
	})
}

func TestAnotherKeySortsTheValuesAnewAndNoKeyEndsThem(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		a := w.storing("a", keyedQuakes)
		p := a.publisher(tb.Publish("quake"))
		tb.Check(t, errors.Join(p.set(1, 5), p.set(2, 5), p.set(3, 6)))
		a.Reload("[[type]]\nname = 'quake'\nkey = ['n']\n")
		a.wantValues(map[int]int{2: 5, 3: 6})
		a.Reload("[[type]]\nname = 'quake'\nkey = []\n")
		tb.Check(t, p.set(2, 7))
		settle()
		a.Reload(keyedQuakes)
		a.wantValues(map[int]int{}, "until they are published again")
	})
}
