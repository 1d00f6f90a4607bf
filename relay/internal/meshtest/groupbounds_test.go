package meshtest

import (
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

func TestAMemberSettlesNoUnreadJobOutsideItsGrant(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.retainingHub()
		owner := hub.join(w.workerID("ada"), client.GroupOptions{Name: "g", Members: []string{"bob"}, Attempts: 2})
		publisher := hub.Raw(w.party("publisher", tb.Publish("quake")), "quake")
		signed := rawclient.Sign(publisher.Identity.Key, publisher.Header("quake"), tb.Count(0, 6)...)
		var packet pla.Packet
		tb.Check(t, packet.Parse(signed))

		bob := hub.Raw(w.party("bob", tb.Subscribe("quake: n >= 4"), tb.Wide))
		h := bob.Header("quake")
		h.Kind = pla.KindSubscription
		if r := bob.Change(h, wire.OpFollow, ""); r != nil {
			t.Fatal(r)
		}
		bob.Send(wire.AppendMessage(nil, wire.KindJoin, &wire.Join{Subject: h.Stream, Name: "ada/g"}))
		news, err := wire.ParseMessage[wire.News](bob.Next(wire.KindNews))
		tb.Check(t, err)
		progress := &wire.Progress{Subject: h.Stream, Round: news.Round}
		for n, states := range [][]wire.JobState{
			{wire.JobDone}, {wire.JobRunning, wire.JobDone}, {wire.JobRunning, wire.JobFailed}, {wire.JobRunning},
			{wire.JobDone}, {wire.JobRunning, wire.JobDone}, // within its grant
		} {
			for _, is := range states {
				progress.Outcomes = append(progress.Outcomes, wire.Outcome{Job: eventset.IDOf(&packet, n), Is: is})
			}
		}
		bob.Send(wire.AppendMessage(nil, wire.KindProgress, progress))
		settle()

		publisher.Post(0, signed)
		publisher.Ack()
		for n := range 4 {
			owner.ack(owner.want(n, 1))
		}
		owner.drain(nil)
		hub.wantBacklog("ada/g at relay: 0 0 0")
	})
}

func TestAGroupIsNoWayRoundTheBlackHoleCheck(t *testing.T) {
	tb.Long(t)
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.retainingHub()
		for n := 0; n < 1000; n += 500 {
			hub.store("quake", n, n+500)
		}
		home, far := w.storing("home", "", "relay"), w.storing("far", "", "relay")
		for _, at := range []*node{home, far} { // neither has seen an event
			owner := w.party("at-"+at.name, tb.Subscribe("quake"))
			options := client.GroupOptions{Name: "g", Since: time.Hour}
			if at == far {
				wide := w.workerID("ada")
				k, err := home.tryJoin(wide, "n > -99", client.GroupOptions{Name: "g", Since: time.Hour, Members: []string{"at-far"}})
				tb.Check(t, err)
				k.leave()
				options = client.GroupOptions{Name: "ada/g"}
			}
			k, err := at.tryJoin(owner, "n > -99", options)
			jobs := 0
			for err == nil && jobs < 200 {
				var job *client.Job
				if job, err = k.Next(tb.Context(t)); err == nil {
					jobs++
					err = job.Ack(tb.Context(t))
				}
			}
			if jobs > 0 || err == nil || !strings.Contains(err.Error(), "black-hole") {
				t.Errorf("at %s it got %d jobs, and then %v", at.name, jobs, err)
			}
		}
		fair, err := w.storing("new", "", "relay").tryJoin(w.party("fair", tb.Subscribe("quake")), "n < 3", client.GroupOptions{Name: "g", Since: time.Hour})
		tb.Check(t, err)
		fair.drain(span(0, 3))
	})
}

func TestAGroupWithNoRoomToSetJobsAsideLosesNone(t *testing.T) {
	tb.Long(t)
	simulateAlone(t, func(t *testing.T, w *world) {
		const jobs = 134 // 132 fit
		hub := w.retainingHub()
		k := hub.join(w.workerID("ada"), client.GroupOptions{Name: "g", Attempts: 1})
		p, padding := hub.publisher(), strings.Repeat("x", 251_000)
		for n := range jobs {
			p.post("quake", tb.Event(`{"n":%d,"padding":%q}`, n, padding))
			tb.Check(t, k.want(n, 1).Fail(tb.Context(t), "no"))
		}
		hub.wantBacklog("ada/g at relay: 2 0 132")
		if warnings := strings.Join(ask(hub, admin.Status, admin.None{})[0].Warnings, "\n"); !strings.Contains(warnings, "--discard") {
			t.Errorf("the warnings are %q", warnings)
		}
		if job := k.next(25 * time.Second); job != nil {
			t.Fatalf("job %d came before its pause was over", numberOf(job))
		}
		again := k.next(10 * time.Second)
		if again == nil || again.Attempt != 2 {
			t.Fatalf("no second attempt came; the gaps were %q", k.gaps)
		}
		if n, err := k.client.DiscardJobs(tb.Context(t), "g"); n != 132 || err != nil {
			t.Fatalf("discarded %d: %v", n, err)
		}
		tb.Check(t, again.Fail(tb.Context(t), "no"))
		k.drain([]int{132 + 133 - numberOf(again)})
		hub.wantBacklog("ada/g at relay: 0 0 1")
	})
}
