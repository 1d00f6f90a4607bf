package meshtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

// A replier takes every quake, and may publish nothing.
type replier struct {
	*client.Client
	t   *testing.T
	sub *client.Subscription
}

func (n *node) replier(name string, options ...tb.Option) *replier {
	n.w.t.Helper()
	c := n.Dial(n.Issue(name, append(options, tb.Subscribe("quake"), tb.Wide)...))
	sub, err := c.Subscribe(tb.Context(n.w.t), "quake", "")
	tb.Check(n.w.t, err)
	return &replier{c, n.w.t, sub}
}

func (r *replier) next() client.Message {
	r.t.Helper()
	m, err := r.sub.Next(tb.Context(r.t))
	tb.Check(r.t, err)
	return m
}

func (r *replier) reply(m client.Message, e event.Event) error { return r.Reply(tb.Context(r.t), m, e) }

func (w *writer) request(e event.Event) *client.Replies {
	w.w.t.Helper()
	replies, err := w.Ask(tb.Context(w.w.t), "quake", e)
	tb.Check(w.w.t, err)
	return replies
}

// wantRepliers fails unless exactly these answer within ten seconds, in any order.
func wantRepliers(t *testing.T, replies *client.Replies, want ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	var got []string
	for m, err := range replies.All(ctx) {
		tb.Check(t, err)
		got = append(got, m.Publisher.Name())
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("%q replied, want %q", got, want)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// nearAndFar runs a test with the replier at the asker's relay, and again two links away.
func nearAndFar(t *testing.T, test func(t *testing.T, ingress, far *node)) {
	for name, policies := range map[string][]string{"at one relay": {""}, "across links": {"", "", ""}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				row := w.row(policies...)
				test(t, row[0], row[len(row)-1])
			})
		})
	}
}

func TestAReplyGoesOnlyToItsAskerAndOnlyOnce(t *testing.T) {
	nearAndFar(t, func(t *testing.T, ingress, far *node) {
		asker, one, two, bystander := ingress.ownWriter(), far.replier("one"), far.replier("two"), ingress.ownReader()
		var asked []*client.Replies
		for _, e := range tb.Count(0, 20) { // they share packets
			asked = append(asked, asker.request(e))
		}
		var got []client.Message
		for range asked {
			got = append(got, one.next())
		}
		for _, m := range slices.Backward(got) {
			tb.Check(t, one.reply(m, tb.Event(`{"twice":%d}`, 2*m.Event.Get("n").Int())))
		}
		wantError(t, one.reply(got[0], event.Event{}), client.ErrReplay)
		tb.Check(t, two.reply(two.next(), event.Event{}))
		wantRepliers(t, asked[0], "one", "two")
		for n := 1; n < len(asked); n++ {
			m, err := asked[n].Next(tb.Context(t))
			if err != nil || m.Event.Get("twice").Int() != int64(2*n) || m.Type != "quake" || m.IsRequest() {
				t.Fatalf("request %d got %v, %v", n, m.Event, err)
			}
			asked[n].Close()
		}
		tb.Check(t, two.reply(two.next(), event.Event{})) // that the asker has gone is no fault

		asker.post("quake", tb.Count(20, 21)...)
		if m := one.next(); m.IsRequest() || one.reply(m, event.Event{}) == nil {
			t.Error("a plain event can be answered")
		}
		settle()
		bystander.want(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20)
	})
}

func TestSilenceIsTheSameWhoeverSubscribes(t *testing.T) {
	nearAndFar(t, func(t *testing.T, ingress, far *node) {
		asker := ingress.ownWriter()
		silence := func(ctx context.Context) string {
			began := time.Now()
			_, err := asker.Request(ctx, "quake", event.Event{})
			wantError(t, err, client.ErrNoReply)
			wantError(t, err, context.DeadlineExceeded)
			return fmt.Sprint(err, time.Since(began).Round(time.Second))
		}
		alone := silence(tb.Context(t))
		mute := far.replier("mute")
		settle()
		if heard := silence(tb.Context(t)); heard != alone {
			t.Errorf("with a subscriber: %s; without: %s", heard, alone)
		}
		if endless := silence(t.Context()); !strings.HasSuffix(endless, client.ReplyWindow.String()) {
			t.Errorf("with no deadline: %s", endless)
		}
		wantError(t, mute.reply(mute.next(), event.Event{}), client.ErrStale)

		began := time.Now()
		_, err := asker.Request(tb.Context(t), "tide", event.Event{})
		if wantError(t, err, client.ErrNotGranted); time.Since(began) > 0 {
			t.Errorf("a refusal took %v", time.Since(began))
		}
		waiting := asker.request(event.Event{})
		settle()
		ingress.stop()
		_, err = waiting.Next(tb.Context(t))
		wantError(t, err, client.ErrOutcomeUnknown)
	})
}

// A rawRequest is one that a test has signed and published itself.
type rawRequest struct {
	asker  *tb.Raw
	header pla.Header
	packet []byte
}

func askRaw(asker *tb.Raw, e event.Event) rawRequest {
	h := asker.Header("quake")
	h.Stream = h.Stream.ForRequests()
	r := rawRequest{asker, h, rawclient.Sign(asker.Identity.Key, h, e)}
	asker.Post(0, r.packet)
	asker.Ack()
	return r
}

// signReply returns a reply to r, made for a relay.
func (r rawRequest) signReply(by *identity.Identity, at identity.ID, e event.Event) []byte {
	h := rawclient.Header(by, at, "quake")
	h.Kind, h.Stream, h.First = pla.KindReply, r.header.Stream, r.header.First
	return rawclient.SignLeaves(by.Key, h, wire.ReplyLeaf(wire.RequestID{Asker: [32]byte(r.asker.Identity.Credential.Key())}, e))
}

// answer returns the reason for which a relay refuses the reply, or "".
func (r rawRequest) answer(t *testing.T, by *tb.Raw, e event.Event) wire.Reason {
	t.Helper()
	by.Send(wire.AppendFrame(nil, wire.KindSendReply, wire.AppendRequest(nil, r.asker.Identity.Credential, r.packet), r.signReply(by.Identity, by.Relay, e)))
	body := by.Next(wire.KindReplyResult)
	if len(body) == 0 {
		return ""
	}
	refusal, err := wire.ParseMessage[wire.Refusal](body)
	tb.Check(t, err)
	return refusal.Reason
}

// replied returns the names of those whose replies have reached a raw asker.
func replied(t *testing.T, asker *tb.Raw) (names []string) {
	t.Helper()
	settle()
	for {
		tb.Check(t, asker.SetReadDeadline(time.Now().Add(time.Second)))
		kind, body, err := wire.ReadFrame(asker, wire.MaxBody)
		if err != nil {
			return names
		}
		if kind == wire.KindReplied {
			cred, err := asker.Identity.Roots.Verify(string(wire.ParseOutgoingReply(body).AskerChain))
			tb.Check(t, err)
			names = append(names, cred.Name())
		}
	}
}

func TestOnlyWhoeverHasARequestAndMaySubscribeToItCanAnswer(t *testing.T) {
	nearAndFar(t, func(t *testing.T, ingress, far *node) {
		asker := ingress.Raw(ingress.Issue("asker", tb.Publish("quake")), "quake")
		request := askRaw(asker, tb.Event(`{"n":1}`))
		guessed, plain, other := request, request, request
		guessed.packet = slices.Clone(request.packet)
		guessed.packet[len(guessed.packet)-10]++ // in its salt
		plain.header = asker.Header("quake")
		plain.packet = rawclient.Sign(asker.Identity.Key, plain.header, event.Event{})
		other.header.First++
		for name, c := range map[string]struct {
			request rawRequest
			grant   tb.Option
			want    wire.Reason
		}{
			"a publisher":            {request, tb.Publish("quake"), wire.NotGranted},
			"with a narrower grant":  {request, tb.Subscribe("quake: n > 1"), wire.NotGranted},
			"with a guess":           {guessed, tb.Subscribe("quake"), wire.BadSignature},
			"with a plain event":     {plain, tb.Subscribe("quake"), wire.Invalid},
			"with another's request": {other, tb.Subscribe("quake"), wire.Invalid},
			"entitled":               {request, tb.Subscribe("quake: n = 1"), ""},
		} {
			if got := c.request.answer(t, far.Raw(far.Issue(strings.Fields(name)[0], c.grant)), event.Event{}); got != c.want {
				t.Errorf("%s: got %q, want %q", name, got, c.want)
			}
		}
		if got := replied(t, asker); !slices.Equal(got, []string{"entitled"}) {
			t.Errorf("the asker has replies of %q", got)
		}
		time.Sleep(client.ReplyWindow)
		if got := request.answer(t, far.Raw(far.Issue("late", tb.Subscribe("quake"))), event.Event{}); got != wire.Stale {
			t.Errorf("a late reply got %q", got)
		}
	})
}

func TestTheIngressTakesNoOtherRelaysWordForAReply(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		at := w.relay("a", "")
		r, asker := at.intrude(), at.Raw(w.Issue("asker", tb.Publish("quake")), "quake")
		request := askRaw(asker, tb.Event(`{"n":1}`))
		may := tb.Subscribe("quake")
		good, banned, victim := w.Issue("good", may), w.Issue("banned", may), w.party("victim", may)
		ask(at, admin.Ban, admin.ListRequest{Target: banned.Credential.ID().String()})
		for _, by := range []*identity.Identity{
			banned, {Key: r.id.Key, Credential: victim.Credential}, w.Issue("narrow", tb.Subscribe("quake: n > 1")),
			w.Issue("expired", may, tb.Lasting(-time.Minute)), tb.NewOrganisation(t).Issue("outsider", may), good, good,
		} {
			self, to := r.self(), at.id()
			h := rawclient.Header(r.id, to, "quake")
			h.Kind = pla.KindReplyPart
			r.post(sign(r.id, h, slices.Concat([]byte{2}, self[:], to[:], wire.AppendChain(nil, by.Credential), request.signReply(by, self, event.Event{}))))
		}
		if got := replied(t, asker); !slices.Equal(got, []string{"good"}) {
			t.Errorf("the asker has replies of %q", got)
		}
		w.wantNobodyPunished()
	})
}

func TestRepliesAreChargedToTheirSender(t *testing.T) {
	nearAndFar(t, func(t *testing.T, ingress, far *node) {
		asker, slow := ingress.ownWriter(), far.replier("slow", tb.Rate(2, 2))
		var last *client.Replies
		for _, e := range tb.Count(0, 12) {
			last = asker.request(e)
		}
		settle()
		began := time.Now()
		for range 12 {
			tb.Check(t, slow.reply(slow.next(), event.Event{}))
		}
		if took := time.Since(began); took < 5*time.Second || took > 6*time.Second {
			t.Errorf("12 replies at 2 a second, after a burst of 2, took %v", took)
		}
		wantRepliers(t, last, "slow")
	})
}

var largestReply = tb.Event(`{"text":%q}`, strings.Repeat("x", event.MaxSize-20))

func TestOneSponsorCannotCrowdOutAnothersReply(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		at := w.relay("a", "")
		asker, honest := at.Raw(w.Issue("asker", tb.Publish("quake")), "quake"), at.Raw(w.Issue("honest", tb.Subscribe("quake")))
		var requests []rawRequest
		for _, e := range tb.Count(0, 20) {
			requests = append(requests, askRaw(asker, e))
		}
		// The asker reads nothing meanwhile.
		flooder, refused := at.Raw(w.Issue("flooder", tb.Subscribe("quake"))), wire.Reason("")
		for _, r := range requests {
			refused = r.answer(t, flooder, largestReply)
		}
		if got := requests[19].answer(t, honest, largestReply); refused != wire.SlowConsumer || got != "" {
			t.Errorf("the flooder's last reply got %q, and the other's %q", refused, got)
		}

		reading := at.ownWriter()
		watcher, replies := at.replier("watcher"), reading.request(event.Event{})
		m := watcher.next()
		var err error
		crowd := 0
		for ; err == nil && crowd < 100; crowd++ {
			err = at.replier("crowd", byInvite("shared")).reply(m, largestReply)
			settle()
		}
		wantError(t, err, client.ErrTooLarge)
		tb.Check(t, watcher.reply(m, largestReply))
		wantRepliers(t, replies, append(slices.Repeat([]string{"crowd"}, crowd-1), "watcher")...)
	})
}

func TestTheLargestReplyComesBackOverLinksWithPartOfItsType(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		ingress := w.relay("a", "")
		w.start(w.relayID("b", "quake: n > 0"), "", "a")
		far := w.start(w.relayID("c", "quake: n > 0"), "", "b")
		settle()
		r, replies := far.replier("far"), ingress.ownWriter().request(tb.Event(`{"n":1,"text":%q}`, strings.Repeat("x", event.MaxSize-30)))
		tb.Check(t, r.reply(r.next(), largestReply))
		if m, err := replies.Next(tb.Context(t)); err != nil || m.Event != largestReply {
			t.Fatalf("got %.40v, %v", m.Event, err)
		}
	})
}

func TestAPartnersDurableReaderAnswersAfterAnOutage(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		ours, theirs := w.organisation("ours", retainQuakes), w.organisation("theirs", "", "ours")
		ours.trust(theirs)
		theirs.trust(ours)
		time.Sleep(10 * time.Second)
		replies := ours.ownWriter().request(event.Event{})
		settle()
		c := theirs.Dial(theirs.Issue("desk", tb.Subscribe("quake"), tb.Wide))
		sub, err := c.Follow(tb.Context(t), "quake", "", client.From{Since: time.Minute})
		tb.Check(t, err)
		r := &replier{c, t, sub}
		m := r.next()

		ours.cableTo(theirs).cut()
		settle()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantError(t, c.Reply(ctx, m, event.Event{}), client.ErrUnavailable)
		ours.cableTo(theirs).mend()
		tb.Check(t, r.reply(m, event.Event{}))
		wantRepliers(t, replies, "theirs/desk")
	})
}

func TestOpenRequestsAreBoundedAndGiveTheirRoomBack(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		at := w.relay("a", `subscribers.queue = "1MiB"`)
		asker, r := at.ownWriter(), at.replier("r")
		large := tb.Event(`{"text":%q}`, strings.Repeat("x", 200<<10))
		var asked []*client.Replies
		var got []client.Message
		for range 8 {
			asked, got = append(asked, asker.request(large)), append(got, r.next())
		}
		settle()
		if queued := at.Metric("weir_queued_bytes"); queued < 1000<<10 || queued > 1<<20 {
			t.Errorf("open requests take %d bytes", queued)
		}
		tb.Check(t, errors.Join(r.reply(got[0], event.Event{}), r.reply(got[7], event.Event{})))
		wantRepliers(t, asked[0])
		wantRepliers(t, asked[7], "r")
		time.Sleep(time.Minute)
		if queued := at.Metric("weir_queued_bytes"); queued > 810<<10 {
			t.Errorf("after one was closed, they take %d bytes", queued)
		}
		time.Sleep(client.ReplyWindow)
		if queued := at.Metric("weir_queued_bytes"); queued != 0 {
			t.Errorf("after their time, they take %d bytes", queued)
		}
	})
}
